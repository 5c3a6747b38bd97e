"""Operators that normalise along the last axis."""

import math

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.tflite import exponential, interpolated
from edgesmith.formats.tflite.arithmetic import shift_type, through_float
from edgesmith.formats.tflite.call import TfliteCall, handles, is_quantised, one_scale
from edgesmith.formats.tflite.int64 import Int64, inverse_root
from edgesmith.ir import Quant, Tensor, ops
from edgesmith.ir.tensor import INT8, INT16, UINT8, limits


@handles("SOFTMAX")
def softmax(call: TfliteCall) -> Tensor:
    builder, x, beta = call.builder, call.input(0), call.option("Beta")
    if not math.isfinite(beta):
        raise ModelError(f"its beta is {beta}")

    def real(call: TfliteCall) -> Tensor:
        x = call.input(0)
        return compose.softmax(builder, x if beta == 1 else builder.binary("mul", x, beta))

    if not is_quantised(x):
        return real(call)
    if x.dtype == call.dtype == INT16:
        return interpolated.softmax(call)
    if x.dtype.itemsize == 1 and call.dtype == INT16:
        return exponential.softmax_to_int16(call)
    if x.dtype.itemsize != 1 or call.dtype.itemsize != 1:
        return through_float(call, real)
    y = builder.add(ops.QuantSoftmax(beta), shift_type(builder, x, INT8), quant=Quant.of(1 / 256, -128))
    return shift_type(builder, y, call.dtype)


@handles("LOG_SOFTMAX")
def log_softmax(call: TfliteCall) -> Tensor:
    def real(call: TfliteCall) -> Tensor:
        return compose.log_softmax(call.builder, call.input(0))

    x = call.input(0)
    if not is_quantised(x):
        return real(call)
    return exponential.log_softmax(call) if x.dtype == call.dtype != INT16 else through_float(call, real)


@handles("L2_NORMALIZATION")
def l2_normalization(call: TfliteCall) -> Tensor:
    builder, x = call.builder, call.input(0)

    def real(call: TfliteCall) -> Tensor:
        x = call.input(0)
        length = builder.unary("sqrt", builder.reduce("sum", builder.binary("mul", x, x), [-1]))
        return builder.binary("div", x, builder.clamp(length, 1e-6))

    if not is_quantised(x):
        return real(call)
    if x.dtype.itemsize != 1 or not x.rank:
        return through_float(call, real)
    centred = Int64.of(builder, x) - one_scale(x).zero_point
    squares = (centred * centred).sum()
    if x.shape[-1] * 255**2 < 2**29:
        mantissa, shift = inverse_root(squares)
    else:
        pairs = (squares.bit_length(48) - 28).at_least(0) >> 1
        mantissa, shift = inverse_root(squares >> (pairs * 2))
        shift += pairs
    # The output has 7 fractional bits. The uint8 kernel shifts them in first; the int8 one nets the shifts.
    if x.dtype == UINT8:
        y = (centred << 7).times(mantissa).shift_away(shift) + 128
    else:
        raised = centred << (shift.full(7) - shift).at_least(0)
        y = raised.times(mantissa).shift_away((shift - 7).at_least(0))
    return y.narrow(x.dtype, *limits(x.dtype))


@handles("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(call: TfliteCall) -> Tensor:
    """As TensorFlow and LiteRT's default kernel have it. The reference kernel leaves out one neighbour."""
    builder, x = call.builder, call.input(0, rank=4)
    radius = min(call.option("Radius"), x.shape[-1])
    squares = compose.sum_neighbours(builder, builder.binary("mul", x, x), radius, radius)
    base = builder.binary("add", builder.binary("mul", squares, call.option("Alpha")), call.option("Bias"))
    return builder.binary("mul", x, builder.binary("pow", base, -call.option("Beta")))
