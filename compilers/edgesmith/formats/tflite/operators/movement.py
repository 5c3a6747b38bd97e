"""Operators that move stored values to places known when compiling."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.tflite.arithmetic import activate, lookup, round_away
from edgesmith.formats.tflite.call import TfliteCall, handles, is_quantised, one_scale, scale32
from edgesmith.formats.tflite.operators.shapes import with_new_axis
from edgesmith.formats.tflite.operators.slicing import replaced_rows
from edgesmith.formats.tflite.storage import quant_of, require_modest
from edgesmith.ir import Array, Tensor
from edgesmith.ir.builder import axis_of
from edgesmith.ir.extents import Size, movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.tensor import FLOAT


@handles("TRANSPOSE")
def transpose(call: TfliteCall) -> Tensor:
    x = call.input(0)
    return call.builder.transpose(x, [axis_of(x, axis) for axis in call.integers(1, "permutation", x.rank)])


@handles("REVERSE_V2")
def reverse(call: TfliteCall) -> Tensor:
    x = call.input(0)
    axes = [axis_of(x, axis) for axis in call.integers(1, "axes")]
    return call.builder.slice(x, dict.fromkeys(axes, slice(None, None, -1)))


@handles("CONCATENATION")
def concatenation(call: TfliteCall) -> Tensor:
    parts = [_at_output_scale(call, part) for part in call.all_inputs()]
    return activate(call, replaced_rows(call, parts) or call.builder.concat(parts, call.option("Axis")))


@handles("PACK")
def pack(call: TfliteCall) -> Tensor:
    axis = call.option("Axis")
    return call.builder.concat([with_new_axis(call, part, axis) for part in call.all_inputs()], axis)


def _at_output_scale(call: TfliteCall, x: Tensor) -> Tensor:
    if not is_quantised(x) or quant_of(call.output) in (None, x.quant):
        return x
    factor = scale32(x) * (1 / scale32(call.quant))

    def table(centred: Array) -> Array:
        stored = (centred + one_scale(x).zero_point).astype(FLOAT)
        return round_away(stored * factor + np.float32(-x.zero_point) * factor) + call.quant.zero_point

    y = lookup(call.builder, x, table, x.dtype)
    y.quant = call.quant
    return y


def _pieces(call: TfliteCall, x: Tensor, axis: int, sizes: Sequence[Size]) -> list[Tensor]:
    if not sizes or len(sizes) != len(call.operator.outputs):
        raise ModelError(f"it cannot cut axis {axis} of {x} into {len(call.operator.outputs)} such pieces")
    return movement.split(call.builder, x, axis, sizes)


@handles("SPLIT")
def split(call: TfliteCall) -> list[Tensor]:
    x, count = call.input(1), len(call.operator.outputs)
    axis = axis_of(x, call.integer(0, "axis"))
    return _pieces(call, x, axis, [sz.quotient(call.builder.shape(x)[axis], max(count, 1))] * count)


@handles("SPLIT_V")
def split_by_sizes(call: TfliteCall) -> list[Tensor]:
    x, sizes = call.input(0), call.sizes(1, "sizes")
    axis = axis_of(x, call.integer(2, "axis"))
    rest = call.builder.shape(x)[axis] - sum(size for size in sizes if size != -1)
    return _pieces(call, x, axis, [rest if size == -1 else size for size in sizes])


@handles("UNPACK")
def unpack(call: TfliteCall) -> list[Tensor]:
    x = call.input(0)
    axis = axis_of(x, call.option("Axis"))
    pieces = _pieces(call, x, axis, [1] * len(call.operator.outputs))
    return [movement.squeeze(call.builder, piece, [axis]) for piece in pieces]


@handles("PAD", "PADV2", "MIRROR_PAD")
def pad(call: TfliteCall) -> Tensor:
    x = call.input(0)
    if call.kind != "MIRROR_PAD" and (call.builder.varies(x) or not call.input(1).is_constant):
        return _computed_pad(call, x)
    pads = call.integers(1, "padding", 2 * x.rank)
    before, after = pads[::2], pads[1::2]
    if min(pads, default=0) < 0:
        raise ModelError(f"its padding {pads} is negative")
    if call.kind == "MIRROR_PAD" or not x.size:
        require_modest(
            "its padding", math.prod(map(sum, zip(before, after, x.shape, strict=True))), 1, x.nbytes
        )
    if call.kind == "MIRROR_PAD":
        mode: compose.PadMode = "symmetric" if call.option("Mode") else "reflect"
        for axis in call.builder.varying_axes(x):
            x = movement.mirrored(call.builder, x, axis, before[axis], after[axis], mode)
            before[axis] = after[axis] = 0
        return compose.pad(call.builder, x, before, after, mode)
    return compose.pad(call.builder, x, before, after, value=_pad_value(call, x))


def _pad_value(call: TfliteCall, x: Tensor) -> float:
    given = call.optional(2)
    if given is not None and given.dtype != x.dtype:
        raise ModelError(f"it cannot pad {x} with {given}")
    zero = call.quant.zero_point if is_quantised(x) and quant_of(call.output) else x.zero_point
    return call.number(2, "value").item() if given else zero


def _computed_pad(call: TfliteCall, x: Tensor) -> Tensor:
    b, pads, value = call.builder, call.sizes(1, "padding", 2 * x.rank), _pad_value(call, x)
    x = b.checked(x, sz.product(sz.at_most(0, size) for size in pads), f"its padding {pads} is negative")
    for axis, (lead, tail) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        if (lead, tail) != (0, 0):
            x = movement.pad(b, x, axis, lead, call.bounded(lead + b.shape(x)[axis] + tail), value)
    return x


@handles("TILE")
def tile(call: TfliteCall) -> Tensor:
    builder, y = call.builder, call.input(0)
    if builder.varies(y) or not call.input(1).is_constant:
        return movement.tile(
            builder, y, [call.bounded(count) for count in call.sizes(1, "multiples", y.rank)]
        )
    for axis, times in enumerate(call.integers(1, "multiples", y.rank)):
        if not 0 <= times * max(y.size, 1) < 2**31:
            raise ModelError(f"it cannot repeat {y} {times} times")
        if times != 1:
            outer, inner = math.prod(y.shape[:axis]), math.prod(y.shape[axis:])
            repeated = builder.broadcast(builder.reshape(y, (outer, 1, inner)), (outer, times, inner))
            y = builder.reshape(repeated, (*y.shape[:axis], times * y.shape[axis], *y.shape[axis + 1 :]))
    return y


@handles("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def space_and_depth(call: TfliteCall) -> Tensor:
    move = compose.depth_to_space if call.kind == "DEPTH_TO_SPACE" else compose.space_to_depth
    return move(call.builder, call.input(0), call.option("BlockSize"))


def _blocks(call: TfliteCall, role: str) -> tuple[list[int], list[int]]:
    """The block's size, and the padding or cropping, as pairs per spatial axis."""
    rank = call.input(0).rank - 2
    block, edges = call.integers(1, "block", rank), call.integers(2, role, 2 * rank)
    if rank < 1 or min(block) < 1 or min(edges) < 0 or not call.input(0).size:
        raise ModelError(f"its block {block} and {role} {edges} do not fit {call.input(0)}")
    return block, edges


