"""The 16-bit sigmoid and tanh, step for step as `ops.FixedSquash` defines them."""

from edgesmith.codegen.expr import Expr, Value, apply, call, clamp, select
from edgesmith.codegen.lower.elementwise import Element, lower_element
from edgesmith.ir.ops.fixed_sigmoid_tanh import (
    EXP_CENTRE,
    INTERCEPT,
    NEWTON_STEPS,
    ONE,
    SLOPE,
    THIRD,
    FixedSquash,
)
from edgesmith.ir.tensor import INT32


def _times(a: Expr, b: Value) -> Expr:
    return apply("shr", a * b + 2**14, 15)


@lower_element.register
def _sigmoid_or_tanh(op: FixedSquash, element: Element) -> Expr:
    let = element.loops.let
    x = let(clamp(element.arguments[0], -ONE - 1, ONE))
    half = let(apply("shr", _exp(op, let(apply("min", x, 0 - x)), element) + (ONE + 1), 1))
    guess = let(INTERCEPT + _times(half, SLOPE))
    for _ in range(NEWTON_STEPS):
        guess = let(guess + _times(guess, 2**13 - _times(half, guess)) * 4)
    if op.function == "tanh":
        return clamp(x, -1, 1) * apply("min", (guess - 2**13) * 4, ONE)
    upper = let(apply("min", guess * 2, ONE))
    return select(x > 0, upper, select(x < 0, ONE - upper, 2**14))


def _exp(op: FixedSquash, a: Expr, element: Element) -> Expr:
    let = element.loops.let
    rest = let(apply("and", a, op.quarter - 1) - op.quarter)
    x = let(rest * 2**op.exponent_bits + 2**12)
    square = let(_times(x, x))
    higher = call("shift_away", INT32, _times(square, square), 2) + _times(square, x)
    series = x + call("shift_away", INT32, _times(higher, THIRD) + square, 1)
    result = let(apply("min", EXP_CENTRE + _times(series, EXP_CENTRE), ONE))
    for bit, factor in op.exp_factors():
        result = let(select(apply("and", rest - a, bit) > 0, _times(result, factor), result))
    return result
