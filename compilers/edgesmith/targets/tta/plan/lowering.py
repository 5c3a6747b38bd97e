"""Lowers each operator to window passes."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from edgesmith.ir import Array, Node, Op, Requant, Rounding, Tensor, Window, ops
from edgesmith.ir.tensor import limits
from edgesmith.kernels.contraction import Contraction
from edgesmith.targets.tta.plan.window_pass import Axis, Routine, View, WindowPass, entries


def _identity(low: float = -(2**31), high: float = 2**31 - 1) -> Requant:
    return Requant.of(1.0, Rounding.AWAY, 0, int(low), int(high))


def _pass(
    routine: Routine,
    source: View,
    target: View,
    requant: Requant | None = None,
    bias: Array | int = 0,
    **fields: Any,
) -> WindowPass:
    requant = requant or _identity(*limits(target.tensor.dtype))
    return WindowPass(routine, (source,), target, entries(requant, bias), _bounds(requant), **fields)


def _bounds(requant: Requant) -> tuple[int, int, int]:
    return requant.zero_point, requant.low, requant.high


def _flat(x: Tensor, channels: int = 1) -> View:
    return View.dense(x, 1, x.size // channels, channels)


def _windowed(whole: WindowPass, window: Window) -> list[WindowPass]:
    """Gives a pass its window, as one pass per image of the batch. A pointwise pass stays flat."""
    x, y = whole.inputs[0].tensor, whole.output.tensor
    if window.taps == 1 and x.shape[:-1] == y.shape[:-1] and not window.is_padded:
        return [whole]
    starts = (-pad for pad in window.before)
    *_, rows, columns = Axis(), *map(Axis, window.size, window.strides, window.dilations, starts)

    def image(tensor: Tensor, index: int) -> View:
        height, width, channels = (1, *tensor.shape[1:])[-3:]
        return View.dense(tensor, height, width, channels, index * height * width * channels)

    return [
        replace(whole, inputs=(image(x, n),), output=image(y, n), y=rows, x=columns)
        for n in range(x.shape[0])
    ]


def _by_channel(node: Node) -> tuple[View, View]:
    x, y = node.inputs[0], node.output
    return _flat(x, x.shape[-1]), _flat(y, y.shape[-1])


def _weighted(node: Node) -> WindowPass:
    """The input's zero point is folded into the bias, and is also the padding value."""
    contraction = Contraction.of(node)
    return _pass(
        "mac",
        *_by_channel(node),
        contraction.requant,
        contraction.folded_bias(),
        depth=contraction.depth,
        fan=contraction.channels,
        fill=contraction.x.zero_point,
        weights=contraction.filters,
        weight_zero=int(contraction.weight_zero_points[0]),
    )


@functools.singledispatch
def lower(op: Op, node: Node) -> list[WindowPass]:
    raise AssertionError(f"the rules let {node} through")


@lower.register
def _conv(op: ops.Conv, node: Node) -> list[WindowPass]:
    return _windowed(_weighted(node), op.window)


@lower.register
def _dense(op: ops.Dense, node: Node) -> list[WindowPass]:
    return [_weighted(node)]


@lower.register
def _max_pool(op: ops.MaxPool, node: Node) -> list[WindowPass]:
    return _windowed(_pass("max", *_by_channel(node), fill=limits(node.output.dtype)[0]), op.window)


def _equal_runs(values: Array) -> Iterator[tuple[range, int]]:
    start = 0
    for value, run in itertools.groupby(values.tolist()):
        stop = start + len(list(run))
        yield range(start, stop), value
        start = stop


