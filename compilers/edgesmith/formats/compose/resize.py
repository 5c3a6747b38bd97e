"""Resizing along one axis. The caller gives each output's position in the input, by its format's rule."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.errors import ModelError
from edgesmith.formats.compose.rearrange import take
from edgesmith.ir import Array, Builder, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.tensor import INT32


def resize_nearest(builder: Builder, x: Tensor, axis: int, indices: ArrayLike) -> Tensor:
    """`indices` are already rounded. Those outside the input take its edge."""
    return take(builder, x, axis, np.clip(np.asarray(indices), 0, x.shape[axis_of(x, axis)] - 1))


def resize_linear(
    builder: Builder,
    x: Tensor,
    axis: int,
    positions: ArrayLike,
    *,
    stretch: float = 1.0,
    exclude_outside: bool = False,
) -> Tensor:
    """A `stretch` over 1 widens the filter, against aliasing. Taps outside take the edge, unless excluded."""
    return _filter(builder, x, axis, positions, lambda d: np.maximum(1 - d, 0), 1, stretch, exclude_outside)


def resize_cubic(
    builder: Builder,
    x: Tensor,
    axis: int,
    positions: ArrayLike,
    *,
    slope: float = -0.75,
    stretch: float = 1.0,
    exclude_outside: bool = False,
) -> Tensor:
    """Keys' cubic convolution, whose filter has this `slope` at a distance of 1."""

    def weigh(d: Array) -> Array:
        near = ((slope + 2) * d - (slope + 3)) * d * d + 1
        far = slope * (d - 1) * (d - 2) ** 2
        return np.where(d <= 1, near, np.where(d < 2, far, 0))

    return _filter(builder, x, axis, positions, weigh, 2, stretch, exclude_outside)


def _filter(
    builder: Builder,
    x: Tensor,
    axis: int,
    positions: ArrayLike,
    weigh: Callable[[Array], Array],
    radius: int,
    stretch: float,
    exclude_outside: bool,
) -> Tensor:
    axis = axis_of(x, axis)
    length, centres = x.shape[axis], np.asarray(positions, np.float64)[:, None]
    if not x.is_float:
        raise ModelError(f"it cannot interpolate {x}")
    if np.array_equal(centres.ravel(), np.arange(length)) and stretch == 1:
        return x
    reach = math.ceil(radius * stretch)
    taps = np.floor(centres) + np.arange(1 - reach, reach + 1)
    weights = weigh(np.abs(taps - centres) / stretch)
    if exclude_outside:
        weights = np.where((taps >= 0) & (taps < length), weights, 0)
    totals = weights.sum(axis=1, keepdims=True)
    weights = weights / np.where(totals == 0, 1, totals)
    indices = builder.constant(np.clip(taps, 0, length - 1), INT32)
    return builder.add(ops.Resample(axis), x, indices, builder.constant(weights, x.dtype))
