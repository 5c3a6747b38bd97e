"""Layers that move elements."""

import math
from typing import Literal

import numpy as np

from edgesmith.formats import compose
from edgesmith.formats.nnl.builtins.registry import Ints, builtin
from edgesmith.formats.nnl.builtins.windows import Pads, per_axis, sides, spatial_rank
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.formats.nnl.values import as_array, describe, sizes
from edgesmith.ir import Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.limits import MAX_TENSOR_BYTES


@builtin()
def reshape(layer: NnlLayer, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    known = sizes(size for size in shape if size != -1)
    if len(shape) - len(known) > 1:
        raise Fault(f"{list(shape)} leaves several sizes open", "Write -1 for one at most.")
    return layer.builder.reshape(x, shape)


@builtin()
def flatten(layer: NnlLayer, x: Tensor, channels_first: bool = False) -> Tensor:
    """With `channels_first`, elements are in PyTorch's order."""
    if x.rank < 2:
        raise Fault(f"{describe(x)} has no batch to keep", "Use reshape.")
    ordered = layer.builder.move_axis(x, -1, 1) if channels_first else x
    return layer.builder.reshape(ordered, (x.shape[0], math.prod(x.shape[1:])))


@builtin()
def transpose(layer: NnlLayer, x: Tensor, order: tuple[int, ...]) -> Tensor:
    return layer.builder.transpose(x, order)


@builtin()
def broadcast(layer: NnlLayer, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return layer.builder.broadcast(x, sizes(shape))


@builtin()
def concat(layer: NnlLayer, parts: tuple[Tensor, ...], axis: int = -1) -> Tensor:
    if not parts:
        raise Fault("there is nothing to join", "Write concat([a, b]).")
    if layer.type is None and len({part.quant for part in parts}) > 1:
        raise Fault("its parts have different scales", "Bring them to one with rescale.")
    return layer.builder.concat(parts, axis)


@builtin()
def pad(
    layer: NnlLayer,
    x: Tensor,
    pads: Pads,
    value: int | float | bool | None = None,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Tensor:
    """One number pads an image's rows and columns; a list has an entry for every axis."""
    if isinstance(pads, int):
        pads = (0, *(pads,) * spatial_rank(x), 0)
    fill = None if value is None else as_array(value, x.dtype).item()
    return compose.pad(layer.builder, x, *sides(pads, x.rank), mode, fill)


@builtin()
def upsample(
    layer: NnlLayer, x: Tensor, factor: Ints, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    factors = per_axis("factor", factor, spatial_rank(x))
    if max(x.nbytes, 1) * math.prod(factors) > MAX_TENSOR_BYTES or not x.size:
        raise Fault("its result is empty, or over the limit of 2 GiB for one tensor", "Check the factor.")
    for axis, times in enumerate(factors, start=1):
        places = np.arange(x.shape[axis] * times)
        if mode == "nearest":
            x = compose.resize_nearest(layer.builder, x, axis, places // times)
        else:
            x = compose.resize_linear(layer.builder, x, axis, (places + 0.5) / times - 0.5)
    return x


@builtin()
def depth_to_space(layer: NnlLayer, x: Tensor, size: int, channels_first: bool = False) -> Tensor:
    return compose.depth_to_space(layer.builder, x, size, channels_first)


@builtin()
def space_to_depth(layer: NnlLayer, x: Tensor, size: int, channels_first: bool = False) -> Tensor:
    return compose.space_to_depth(layer.builder, x, size, channels_first)


@builtin()
def gather(layer: NnlLayer, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return layer.add(ops.Gather(axis_of(x, axis)), x, indices)


@builtin()
def gather_elements(layer: NnlLayer, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return layer.add(ops.GatherElements(axis_of(x, axis)), x, indices)


@builtin()
def scatter(
    layer: NnlLayer,
    x: Tensor,
    rows: Tensor,
    updates: Tensor,
    combine: Literal["add", "mul", "min", "max"] | None = None,
) -> Tensor:
    return layer.add(ops.Scatter(combine), x, rows, updates)


@builtin()
def resample(layer: NnlLayer, x: Tensor, indices: Tensor, shares: Tensor, axis: int) -> Tensor:
    return layer.add(ops.Resample(axis_of(x, axis)), x, indices, shares)
