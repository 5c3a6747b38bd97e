"""The fixed-point softmax kernels that the IR's QuantSoftmax does not cover. Both take 8-bit data."""

import math

import numpy as np

from edgesmith.formats.tflite.arithmetic import shift_type
from edgesmith.formats.tflite.call import TfliteCall
from edgesmith.formats.tflite.int64 import Int64, reciprocal
from edgesmith.ir import Array, Requant, Rounding, Tensor, ops
from edgesmith.ir.ops.normalise import SUM_BITS
from edgesmith.ir.tensor import INT8, INT16, INT32, limits

_ONE = 2**31
# Arguments of exp and results of log are Q5.26.
_FRACTION_BITS = 26


def softmax_to_int16(call: TfliteCall) -> Tensor:
    _, powers, total = _exponentials(call, call.option("Beta"))
    inverse, length = reciprocal(total, 32)
    return (powers.times(inverse).shift_away(length - 5) + limits(INT16)[0]).narrow(INT16, *limits(INT16))


def log_softmax(call: TfliteCall) -> Tensor:
    """The output has 4 fractional bits, and its greatest value stands for 0."""
    distance, _, total = _exponentials(call, 1)
    factor = min(call.input(0).q.scale * 2**_FRACTION_BITS, _ONE - 1)
    fraction, shift = math.frexp(factor)
    radius = min((31 << _FRACTION_BITS) >> shift, 255)
    steps = np.minimum(np.arange(256), radius) << shift
    arguments = (-steps * min(math.floor(fraction * _ONE + 0.5), _ONE - 1) + (1 << 30)) >> 31
    logarithm = _log(total)
    least, greatest = limits(call.dtype)
    y = (_looked_up(arguments, distance) - logarithm).shift_away(total.full(_FRACTION_BITS - 4)) + greatest
    # The kernel gives the least value to all that is too far below the greatest for Q5.26.
    reverse = Requant.of(1 / factor, Rounding.TWICE)
    reach = (logarithm - _ONE).times(reverse.mantissas[0]).shift_away(total.full(-reverse.exponents[0])) * -1
    is_near = distance < reach.at_most(radius + 1)
    return ((y - least) * is_near + least).narrow(call.dtype, least, greatest)


def _exponentials(call: TfliteCall, beta: float) -> tuple[Int64, Int64, Int64]:
    """Each element's distance below the greatest, exp of that in Q0.31, and their sum in Q12.19."""
    builder, op = call.builder, ops.QuantSoftmax(beta)
    x = shift_type(builder, call.input(0), INT8)
    op.infer(x)
    distance = Int64.of(builder, builder.reduce("max", x, [-1])) - Int64.of(builder, x)
    powers = _looked_up(op.exponentials(x), distance)
    return distance, powers, powers.shift_away(powers.full(SUM_BITS)).sum()


def _looked_up(table: Array, index: Int64) -> Int64:
    builder = index.builder
    return Int64.of(builder, builder.add(ops.Gather(0), builder.constant(table, INT32), index.tensor))


def _log(x: Int64) -> Int64:
    """Of Q12.19 values of at least 1, step for step as TFLite computes it.

    x = r * 2^power, with r within 2^(±1/4) of 2^(-1/4) and a power that is a whole number ± 1/4. A
    rational function of r gives the rest.
    """

    def fixed(value: float) -> int:
        return round(value * _ONE)

    root = 2**0.25
    scaled = x.times(fixed(0.5**0.5))
    length, scaled_length = x.bit_length(32), scaled.bit_length(32)
    first = (x << (x.full(31) - length).at_least(0)).times(fixed(0.5**0.5)) * 2
    r = first.at_most(x << (x.full(31) - scaled_length).at_least(0)).at_most(_ONE - 1)
    # In Q6.25.
    power = (((length - 20) << 25) + (1 << 23)).at_least(((scaled_length - 19) << 25) - (1 << 23))
    p, q = (r + fixed(1 / root) + 1) >> 1, (r - fixed(1 / root)) * 2
    square = q.times(q)
    numerator = q.times(r) + q.times(square).times(fixed(11 / 240 * root))
    denominator = p.times(q + fixed(2 / root - root) + square.times(fixed(root / 20))) + q.times(
        fixed(root / 4)
    )
    inverse, _ = reciprocal(denominator + _ONE, 32, length=x.full(32))
    return (power.times(fixed(math.log(2))) + numerator.shift_away(x.full(6)).times(inverse)) * 2
