"""Padding, and moves between space and depth."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import Builder, Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.tensor import INT32
from edgesmith.limits import MAX_TENSOR_BYTES

# As NumPy names them: `reflect` leaves out the edge, `symmetric` repeats it.
PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def take(builder: Builder, x: Tensor, axis: int, indices: ArrayLike) -> Tensor:
    """NumPy's take, with indices known now."""
    axis, places = axis_of(x, axis), np.asarray(indices, INT32)
    if places.shape == (x.shape[axis],) and np.array_equal(places, np.arange(len(places))):
        return x
    return builder.add(ops.Gather(axis), x, builder.constant(places))


def pad(
    builder: Builder,
    x: Tensor,
    before: Sequence[int],
    after: Sequence[int],
    mode: PadMode = "constant",
    value: float | None = None,
) -> Tensor:
    """A negative pad crops, before the others are added. `value` is a stored value; by default, zero's."""
    if not len(before) == len(after) == x.rank:
        raise ModelError(f"its pads {list(before)} and {list(after)} do not match the rank of {x}")
    if any(size + lead + tail < 0 for size, lead, tail in zip(x.shape, before, after, strict=True)):
        raise ModelError(f"its pads {list(before)} and {list(after)} remove more than there is of {x}")
    cuts = {
        axis: slice(max(-before[axis], 0), max(size + min(after[axis], 0), 0))
        for axis, size in enumerate(x.shape)
    }
    y = builder.slice(x, cuts)
    wanted = [size + lead + tail for size, lead, tail in zip(x.shape, before, after, strict=True)]
    if math.prod(max(size, 1) for size in wanted) * x.dtype.itemsize > MAX_TENSOR_BYTES:
        raise UnsupportedError(f"its output {wanted} is over the limit of 2 GiB for one tensor")
    leads, tails = (tuple(max(int(size), 0) for size in side) for side in (before, after))
    if mode == "constant":
        fill = x.zero_point if value is None else value
        if not y.size:
            return builder.constant(np.full(wanted, fill, x.dtype), x.dtype, quant=x.quant)
        return builder.add(ops.Pad(leads, tails, fill), y) if any(leads + tails) else y
    for axis, sides in enumerate(zip(leads, tails, strict=True)):
        if any(sides):
            if not y.shape[axis]:
                raise ModelError(f"it cannot pad the empty axis {axis} of {x} by {mode}")
            y = take(builder, y, axis, np.pad(np.arange(y.shape[axis]), sides, mode))
    return y


def depth_to_space(builder: Builder, x: Tensor, block: int, channels_outer: bool = False) -> Tensor:
    """[N, H, W, block * block * C] to [N, H * block, W * block, C].

    Depth is ordered (row, column, channel), or (channel, row, column) with `channels_outer`.
    """
    if x.rank != 4 or block < 1 or x.shape[3] % block**2:
        raise ModelError(f"it cannot spread the channels of {x} over blocks of {block}x{block}")
    batch, height, width, depth = x.shape
    channels = depth // block**2
    inner = (channels, block, block) if channels_outer else (block, block, channels)
    order = (0, 1, 4, 2, 5, 3) if channels_outer else (0, 1, 3, 2, 4, 5)
    moved = builder.transpose(builder.reshape(x, (batch, height, width, *inner)), order)
    return builder.reshape(moved, (batch, height * block, width * block, channels))


def space_to_depth(builder: Builder, x: Tensor, block: int, channels_outer: bool = False) -> Tensor:
    """The inverse of `depth_to_space`."""
    if x.rank != 4 or block < 1 or x.shape[1] % block or x.shape[2] % block:
        raise ModelError(f"it cannot cut {x} into blocks of {block}x{block}")
    batch, height, width, channels = x.shape
    split = builder.reshape(x, (batch, height // block, block, width // block, block, channels))
    moved = builder.transpose(split, (0, 1, 3, 5, 2, 4) if channels_outer else (0, 1, 3, 2, 4, 5))
    return builder.reshape(moved, (batch, height // block, width // block, channels * block**2))
