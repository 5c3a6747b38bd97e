"""Reductions and scans."""

import functools
import math

from edgesmith.codegen.expr import Expr, apply, number
from edgesmith.codegen.lower.compaction import in_use
from edgesmith.codegen.lower.elementwise import requantised
from edgesmith.codegen.lower.heap import is_nan
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head, replaced
from edgesmith.ir import Node, ops
from edgesmith.ir.tensor import BOOL, INT32, INT64

_COMBINE = {"sum": "add", "mean": "add", "prod": "mul", "min": "min", "max": "max"}


@lower_head.register
def _reduce(operator: ops.Reduce | ops.CountedReduce, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    op, counted = (operator, ()) if isinstance(operator, ops.Reduce) else (operator.reduction, operator.axes)
    sizes: dict[int, Expr] = {axis: number(x.shape[axis]) for axis in op.axes} | {
        axis: in_use(loops, node, 1 + at, x.shape[axis]) for at, axis in enumerate(counted)
    }
    combine = {"min": "and", "max": "or"}[op.kind] if x.dtype == BOOL else _COMBINE[op.kind]
    dtype = INT32 if op.requant else x.dtype

    def fold(index: list[Expr], axes: tuple[int, ...]) -> Expr:
        """An accumulator per axis keeps a float sum's error near the root of a single one's."""
        if not axes:
            return x[index].to(dtype)
        total = loops.mutable(number(op.identity(dtype), dtype))
        with loops.loop(0, sizes[axes[0]]) as k:
            loops.assign(total, apply(combine, total, fold(replaced(index, axes[0], k), axes[1:])))
        return total

    with loops.each_output() as index:
        total = fold(index, op.axes)
        if op.requant:
            zero_point: Expr = number(node.inputs[0].zero_point)
            total -= functools.reduce(Expr.__mul__, sizes.values(), zero_point)
            total = requantised(op.requant, total, x.dtype, lambda data: loops.pick(data, index))
        loops.write(
            index, total / float(math.prod(x.shape[axis] for axis in op.axes)) if op.kind == "mean" else total
        )


@lower_head.register
def _arg_reduce(op: ops.ArgReduce, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    size = x.shape[op.axis]
    with loops.each_output() as index:
        start = number(size - 1 if op.last else 0)
        best, place = loops.mutable(x[replaced(index, op.axis, start)]), loops.mutable(start, "place")
        with loops.loop(0, size) as k:
            at = size - 1 - k if op.last else k
            value = loops.let(x[replaced(index, op.axis, at)])
            wide, known = (v.to(INT32) if x.dtype == BOOL else v for v in (value, best))
            better = wide > known if op.kind == "max" else wide < known
            if x.dtype.kind == "f":
                better |= is_nan(value) & apply("eq", best, best)
            with loops.when(better):
                loops.assign(best, value)
                loops.assign(place, at)
        loops.write(index, place.to(INT64))


@lower_head.register
def _cumulative_sum(op: ops.CumSum, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    with loops.each_output(skip=[op.axis]) as index:
        total = loops.mutable(number(0, x.dtype))
        with loops.loop(0, x.shape[op.axis]) as k:
            place = replaced(index, op.axis, k)
            loops.assign(total, total + x[place])
            loops.write(place, total)