@handles("SPACE_TO_BATCH_ND")
def space_to_batch(call: TfliteCall) -> Tensor:
    builder, (block, pads) = call.builder, _blocks(call, "padding")
    x = compose.pad(builder, call.input(0), (0, *pads[::2], 0), (0, *pads[1::2], 0))
    counts = [size // step for size, step in zip(x.shape[1:-1], block, strict=True)]
    split = builder.reshape(x, (x.shape[0], *itertools.chain(*zip(counts, block, strict=True)), x.shape[-1]))
    last = split.rank - 1
    moved = builder.transpose(split, (*range(2, last, 2), 0, *range(1, last, 2), last))
    return builder.reshape(moved, (-1, *counts, x.shape[-1]))


@handles("BATCH_TO_SPACE_ND")
def batch_to_space(call: TfliteCall) -> Tensor:
    builder, x, (block, crops) = call.builder, call.input(0), _blocks(call, "cropping")
    rank = len(block)
    split = builder.reshape(x, (*block, -1, *x.shape[1:]))
    pairs = [axis for at in range(rank) for axis in (rank + 1 + at, at)]
    moved = builder.transpose(split, (rank, *pairs, split.rank - 1))
    sizes = [size * step for size, step in zip(x.shape[1:-1], block, strict=True)]
    whole = builder.reshape(moved, (-1, *sizes, x.shape[-1]))
    negated = [-crop for crop in crops]
    return compose.pad(builder, whole, (0, *negated[::2], 0), (0, *negated[1::2], 0))
