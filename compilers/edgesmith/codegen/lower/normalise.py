"""Softmax and normalisation along the last axis as plain loops."""

from edgesmith.codegen.expr import Expr, apply, call, clamp, number
from edgesmith.codegen.loops import Memory
from edgesmith.codegen.lower.program import Program, lower_head
from edgesmith.ir import Node, ops
from edgesmith.ir.ops.normalise import SUM_BITS
from edgesmith.ir.tensor import INT8, INT32, INT64


def _greatest(program: Program, x: Memory, outer: list[Expr]) -> Expr:
    best = program.mutable(x[[*outer, 0]], "best")
    with program.loop(0, x.shape[-1]) as k:
        program.assign(best, apply("max", best, x[[*outer, k]]))
    return best


@lower_head.register
def _softmax(op: ops.Softmax, node: Node, program: Program) -> None:
    x, y = program.input(node, 0), program.output
    size = x.shape[-1]
    with program.each_output(skip=[node.output.rank - 1]) as index:
        outer = index[:-1]
        best = _greatest(program, x, outer)
        with program.loop(0, size, parallel=True) as k:
            program.assign(y[[*outer, k]], apply("exp", x[[*outer, k]] - best))
        total = program.mutable(number(0, x.dtype))
        with program.loop(0, size) as k:
            program.assign(total, total + y[[*outer, k]])
        with program.loop(0, size, parallel=True) as k:
            program.write([*outer, k], y[[*outer, k]] / total)


@lower_head.register
def _normalise(op: ops.Normalise, node: Node, program: Program) -> None:
    x = program.input(node, 0)
    size = x.shape[-1]
    with program.each_output(skip=[node.output.rank - 1]) as index:
        outer = index[:-1]
        # Summing distances from the first element keeps a large common offset out of the rounding error.
        origin = program.let(x[[*outer, 0]], "origin")
        total = program.mutable(number(0, x.dtype))
        with program.loop(0, size) as k:
            program.assign(total, total + (x[[*outer, k]] - origin))
        mean = program.let(origin + total / size, "mean")
        squares = program.mutable(number(0, x.dtype))
        with program.loop(0, size) as k:
            distance = program.let(x[[*outer, k]] - mean)
            program.assign(squares, squares + distance * distance)
        factor = program.let(number(1, x.dtype) / apply("sqrt", squares / size + op.epsilon), "factor")
        with program.loop(0, size, parallel=True) as k:
            program.write([*outer, k], (x[[*outer, k]] - mean) * factor)


@lower_head.register
def _quant_softmax(op: ops.QuantSoftmax, node: Node, program: Program) -> None:
    x, powers = program.input(node, 0), program.table(op.exponentials(node.inputs[0]))
    with program.each_output(skip=[node.output.rank - 1]) as index:
        outer = index[:-1]
        best = _greatest(program, x, outer).to(INT32)

        def power(k: Expr) -> Expr:
            return powers[clamp(best - x[[*outer, k]].to(INT32), 0, 255)]

        total = program.mutable(number(0, INT64))
        with program.loop(0, x.shape[-1]) as k:
            program.assign(total, total + call("shift_away", INT32, power(k), SUM_BITS).to(INT64))
        length = program.let(call("bit_length", INT32, total), "length")
        reciprocal = program.let(call("softmax_reciprocal", INT32, total, length), "reciprocal")
        with program.loop(0, x.shape[-1], parallel=True) as k:
            share = call("shift_away", INT32, call("multiply_high", INT32, reciprocal, power(k)), length + 3)
            program.write([*outer, k], (apply("min", share, 255) - 128).to(INT8))
