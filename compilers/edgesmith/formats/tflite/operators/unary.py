"""Element-wise operators of one tensor, and changes of type."""

import math
from collections.abc import Callable

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.tflite import interpolated, tables
from edgesmith.formats.tflite.arithmetic import (
    dequantised,
    lookup,
    output_requant,
    requant_of,
    rescale,
    round_away,
    stored_bounds,
    through_float,
)
from edgesmith.formats.tflite.call import TfliteCall, handles, is_quantised, one_scale
from edgesmith.formats.tflite.storage import PACKED_BITS, packed_limits, quant_of
from edgesmith.ir import Quant, Rounding, Tensor, ops
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.tensor import FLOAT, INT16, INT32, limits

_DIRECT: dict[str, ops.UnaryFunction] = {
    "ABS": "abs",
    "CEIL": "ceil",
    "COS": "cos",
    "EXP": "exp",
    "FLOOR": "floor",
    "LOG": "log",
    "LOGICAL_NOT": "not",
    "LOGISTIC": "sigmoid",
    "NEG": "neg",
    "ROUND": "round",
    "SIGN": "sign",
    "SIN": "sin",
    "SQRT": "sqrt",
    "TANH": "tanh",
}
_COMPOSED: dict[str, Callable[[TfliteCall, Tensor], Tensor]] = {
    "ELU": lambda call, x: compose.elu(call.builder, x),
    "GELU": lambda call, x: compose.gelu(call.builder, x, call.option("Approximate")),
    "HARD_SWISH": lambda call, x: compose.hard_swish(call.builder, x),
    "LEAKY_RELU": lambda call, x: compose.leaky_relu(call.builder, x, call.option("Alpha")),
    "RSQRT": lambda call, x: call.builder.binary("div", 1, call.builder.unary("sqrt", x)),
    "SQUARE": lambda call, x: call.builder.binary("mul", x, x),
}
_RELU_BOUNDS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


@handles(*_DIRECT, *_COMPOSED)
def function(call: TfliteCall) -> Tensor:
    x = call.input(0)
    if not is_quantised(x) or call.kind == "NEG":  # that kernel negates stored values
        return _unquantised(call)
    if x.dtype.itemsize == 1 and call.kind in tables.TABLES:
        table = tables.TABLES[call.kind]
        return lookup(call.builder, x, lambda centred: table(call, centred) + call.quant.zero_point, x.dtype)
    if x.dtype == INT16 and call.kind == "LEAKY_RELU":
        return _leaky_relu(call, x)
    if x.dtype == INT16 and call.kind == "ABS":
        size = call.builder.unary("abs", call.builder.cast(x, INT32))
        return rescale(call, size, output_requant(call, tables.absolute_factor(call)))
    if x.dtype == INT16 and call.kind == "SQRT":  # that kernel works in float, and truncates
        root = call.builder.unary("sqrt", call.builder.add(ops.Dequantize(), x))
        steps = call.builder.binary("div", root, call.quant.scale)
        return call.builder.cast(call.builder.clamp(steps, *limits(INT16)), INT16)
    if x.dtype == INT16 and call.kind in ("LOGISTIC", "TANH"):
        return interpolated.sigmoid_or_tanh(call)
    if x.dtype == INT16 and call.kind in ("EXP", "GELU", "LOG", "RSQRT"):
        return interpolated.sampled(call)
    return through_float(call, _unquantised)


def _leaky_relu(call: TfliteCall, x: Tensor) -> Tensor:
    builder, (below, above) = call.builder, tables.leaky_factors(call)
    if below < 0:
        sloped = builder.add(ops.Rescale(requant_of(-below), INT32), x)
        negative = builder.cast(builder.clamp(builder.unary("neg", sloped), *limits(INT16)), INT16)
    else:
        negative = rescale(call, x, output_requant(call, below))
    return builder.select(builder.binary("lt", x, 0), negative, rescale(call, x, output_requant(call, above)))


def _unquantised(call: TfliteCall) -> Tensor:
    x = call.input(0)
    if call.kind in _DIRECT:
        return call.builder.unary(_DIRECT[call.kind], x)
    if not x.is_float and call.kind != "SQUARE":
        raise ModelError(f"it cannot take {x}, which has no scale")
    return _COMPOSED[call.kind](call, x)


@handles(*_RELU_BOUNDS)
def relu(call: TfliteCall) -> Tensor:
    x, bounds = call.input(0), _RELU_BOUNDS[call.kind]
    if not is_quantised(x):
        return call.builder.clamp(x, *bounds)
    if one_scale(x) == call.quant:
        return call.builder.clamp(x, *stored_bounds(bounds, call.quant, x.dtype))
    return rescale(call, x, output_requant(call, one_scale(x).scale / call.quant.scale, bounds=bounds))


@handles("CAST")
def cast(call: TfliteCall) -> Tensor:
    x = call.input(0)
    if call.output.type in PACKED_BITS:  # these casts saturate
        x = call.builder.clamp(x, *packed_limits(call.output.type))
    narrow = NARROW_FLOATS.get(call.output.type.lower())
    return compose.cast(call.builder, x, call.dtype if narrow is None else narrow, saturate=narrow is None)


@handles("QUANTIZE")
def quantize(call: TfliteCall) -> Tensor:
    x = call.input(0)
    if x.dtype != FLOAT:
        return rescale(call, x, output_requant(call, one_scale(x).scale / call.quant.scale))
    quant = quant_of(call.output)
    if quant is None or (quant.axis is not None and x.shape != call.output.shape):
        raise ModelError(f"its output has no scales that fit {x}")
    return call.builder.add(ops.Quantize(call.dtype, Rounding.AWAY), x, quant=quant)


@handles("DEQUANTIZE")
def dequantize(call: TfliteCall) -> Tensor:
    x = call.input(0)
    y, stored = x if x.dtype == FLOAT else dequantised(call.builder, x), call.operator.inputs[0]
    if y.is_constant and stored:
        call.builder.note(f"Constants stored as {stored.type.lower()} are widened to float32, 4 bytes each.")
    return y


@handles("DENSIFY")
def densify(call: TfliteCall) -> Tensor:
    """Sparse constants are made dense as they are read."""
    return call.input(0)


@handles("FAKE_QUANT")
def fake_quant(call: TfliteCall) -> Tensor:
    builder, bits = call.builder, call.option("NumBits")
    low, high = np.float32(call.option("Min")), np.float32(call.option("Max"))
    if call.option("NarrowRange") or not (2 <= bits <= 16 and -np.inf < low < high < np.inf):
        raise UnsupportedError("it needs 2 to 16 bits, a minimum below its maximum, and the full range")
    steps = 2**bits - 1
    scale = (high - low) / np.float32(steps)
    # The range is nudged so that zero is one of the steps.
    zero_point = int(np.clip(np.nan_to_num(round_away(-low / scale)), 0, steps))
    start = float(np.float32(-zero_point) * scale)
    above = builder.binary(
        "sub", builder.clamp(call.input(0), start, float((steps - zero_point) * scale)), start
    )
    counted = builder.binary("mul", above, float(1 / scale))
    rounded = builder.add(ops.Quantize(np.dtype(np.uint16), Rounding.AWAY), counted, quant=Quant.of(1))
    return builder.binary("add", builder.binary("mul", builder.cast(rounded, FLOAT), float(scale)), start)
