"""Element-wise operators of two or more tensors."""

import functools
import math
from dataclasses import replace

from edgesmith.errors import UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.tflite.arithmetic import (
    activate,
    fused_bounds,
    lookup,
    output_requant,
    requant_of,
    rescale,
    stored_bounds,
    through_float,
)
from edgesmith.formats.tflite.call import TfliteCall, handles, is_quantised, one_scale
from edgesmith.formats.tflite.division import quotient
from edgesmith.formats.tflite.int64 import Int64
from edgesmith.ir import Requant, Rounding, Tensor, ops
from edgesmith.ir.tensor import INT16, INT32

# These work on stored values.
_PLAIN: dict[str, ops.BinaryFunction] = {
    "MAXIMUM": "max",
    "MINIMUM": "min",
    "POW": "pow",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
    "BITWISE_XOR": "xor",
    "RIGHT_SHIFT": "shr",
}
# The function, and whether the inputs change places.
_COMPARISONS: dict[str, tuple[ops.BinaryFunction, bool]] = {
    "EQUAL": ("eq", False),
    "NOT_EQUAL": ("eq", False),
    "LESS": ("lt", False),
    "LESS_EQUAL": ("le", False),
    "GREATER": ("lt", True),
    "GREATER_EQUAL": ("le", True),
}


@handles(*_PLAIN)
def plain(call: TfliteCall) -> Tensor:
    return call.builder.binary(_PLAIN[call.kind], call.input(0), call.input(1))


@handles("ADD", "SUB")
def add(call: TfliteCall) -> Tensor:
    a, b, subtract = call.input(0), call.input(1), call.kind == "SUB"
    if not is_quantised(a):
        return activate(call, call.builder.binary("sub" if subtract else "add", a, b))
    scales = [one_scale(a).scale, one_scale(b).scale, call.quant.scale]
    if a.dtype == INT16 and call.option("PotScaleInt16") and all(map(_is_power_of_two, scales)):
        # This form rounds each side to the output's scale first.
        shifts = [requant_of(2.0 ** round(math.log2(s / scales[2])), Rounding.AWAY) for s in scales[:2]]
        op = ops.QuantAdd(0, shifts[0], shifts[1], output_requant(call, 1), subtract)
    else:
        low, high = stored_bounds(fused_bounds(call), call.quant, call.dtype)
        # LiteRT stops, or shifts by a negative count, where the last factor reaches 1. Ours then saturates.
        unit = max(scales[:2]) / 2 ** (14 if a.dtype == INT16 else 19)
        op = ops.QuantAdd.of(a, b, replace(call.quant, scales=(max(scales[2], unit),)), low, high, subtract)
        if unit >= scales[2]:
            op = replace(op, requant=output_requant(call, unit / scales[2], Rounding.AWAY))
    return call.builder.add(op, a, b, quant=call.quant)


def _is_power_of_two(scale: float) -> bool:
    return abs(math.log2(scale) - round(math.log2(scale))) < 1e-3


@handles("ADD_N")
def add_all(call: TfliteCall) -> Tensor:
    if is_quantised(call.input(0)):
        return through_float(call, _sum_of_inputs)
    return _sum_of_inputs(call)


def _sum_of_inputs(call: TfliteCall) -> Tensor:
    return functools.reduce(functools.partial(call.builder.binary, "add"), call.all_inputs())


@handles("MUL")
def multiply(call: TfliteCall) -> Tensor:
    a, b = call.input(0), call.input(1)
    if not is_quantised(a):
        return activate(call, call.builder.binary("mul", a, b))
    if a.dtype == INT16 and call.dtype.itemsize == 1:
        # This kernel takes its inputs as Q0.15 and its output as Q0.7, whatever their scales.
        product = (Int64.of(call.builder, a) * Int64.of(call.builder, b) + 2**14) >> 15
        y = product.at_most(2**15 - 1).shift_away(product.full(8)) + call.quant.zero_point
        return y.narrow(call.dtype, *stored_bounds(fused_bounds(call), call.quant, call.dtype))
    if call.dtype != a.dtype:
        return through_float(
            call, lambda real: activate(real, real.builder.binary("mul", *real.all_inputs(2)[:2]))
        )
    requant = output_requant(call, one_scale(a).scale * one_scale(b).scale / call.quant.scale)
    return call.builder.add(ops.QuantMul(requant), a, b, quant=call.quant)


