"""Operators that reshape, cut, join and pad."""

import itertools
import math
from typing import cast

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.ops.rules import broadcast_shapes
from edgesmith.ir.tensor import BOOL


@operator("Identity")
def identity(b: ImportBuilder, node: OnnxCall) -> Typed:
    return node.typed(0)


@operator("Dropout", limits="Inference mode, or a ratio of 0")
def dropout(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    if node.has_input(2) and node.fixed(2).any() and (not node.has_input(1) or node.fixed(1).any()):
        raise UnsupportedError("it is in training mode, which is random; export the model for inference")
    return [node[0], b.broadcast(b.constant(1, BOOL if node.opset >= 10 else node[0].dtype), node[0].shape)]


@operator("Reshape")
def reshape(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, sizes = node[0], node.required_ints(1)
    if sizes.count(-1) > 1 or (0 in sizes[x.rank :] and not node.flag("allowzero")):
        raise ModelError(f"it cannot reshape {list(x.shape)} to {sizes}")
    if not node.flag("allowzero"):
        sizes = [size or x.shape[axis] for axis, size in enumerate(sizes)]
    return b.reshape(x, sizes)


@operator("Flatten")
def flatten(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, axis = node[0], node.integer("axis")
    axis = axis if axis == x.rank else axis_of(x, axis)
    return b.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, axes = node[0], node.fixed_ints(1, "axes")
    ones = {axis for axis, size in enumerate(x.shape) if size == 1}
    dropped = {axis_of(x, axis) for axis in axes} if axes else ones
    if not dropped <= ones:
        raise ModelError(f"it cannot drop axes {axes} of {x}")
    return b.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, axes = node[0], node.required_ints(1, "axes")
    rank = x.rank + len(axes)
    added = {axis % rank for axis in axes if -rank <= axis < rank}
    if len(added) != len(axes):
        raise ModelError(f"it cannot add axes {axes} to {x}")
    sizes = iter(x.shape)
    return b.reshape(x, [1 if axis in added else next(sizes) for axis in range(rank)])


@operator("Transpose")
def transpose(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = node[0]
    # Quantised weights are transposed as they are stored, so that their reader still sees weights.
    stored = b.stored(x, *range(x.rank))
    moved = b.transpose(stored, node.ints("perm") or range(x.rank)[::-1])
    return moved if stored is x else b.add(ops.Dequantize(), moved)


@operator("Concat")
def concat(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.concat(node.tensors, node.integer("axis"))


@operator("Split")
def split(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    x, axis = node[0], axis_of(node[0], node.integer("axis"))
    sizes, count = node.fixed_ints(1, "split"), len(node.source.outputs)
    if not sizes:
        sizes = chunks(x.shape[axis], -(-x.shape[axis] // count), count)
    if len(sizes) != count:
        raise ModelError(f"it has {count} outputs for {len(sizes)} parts")
    return split_along(b, x, axis, sizes)


def chunks(length: int, size: int, count: int) -> list[int]:
    return [min(size, max(length - at * size, 0)) for at in range(count)]


def split_along(b: ImportBuilder, x: Tensor, axis: int, sizes: list[int]) -> list[Tensor]:
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ModelError(f"it cannot split axis {axis} of {x} into {sizes}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [b.slice(x, {axis: slice(start, stop)}) for start, stop in bounds]


@operator("Slice")
def cut(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, starts, ends = node[0], node.required_ints(1, "starts"), node.required_ints(2, "ends")
    axes = node.fixed_ints(3, "axes") or range(len(starts))
    steps = node.fixed_ints(4) or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ModelError("its starts, ends, axes and steps differ in length, or a step is zero")
    cuts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, Python gives nothing and ONNX gives that element.
        cuts[axis] = slice(max(start, -x.shape[axis_of(x, axis)]), end, step)
    return b.slice(x, cuts)


@operator("Pad")
def pad(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, pads = node[0], node.required_ints(1, "pads")
    mode = cast(compose.PadMode, node.choice("mode", ("constant", "edge", "reflect", "wrap")))
    listed = node.fixed_ints(3)
    axes = range(x.rank) if listed is None else [axis_of(x, axis) for axis in listed]
    if len(pads) != 2 * len(axes):
        raise ModelError(f"it has {len(pads)} pads for {len(axes)} axes")
    before, after = [0] * x.rank, [0] * x.rank
    for at, axis in enumerate(axes):
        before[axis], after[axis] = pads[at], pads[len(axes) + at]
    fill = node.optional(2)
    if fill is None or not fill.size or mode != "constant":
        return compose.pad(b, x, before, after, mode, node.real("value", 0))
    if (value := b.known(fill)) is not None:
        return compose.pad(b, x, before, after, mode, value.item())
    inside = compose.pad(b, b.constant(np.ones(x.shape, BOOL)), before, after)
    return b.select(inside, compose.pad(b, x, before, after, value=0), b.reshape(fill, ()))


@operator("Expand")
def expand(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.broadcast(node[0], broadcast_shapes(node[0].shape, tuple(node.required_ints(1))))


@operator("Tile")
def tile(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, repeats = node[0], node.required_ints(1)
    if len(repeats) != x.rank:
        raise ModelError(f"its repeats {repeats} do not match the rank of {x}")
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = b.reshape(x, [part for size in x.shape for part in (1, size)])
    copies = b.broadcast(spaced, [part for pair in pairs for part in pair])
    return b.reshape(copies, [count * size for count, size in pairs])


@operator("DepthToSpace", "SpaceToDepth")
def move_blocks(b: ImportBuilder, node: OnnxCall) -> Tensor:
    move = compose.depth_to_space if node.source.kind == "DepthToSpace" else compose.space_to_depth
    channels_outer = node.choice("mode", ("DCR", "CRD"), "DCR") == "CRD"
    return b.move_axis(move(b, b.move_axis(node[0], 1, -1), node.integer("blocksize"), channels_outer), -1, 1)
