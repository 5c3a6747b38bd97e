"""Pairwise coupling. The output holds the estimate while it is improved."""

from edgesmith.codegen.expr import Expr, apply, number
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.ir import Node, ops
from edgesmith.ir.tensor import BOOL


@lower_head.register
def _couple(op: ops.Couple, node: Node, loops: LayerLoops) -> None:
    matrix, shares = loops.input(node, 0), loops.output
    classes = shares.shape[1]

    def slope(sample: Expr, row: Expr) -> Expr:
        total = loops.mutable(number(0, shares.dtype), "slope")
        with loops.loop(0, classes) as k:
            loops.assign(total, total + matrix[[sample, row, k]] * shares[[sample, k]])
        return total

    def sweep(sample: Expr, first_level: Expr) -> None:
        level = loops.mutable(first_level, "level")
        with loops.loop(0, classes) as at:
            own, diagonal = slope(sample, at), loops.let(matrix[[sample, at, at]])
            step = loops.let((level - own) / diagonal, "step")
            shrink = loops.let(number(1, shares.dtype) / (step + 1.0), "shrink")
            loops.assign(shares[[sample, at]], shares[[sample, at]] + step)
            loops.assign(level, (level + step * (step * diagonal + own * 2.0)) * shrink * shrink)
            with loops.loop(0, classes) as k:
                loops.assign(shares[[sample, k]], shares[[sample, k]] * shrink)

    with loops.each_output(skip=[1]) as (sample, _):
        with loops.loop(0, classes) as k:
            loops.assign(shares[[sample, k]], number(1 / classes, shares.dtype))
        searching = loops.mutable(number(True, BOOL), "searching")
        with loops.loop(0, op.sweeps(classes)), loops.when(searching):
            level = loops.mutable(number(0, shares.dtype), "level")
            least = loops.mutable(number(float("inf"), shares.dtype), "least")
            greatest = loops.mutable(number(float("-inf"), shares.dtype), "greatest")
            with loops.loop(0, classes) as at:
                own = slope(sample, at)
                loops.assign(level, level + shares[[sample, at]] * own)
                loops.assign(least, apply("min", least, own))
                loops.assign(greatest, apply("max", greatest, own))
            loops.assign(searching, apply("max", greatest - level, level - least) >= op.tolerance(classes))
            with loops.when(searching):
                sweep(sample, level)
