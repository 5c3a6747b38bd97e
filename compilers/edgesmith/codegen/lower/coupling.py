"""Pairwise coupling as plain loops. The output holds the estimate while it is improved."""

from edgesmith.codegen.expr import Expr, apply, number
from edgesmith.codegen.lower.program import Program, lower_head
from edgesmith.ir import Node, ops
from edgesmith.ir.tensor import BOOL


@lower_head.register
def _couple(op: ops.Couple, node: Node, program: Program) -> None:
    matrix, shares = program.input(node, 0), program.output
    classes = shares.shape[1]

    def slope(sample: Expr, row: Expr) -> Expr:
        total = program.mutable(number(0, shares.dtype), "slope")
        with program.loop(0, classes) as k:
            program.assign(total, total + matrix[[sample, row, k]] * shares[[sample, k]])
        return total

    def sweep(sample: Expr, first_level: Expr) -> None:
        level = program.mutable(first_level, "level")
        with program.loop(0, classes) as at:
            own, diagonal = slope(sample, at), program.let(matrix[[sample, at, at]])
            step = program.let((level - own) / diagonal, "step")
            shrink = program.let(number(1, shares.dtype) / (step + 1.0), "shrink")
            program.assign(shares[[sample, at]], shares[[sample, at]] + step)
            program.assign(level, (level + step * (step * diagonal + own * 2.0)) * shrink * shrink)
            with program.loop(0, classes) as k:
                program.assign(shares[[sample, k]], shares[[sample, k]] * shrink)

    with program.each_output(skip=[1]) as (sample, _):
        with program.loop(0, classes) as k:
            program.assign(shares[[sample, k]], number(1 / classes, shares.dtype))
        searching = program.mutable(number(True, BOOL), "searching")
        with program.loop(0, op.sweeps(classes)), program.when(searching):
            level = program.mutable(number(0, shares.dtype), "level")
            least = program.mutable(number(float("inf"), shares.dtype), "least")
            greatest = program.mutable(number(float("-inf"), shares.dtype), "greatest")
            with program.loop(0, classes) as at:
                own = slope(sample, at)
                program.assign(level, level + shares[[sample, at]] * own)
                program.assign(least, apply("min", least, own))
                program.assign(greatest, apply("max", greatest, own))
            program.assign(searching, apply("max", greatest - level, level - least) >= op.tolerance(classes))
            with program.when(searching):
                sweep(sample, level)
