"""Convolutions and matrix products."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from edgesmith.codegen.expr import Expr, Variable, number
from edgesmith.codegen.lower.elementwise import requantised
from edgesmith.codegen.lower.layer_loops import LayerLoops, broadcast_load, lower_head
from edgesmith.ir import Node, Requant, Shape, Window, ops
from edgesmith.ir.tensor import INT32


@contextmanager
def each_tap(
    loops: LayerLoops, window: Window, shape: Shape, index: Sequence[Expr]
) -> Iterator[tuple[list[Expr], list[Expr]]]:
    """Loops over the taps of the window at output `index` that fall on the input: (tap, input place)."""
    taps, places = [], []
    with ExitStack() as stack:
        for axis, size in enumerate(window.size):
            tap = stack.enter_context(loops.loop(0, size))
            place = (
                index[1 + axis] * window.strides[axis] + tap * window.dilations[axis] - window.before[axis]
            )
            taps.append(tap)
            places.append(stack.enter_context(loops.within(place, shape[1 + axis])))
        yield taps, places


def _accumulate(
    loops: LayerLoops, node: Node, total: Variable, a: Expr, b: Expr, index: Sequence[Expr]
) -> None:
    x, weights = node.inputs[:2]
    if not x.is_float:
        zero_points = np.array(weights.quant.zero_points if weights.quant else [0], INT32)
        a, b = a.to(INT32) - x.zero_point, b.to(INT32) - loops.pick(zero_points, index)
    loops.assign(total, total + a * b)


def _finish(
    loops: LayerLoops, node: Node, requant: Requant | None, total: Expr, index: Sequence[Expr]
) -> None:
    if requant:
        total = requantised(requant, total, node.output.dtype, lambda data: loops.pick(data, index))
    loops.write(index, total)


@lower_head.register
def _conv(op: ops.Conv, node: Node, loops: LayerLoops) -> None:
    x, weights, bias = (loops.input(node, at) for at in range(3))
    depth = weights.shape[-1]
    with loops.each_output() as index:
        channel = index[-1]
        group = channel / (weights.shape[0] // op.groups)
        total = loops.mutable(bias[channel])
        with each_tap(loops, op.window, x.shape, index) as (tap, place), loops.loop(0, depth) as k:
            seen = x[[index[0], *place, group * depth + k]]
            _accumulate(loops, node, total, seen, weights[[channel, *tap, k]], index)
        _finish(loops, node, op.requant, total, index)


@lower_head.register
def _dense(op: ops.Dense, node: Node, loops: LayerLoops) -> None:
    x, weights, bias = (loops.input(node, at) for at in range(3))
    with loops.each_output() as index:
        total = loops.mutable(bias[index[-1]])
        with loops.loop(0, x.shape[-1]) as k:
            _accumulate(loops, node, total, x[[*index[:-1], k]], weights[[index[-1], k]], index)
        _finish(loops, node, op.requant, total, index)


@lower_head.register
def _matmul(op: ops.MatMul, node: Node, loops: LayerLoops) -> None:
    a, b = loops.input(node, 0), loops.input(node, 1)
    with loops.each_output() as index:
        *batch, row, column = index
        total = loops.mutable(number(0, a.dtype if a.dtype.kind == "f" else INT32))
        if a.shape[-1]:
            with loops.loop(0, a.shape[-1]) as k:
                left, right = broadcast_load(a, [*batch, row, k]), broadcast_load(b, [*batch, k, column])
                _accumulate(loops, node, total, left, right, index)
        _finish(loops, node, op.requant, total, index)
