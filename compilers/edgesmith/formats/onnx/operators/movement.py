"""Operators that reshape, cut, join and pad."""

import itertools
from typing import cast

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.extents import Size, movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.movement import Cut
from edgesmith.ir.tensor import BOOL


@operator("Identity")
def identity(b: ImportBuilder, node: OnnxCall) -> Typed:
    return node.typed(0)


@operator("Dropout", limits="Inference mode, or a ratio of 0")
def dropout(b: ImportBuilder, node: OnnxCall) -> list[Tensor]:
    if node.has_input(2) and node.fixed(2).any() and (not node.has_input(1) or node.fixed(1).any()):
        raise UnsupportedError("it is in training mode, which is random; export the model for inference")
    kept = b.constant(1, BOOL if node.opset >= 10 else node[0].dtype)
    return [node[0], movement.expand(b, kept, b.shape(node[0]))]


@operator("Reshape")
def reshape(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, sizes = node[0], node.sizes(1)
    if any(sz.low(size) < 0 and not isinstance(size, int) for size in sizes) and not b.varies(x):
        # Which of them is -1 would depend on the data.
        sizes = list(node.required_ints(1))
    if sizes.count(-1) > 1 or (0 in sizes[x.rank :] and not node.flag("allowzero")):
        raise ModelError(f"it cannot reshape {list(x.shape)} to {sizes}")
    if not node.flag("allowzero"):
        sizes = [size or b.shape(x)[axis] for axis, size in enumerate(sizes)]
    return movement.reshape(b, x, [node.bounded(size) for size in sizes])


@operator("Flatten")
def flatten(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, axis = node[0], node.integer("axis")
    axis = axis if axis == x.rank else axis_of(x, axis)
    return movement.reshape(b, x, (sz.product(b.shape(x)[:axis]), sz.product(b.shape(x)[axis:])))


@operator("Squeeze")
def squeeze(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return movement.squeeze(b, node[0], node.fixed_ints(1, "axes") or [])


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
    count, length = len(node.source.outputs), b.shape(x)[axis]
    sizes = node.sizes(1, "split") if node.has_input(1) or node.ints("split") else []
    sizes = sizes or chunks(length, sz.steps_within(length, count), count)
    if len(sizes) != count:
        raise ModelError(f"it has {count} outputs for {len(sizes)} parts")
    return movement.split(b, x, axis, sizes)


def chunks(length: Size, size: Size, count: int) -> list[Size]:
    """The last takes what is left, which shows that they add up."""
    ends = [*(sz.minimum(at * size, length) for at in range(count)), length]
    return [stop - start for start, stop in itertools.pairwise(ends)]


@operator("Slice")
def cut(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, starts, ends = node[0], node.sizes(1, "starts"), node.sizes(2, "ends")
    axes = node.fixed_ints(3, "axes") or range(len(starts))
    steps = node.fixed_ints(4) or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ModelError("its starts, ends, axes and steps differ in length, or a step is zero")
    cuts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, Python gives nothing and ONNX gives that element.
        length = b.shape(x)[axis_of(x, axis)]
        cuts[axis] = Cut(sz.maximum(start, -length) if step < 0 else start, end, step)
    y = movement.cut(b, x, cuts)
    return b.with_shape(y, [node.bounded(size) for size in b.shape(y)])


@operator("Pad")
def pad(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, pads = node[0], node.sizes(1, "pads")
    mode = cast(compose.PadMode, node.choice("mode", ("constant", "edge", "reflect", "wrap")))
    listed = node.fixed_ints(3)
    axes = range(x.rank) if listed is None else [axis_of(x, axis) for axis in listed]
    if len(pads) != 2 * len(axes):
        raise ModelError(f"it has {len(pads)} pads for {len(axes)} axes")
    before, after = [0] * x.rank, [0] * x.rank
    for at, axis in enumerate(axes):
        lead, tail, length = pads[at], pads[len(axes) + at], b.shape(x)[axis]
        if (
            isinstance(lead, int)
            and isinstance(tail, int)
            and (isinstance(length, int) or not (lead or tail))
        ):
            before[axis], after[axis] = lead, tail
        elif mode == "constant":
            x = movement.pad(b, x, axis, lead, node.bounded(lead + length + tail), _pad_value(b, node))
        elif isinstance(lead, int) and isinstance(tail, int):
            x = movement.mirrored(b, x, axis, lead, tail, mode)
        else:
            raise UnsupportedError(f'its mode is "{mode}" along an axis whose size depends on the data')
    value = _pad_value(b, node) if mode == "constant" else 0
    if not isinstance(value, Tensor) and (x.size or not b.varies(x)):
        return compose.pad(b, x, before, after, mode, value)
    for axis in np.flatnonzero(np.logical_or(before, after)).tolist():
        x = movement.pad(b, x, axis, before[axis], before[axis] + x.shape[axis] + after[axis], value)
    return x


def _pad_value(b: ImportBuilder, node: OnnxCall) -> Tensor | float:
    fill = node.optional(2)
    if fill is None or not fill.size:
        return node.real("value", 0)
    value = b.known(fill)
    return b.reshape(fill, ()) if value is None else value.item()


@operator("Expand")
def expand(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return movement.expand(b, node[0], [node.bounded(size) for size in node.sizes(1)])


@operator("Tile")
def tile(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, repeats = node[0], [node.bounded(count) for count in node.sizes(1)]
    if len(repeats) != x.rank:
        raise ModelError(f"its repeats {repeats} do not match the rank of {x}")
    return movement.tile(b, x, repeats)


@operator("DepthToSpace", "SpaceToDepth")
def move_blocks(b: ImportBuilder, node: OnnxCall) -> Tensor:
    move = compose.depth_to_space if node.source.kind == "DepthToSpace" else compose.space_to_depth
    channels_outer = node.choice("mode", ("DCR", "CRD"), "DCR") == "CRD"
    return b.move_axis(move(b, b.move_axis(node[0], 1, -1), node.integer("blocksize"), channels_outer), -1, 1)