def _division(divisor: int, offset: int, y: Tensor) -> Requant:
    """The reciprocal is rounded up, so that exact halves still round away from zero."""
    bits = (divisor - 1).bit_length()
    return Requant(
        (-(-(2 ** (30 + bits)) // divisor),), (1 - bits,), Rounding.AWAY, -offset, *limits(y.dtype)
    )


@lower.register
def _average_pool(op: ops.AveragePool, node: Node) -> list[WindowPass]:
    (x,), taps = node.inputs, op.window.taps
    zero = x.zero_point if op.requant else -op.offset
    requant = op.requant or _division(taps, op.offset, node.output)
    images = _windowed(_pass("sum", *_by_channel(node), requant, -zero * taps, fill=zero), op.window)
    if op.requant or not op.window.is_padded:
        return images
    # The divisor leaves out padding, so each rectangle of outputs with the same divisor is a pass.
    *_, down, across = np.ones(1, int), *op.divisors(x.shape)
    return [
        replace(
            image,
            output=image.output.cut(rows, columns, range(x.shape[-1])),
            parameters=entries(_division(height * width, op.offset, node.output), -zero * taps),
            y=replace(image.y, origin=image.y.origin + rows.start * image.y.stride),
            x=replace(image.x, origin=image.x.origin + columns.start * image.x.stride),
        )
        for image in images
        for rows, height in _equal_runs(down)
        for columns, width in _equal_runs(across)
    ]


@lower.register
def _reduce(op: ops.Reduce, node: Node) -> list[WindowPass]:
    (x,), first, stop = node.inputs, min(op.axes), max(op.axes) + 1
    outer, count, inner = map(math.prod, (x.shape[:first], x.shape[first:stop], x.shape[stop:]))
    views = View.dense(x, 1, outer * count, inner), View.dense(node.output, 1, outer, inner)
    if op.kind == "max":
        return [_pass("max", *views, x=Axis(count, count))]
    return [_pass("sum", *views, op.requant, -x.zero_point * count, x=Axis(count, count))]


def _paired(
    routine: Routine, node: Node, sides: tuple[Requant, Requant], shift: int, requant: Requant
) -> WindowPass:
    y = node.output
    channels = min(x.size for x in node.inputs) if any(x.size < y.size for x in node.inputs) else 1
    views = tuple(
        _flat(x, channels) if x.size == y.size else View(x, 1, y.size // channels, channels, 0, 0)
        for x in node.inputs
    )
    rows = [entries(side, -x.zero_point, shift) for side, x in zip(sides, node.inputs, strict=True)]
    return WindowPass(
        routine, views, _flat(y, channels), np.concatenate([*rows, entries(requant)]), _bounds(requant)
    )


@lower.register
def _add(op: ops.QuantAdd, node: Node) -> list[WindowPass]:
    return [_paired("subtract" if op.subtract else "add", node, (op.left, op.right), op.shift, op.requant)]


@lower.register
def _multiply(op: ops.QuantMul, node: Node) -> list[WindowPass]:
    return [_paired("multiply", node, (_identity(), _identity()), 0, op.requant)]


@lower.register
def _lookup(op: ops.Lookup, node: Node) -> list[WindowPass]:
    x, table = node.inputs
    by_byte = np.roll(table.value, limits(x.dtype)[0])
    return [WindowPass("lookup", (_flat(x),), _flat(node.output), by_byte)]


@lower.register
def _rescale(op: ops.Rescale, node: Node) -> list[WindowPass]:
    (x,), channels = node.inputs, len(op.requant.mantissas)
    return [_pass("sum", _flat(x, channels), _flat(node.output, channels), op.requant, -x.zero_point)]


@lower.register
def _clamp(op: ops.Clamp, node: Node) -> list[WindowPass]:
    requant = _identity(*op.bounds(node.output.dtype))
    return [_pass("sum", _flat(node.inputs[0]), _flat(node.output), requant)]


@lower.register
def _reshape(op: ops.Reshape, node: Node) -> list[WindowPass]:
    """A copy, for the rare reshape whose input and output cannot share their bytes."""
    return [_pass("sum", _flat(node.inputs[0]), _flat(node.output))]


@lower.register
def _concat(op: ops.Concat, node: Node) -> list[WindowPass]:
    y = node.output
    rows, passes, offset = math.prod(y.shape[: op.axis]), [], 0
    for x in node.inputs:
        run = x.size // rows
        passes.append(
            _pass("sum", View.dense(x, rows, run, 1), View(y, rows, run, 1, y.size // rows, 1, offset))
        )
        offset += run
    return passes


@lower.register
def _pad(op: ops.Pad, node: Node) -> list[WindowPass]:
    window = Window.of((1,) * (node.output.rank - 2), before=op.before[1:-1], after=op.after[1:-1])
    return _windowed(_pass("sum", *_by_channel(node), fill=int(op.value)), window)


@lower.register
def _slice(op: ops.Slice, node: Node) -> list[WindowPass]:
    (x,) = node.inputs
    pitches = [math.prod(x.shape[axis + 1 :]) for axis in range(x.rank)]
    offset = sum(start * pitch for start, pitch in zip(op.starts, pitches, strict=True))
    height, width, channels = (1, 1, *op.shape)[-3:]
    *_, row_pitch, pixel_pitch, _ = (
        1,
        1,
        *(step * pitch for step, pitch in zip(op.steps, pitches, strict=True)),
    )
    source = View(x, height, width, channels, row_pitch, pixel_pitch, offset)
    return [_pass("sum", source, View.dense(node.output, height, width, channels))]


@lower.register
def _softmax(op: ops.QuantSoftmax, node: Node) -> list[WindowPass]:
    x, y = _by_channel(node)
    table = op.exponentials(node.inputs[0]).astype("<i4")
    return [WindowPass("softmax", (x,), y, table, depth=x.channels, fan=x.channels)]
