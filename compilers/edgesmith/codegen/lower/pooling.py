"""Pools as plain loops."""

import math

from edgesmith.codegen.expr import Expr, apply, call, number
from edgesmith.codegen.lower.elementwise import requantised
from edgesmith.codegen.lower.linear import each_tap
from edgesmith.codegen.lower.program import Program, lower_head
from edgesmith.ir import Node, ops
from edgesmith.ir.tensor import INT32, limits


@lower_head.register
def _max_pool(op: ops.MaxPool, node: Node, program: Program) -> None:
    x = program.input(node, 0)
    with program.each_output() as index:
        best = program.mutable(number(-math.inf if x.dtype.kind == "f" else limits(x.dtype)[0], x.dtype))
        with each_tap(program, op.window, x.shape, index) as (_, place):
            program.assign(best, apply("max", best, x[[index[0], *place, index[-1]]]))
        program.write(index, best)


@lower_head.register
def _average_pool(op: ops.AveragePool, node: Node, program: Program) -> None:
    x = program.input(node, 0)
    offset = -node.inputs[0].zero_point if op.requant else op.offset
    with program.each_output() as index:
        total = program.mutable(number(0, x.dtype if x.dtype.kind == "f" else INT32))
        with each_tap(program, op.window, x.shape, index) as (_, place):
            seen: Expr = x[[index[0], *place, index[-1]]]
            program.assign(total, total + (seen if x.dtype.kind == "f" else seen.to(INT32) + offset))
        if op.requant:
            program.write(
                index, requantised(op.requant, total, x.dtype, lambda data: program.pick(data, index))
            )
            return
        divisor: Expr = number(1)
        for counts, at in zip(op.divisors(x.shape), index[1:-1], strict=True):
            divisor *= program.pick(counts.astype(INT32), [at])
        if x.dtype.kind == "f":
            program.write(index, total / divisor.to(x.dtype))
        else:
            program.write(index, (call("divide_away", INT32, total, divisor) - offset).to(x.dtype))
