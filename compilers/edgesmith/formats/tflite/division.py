"""Quantised division, which LiteRT does by multiplying with a fixed-point reciprocal."""

import math

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.tflite.arithmetic import fused_bounds, lookup, stored_bounds
from edgesmith.formats.tflite.call import TfliteCall, one_scale
from edgesmith.formats.tflite.int64 import Int64, reciprocal
from edgesmith.ir import Array, Builder, Requant, Rounding, Tensor
from edgesmith.ir.tensor import INT32


def quotient(call: TfliteCall) -> Tensor:
    """Quantised division.

    Where LiteRT aborts on a zero divisor or shifts by over 31 bits, it gives the nearest value.
    """
    builder, a, b = call.builder, call.input(0), call.input(1)
    if not a.dtype == b.dtype == call.dtype:
        raise ModelError(f"it cannot make {call.dtype} from {a} and {b}")
    fraction, exponent = math.frexp(one_scale(a).scale / (one_scale(b).scale * call.quant.scale))
    requant = Requant.of(fraction, Rounding.TWICE)
    divisor = Int64.of(builder, b) - b.zero_point
    sign = divisor.full(1) - (divisor < 0) * 2
    inverse, length = _inverse(builder, b, divisor * sign)
    dividend = (Int64.of(builder, a) - a.zero_point) * sign
    headroom = dividend.full(31) - dividend.at_least(dividend * -1 - 1).bit_length(8 * a.dtype.itemsize)
    scaled = (dividend << headroom).times(inverse).times(requant.mantissas[0])
    shift = (headroom + length - (1 + exponent + requant.exponents[0])).at_least(0).at_most(32)
    y = scaled.shift_away(shift * (divisor.full(0) < divisor * sign)) + call.quant.zero_point
    return y.narrow(call.dtype, *stored_bounds(fused_bounds(call), call.quant, call.dtype))


def _inverse(builder: Builder, b: Tensor, size: Int64) -> tuple[Int64, Int64]:
    """The reciprocal of the divisor's size, and its length in bits. For 8-bit data they come from tables."""
    if b.dtype.itemsize > 1:
        return reciprocal(size.at_least(1), 16)

    def table(part: int) -> Int64:
        def entries(centred: Array) -> Array:
            return reciprocal(Int64.of(builder, np.maximum(np.abs(centred), 1)), 8)[part].tensor.value

        return Int64.of(builder, lookup(builder, b, entries, INT32))

    return table(0), table(1)