@handles("DIV")
def divide(call: TfliteCall) -> Tensor:
    a, b = call.input(0), call.input(1)
    return quotient(call) if is_quantised(a) else activate(call, call.builder.binary("div", a, b))


@handles("FLOOR_DIV", "FLOOR_MOD")
def floored(call: TfliteCall) -> Tensor:
    builder, a, b = call.builder, call.input(0), call.input(1)
    if call.kind == "FLOOR_DIV" and a.is_float:
        return builder.unary("floor", builder.binary("div", a, b))
    rest = builder.binary("rem", a, b)
    # Truncation went the wrong way where the remainder and the divisor have opposite signs.
    signs = builder.binary("mul", builder.unary("sign", rest), builder.unary("sign", b))
    wrong = builder.binary("lt", signs, 0)
    if call.kind == "FLOOR_MOD":
        return builder.select(wrong, builder.binary("add", rest, b), rest)
    return builder.binary("sub", builder.binary("div", a, b), builder.cast(wrong, a.dtype))


@handles("SQUARED_DIFFERENCE")
def squared_difference(call: TfliteCall) -> Tensor:
    builder, a, b = call.builder, call.input(0), call.input(1)
    if not is_quantised(a):
        return _square_of_difference(call)
    if a.dtype == INT16:
        return through_float(call, _square_of_difference)
    common, shift = 2 * max(one_scale(a).scale, one_scale(b).scale), 7
    difference = builder.binary("sub", *(_widened(call, x, shift, x.q.scale / common) for x in (a, b)))
    requant = output_requant(call, common * common / (4**shift * call.quant.scale))
    return rescale(call, builder.binary("mul", difference, difference), requant)


def _square_of_difference(call: TfliteCall) -> Tensor:
    difference = call.builder.binary("sub", call.input(0), call.input(1))
    return call.builder.binary("mul", difference, difference)


def _widened(call: TfliteCall, x: Tensor, shift: int, factor: float) -> Tensor:
    """(x - zero point) * 2^shift * factor, as int32."""
    requant = Requant.of(factor, Rounding.TWICE)
    return lookup(call.builder, x, lambda centred: requant.apply(centred << shift), INT32)


@handles(*_COMPARISONS)
def compare(call: TfliteCall) -> Tensor:
    function, swapped = _COMPARISONS[call.kind]
    a, b = call.input(swapped), call.input(not swapped)
    if is_quantised(a) and a.dtype.itemsize == 1:
        # LiteRT's shift is out of range for a scale of 1 or more, so both are brought below that.
        unit = 2.0 ** max(0, *(math.frexp(one_scale(x).scale)[1] for x in (a, b)))
        a, b = (_widened(call, x, 8, x.q.scale / unit) for x in (a, b))
    elif is_quantised(a) and a.quant != b.quant:
        raise UnsupportedError(f"it cannot compare {a} and {b}, whose scales differ")
    holds = call.builder.binary(function, a, b)
    return call.builder.unary("not", holds) if call.kind == "NOT_EQUAL" else holds


@handles("SELECT", "SELECT_V2")
def select(call: TfliteCall) -> Tensor:
    condition, then = call.input(0), call.input(1)
    if call.kind == "SELECT" and condition.rank == 1 and then.rank > 1:  # it chooses whole rows
        condition = call.builder.reshape(condition, (condition.size,) + (1,) * (then.rank - 1))
    return call.builder.select(condition, then, call.input(2))


@handles("PRELU")
def prelu(call: TfliteCall) -> Tensor:
    builder, x, slope = call.builder, call.input(0), call.input(1)
    if not is_quantised(x):
        return compose.leaky_relu(builder, x, slope)
    above = rescale(call, x, output_requant(call, one_scale(x).scale / call.quant.scale))
    sloped = output_requant(call, one_scale(x).scale * one_scale(slope).scale / call.quant.scale)
    below = builder.add(ops.QuantMul(sloped), x, slope, quant=call.quant)
    return builder.select(builder.binary("lt", x, x.zero_point), below, above)
