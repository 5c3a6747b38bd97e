"""Pools."""

import math

from edgesmith.codegen.expr import Expr, apply, call, number
from edgesmith.codegen.lower.elementwise import requantised
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.codegen.lower.linear import each_tap
from edgesmith.ir import Node, ops
from edgesmith.ir.tensor import INT32, limits


@lower_head.register
def _max_pool(op: ops.MaxPool, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    with loops.each_output() as index:
        start: Expr = number(-math.inf if x.dtype.kind == "f" else limits(x.dtype)[0], x.dtype)
        if not op.window.is_padded:  # compilers then drop the first comparison
            corner = [at * stride for at, stride in zip(index[1:-1], op.window.strides, strict=True)]
            start = x[[index[0], *corner, index[-1]]]
        best = loops.mutable(start)
        with each_tap(loops, op.window, x.shape, index) as (_, place):
            loops.assign(best, apply("max", best, x[[index[0], *place, index[-1]]]))
        loops.write(index, best)


@lower_head.register
def _average_pool(op: ops.AveragePool, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    offset = -node.inputs[0].zero_point if op.requant else op.offset
    each = offset if op.window.is_padded else 0  # otherwise all taps' offsets are added at once
    with loops.each_output() as index:
        running = loops.mutable(number(0, x.dtype if x.dtype.kind == "f" else INT32))
        with each_tap(loops, op.window, x.shape, index) as (_, place):
            seen: Expr = x[[index[0], *place, index[-1]]]
            loops.assign(running, running + (seen if x.dtype.kind == "f" else seen.to(INT32) + each))
        total = running if x.dtype.kind == "f" else running + number(offset - each) * op.window.taps
        if op.requant:
            loops.write(index, requantised(op.requant, total, x.dtype, lambda data: loops.pick(data, index)))
            return
        divisor: Expr = number(1)
        for counts, at in zip(op.divisors(x.shape), index[1:-1], strict=True):
            divisor *= loops.pick(counts.astype(INT32), [at])
        if x.dtype.kind == "f":
            loops.write(index, total / divisor.to(x.dtype))
        else:
            # A sum has at most one term for each tap.
            least, greatest = limits(x.dtype)
            reach = op.window.taps * (max(-least, greatest) + abs(offset))
            bounded = loops.let(total, "total", (-reach, reach) if reach < 2**31 else None)
            mean = call("divide_away", INT32, bounded, divisor) - offset
            # It is a mean of elements and, where padding counts, of -offset.
            is_in_range = least <= -offset <= greatest
            loops.write(
                index, loops.let(mean, "mean", (least, greatest) if is_in_range else None).to(x.dtype)
            )
