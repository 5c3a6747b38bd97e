"""Element-wise operators. Those of one 8-bit input see all of its values."""

import numpy as np

from tests.support.tflite_cases.common import (
    ALL,
    BYTES,
    FLOAT,
    SIGNED,
    activation,
    between,
    case,
    choice,
    fused,
    quant_for,
)


def every_value(net, dtype, quant):
    if dtype not in BYTES:
        return net.input([4, 256], dtype, quant)
    return net.input([256], dtype, quant, np.arange(256).astype(dtype))


def pair(net, dtype, same_scale=False):
    shapes = choice(net, ([2, 9, 9, 17],) * 2, ([2, 9, 9, 17], [17]), ([30, 1], [2, 1, 30]), ([3, 50], []))
    a = activation(net, shapes[0], dtype)
    quant = a.quant if same_scale else quant_for(net, dtype, choice(net, 8, 1, 30))
    return a, choice(net, net.input, net.input, net.random)(shapes[1], dtype, quant)


@case((*ALL, "int32"), "ADD", "SUB", "MUL")
def arithmetic(net, dtype, kind):
    options = {"pot_scale_int16": False} if kind != "MUL" else {}
    return net.op(kind, *pair(net, dtype), quant=quant_for(net, dtype, 16), **options, **fused(net))


@case(("int16",), "ADD", "SUB")
def power_of_two(net, dtype, kind):
    exponents = [-12, -12 - between(net, 0, 3)][:: choice(net, 1, -1)]
    a, b = (net.input([500], dtype, (2.0**exponent, 0)) for exponent in exponents)
    return net.op(kind, a, b, quant=(2.0**-12, 0), pot_scale_int16=True, **fused(net))


@case(("float32", "int8", "int32"))
def squared_difference(net, dtype):
    return net.op("SQUARED_DIFFERENCE", *pair(net, dtype), quant=quant_for(net, dtype, 60))


@case((*ALL, "int64"), "MAXIMUM", "MINIMUM")
@case(("bool",), "LOGICAL_AND", "LOGICAL_OR")
@case(("int32",), "BITWISE_XOR")
def stored_values(net, dtype, kind):
    return net.op(kind, *pair(net, dtype, same_scale=True))


@case(("float32", "int32"), "DIV", "FLOOR_DIV", "FLOOR_MOD")
def division(net, dtype, kind):
    divisor = net.constant([-7, -3.5, -1, 1.25, 2, 9], dtype)
    return net.op(kind, net.input([40, 1], dtype), divisor, **(fused(net) if kind == "DIV" else {}))


@case((*BYTES, "int16"))
def quotient(net, dtype):
    """LiteRT's shift is out of range for a quotient of under a step, so these stay above that."""
    top = 2**15 if dtype == "int16" else 100
    values = [
        net.rng.integers(top // 20, top, shape) * net.rng.choice([-1, 1], shape) for shape in ([90, 1], [40])
    ]
    zero = 120 * (dtype == "uint8")
    a, b = (net.input(v.shape, dtype, (quant_for(net, dtype)[0], zero), v + zero) for v in values)
    return net.op("DIV", a, b, quant=quant_for(net, dtype, 1.5), **fused(net))


@case(("int16",), *BYTES)
def narrowing_product(net, dtype, kind):
    a, b = (net.input([999], dtype, (2.0**-15, 0)) for _ in range(2))
    return net.op("MUL", a, b, dtype=kind, quant=(2.0**-7, 128 * (kind == "uint8")), **fused(net))


@case(("float32", "int32"))
def power(net, dtype):
    return net.op("POW", net.input([9, 1], dtype), net.constant([0, 1, 2, 3], dtype))


@case(("int32",))
def right_shift(net, dtype):
    return net.op("RIGHT_SHIFT", net.input([9, 1], dtype), net.ints([0, 1, 5]))


@case(("float32", "int32"))
def add_n(net, dtype):
    return net.op("ADD_N", *(net.input([3, 4], dtype) for _ in range(3)))


@case((*FLOAT, *BYTES, "int32"), "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def compare(net, dtype, kind):
    return net.op(kind, *pair(net, dtype, choice(net, False, True)), dtype="bool")


@case(("float32", "int8"), "SELECT", "SELECT_V2")
def select(net, dtype, kind):
    a = activation(net, [4, 4], dtype)
    condition = net.input(choice(net, [4], [4, 4]), "bool")
    return net.op(kind, condition, a, net.input([4, 4], dtype, a.quant), dtype=dtype, quant=a.quant)


@case((*FLOAT, *BYTES))
def prelu(net, dtype):
    slopes = net.random([1, 1, 12], dtype, quant_for(net, dtype, 2))
    return net.op("PRELU", activation(net, [1, 9, 9, 12], dtype), slopes, quant=quant_for(net, dtype))


@case(ALL, "RELU", "RELU6", "LEAKY_RELU")
@case((*FLOAT, *BYTES), "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "GELU")
@case(("float32", "int8"), "ABS", "ELU", "EXP", "NEG")
@case(("int16",), "ABS", "EXP")
@case(FLOAT, "CEIL", "FLOOR", "ROUND", "COS", "SIN", "SIGN", "SQUARE")
@case(("int32",), "ABS", "NEG", "SIGN")
@case(("bool",), "LOGICAL_NOT")
def unary(net, dtype, kind):
    extent = 2 ** net.rng.uniform(0, 6)
    x = every_value(net, dtype, quant_for(net, dtype, extent))
    options = {
        "LEAKY_RELU": {"alpha": choice(net, 0.1, 0.2, 0.5, 1.5, -0.5)},
        "GELU": {"approximate": choice(net, False, True)},
    }
    quant = choice(net, x.quant, quant_for(net, dtype, extent), quant_for(net, dtype, extent / 2))
    return net.op(kind, x, quant=quant, **options.get(kind, {}))


@case(ALL, "LOGISTIC", "TANH")
def squash(net, dtype, kind):
    x = every_value(net, dtype, quant_for(net, dtype, 2 ** net.rng.uniform(0, 6)))
    if dtype == "int16":
        return net.op(kind, x, quant=(2.0**-15, 0))
    scale, zero_point = (1 / 256, -128) if kind == "LOGISTIC" else (1 / 128, 0)
    return net.op(kind, x, quant=x.quant and (scale, zero_point + 128 * (dtype == "uint8")))


@case(("float32", "int8"), "LOG", "RSQRT", "SQRT")
@case(("int16",), "LOG", "RSQRT", "SQRT")
def of_positive(net, dtype, kind):
    if dtype == "int16":
        x = net.input([999], dtype, quant_for(net, dtype), net.rng.integers(0, 2**15, 999))
        return net.op(kind, x, quant=quant_for(net, dtype))
    if dtype == "float32":
        return net.op(kind, net.input([50], values=net.rng.uniform(0.1, 9, 50)))
    x = every_value(net, dtype, (quant_for(net, dtype)[0], -128))
    return net.op(kind, x, quant=quant_for(net, dtype, 4))


@case(("int8", "uint8", "int16"))
def quantize(net, dtype):
    quant = quant_for(net, dtype)
    halves = np.arange(-300, 300) * np.float32(quant[0] / 2)
    return net.op("QUANTIZE", net.input([600], values=halves), dtype=dtype, quant=quant)


@case((*BYTES, "int16"), "int8", "int16")
@case(BYTES, "uint8")
def requantize(net, dtype, kind):
    x = every_value(net, dtype, quant_for(net, dtype))
    return net.op("QUANTIZE", x, dtype=kind, quant=quant_for(net, kind))


@case((*BYTES, "int16"))
def dequantize(net, dtype):
    return net.op("DEQUANTIZE", every_value(net, dtype, quant_for(net, dtype)), dtype="float32")


@case(SIGNED[:1])
def dequantize_per_channel(net, dtype):
    weights = net.random([3, 4], dtype, ([0.1, 0.2, 0.3, 0.4], [0, 1, -2, 3], 1))
    return net.op("ADD", net.input([3, 4]), net.op("DEQUANTIZE", weights, dtype="float32"))


@case(("float32", "uint8", "int32", "bool"), "float32", "int64", "int16", "bool")
def cast(net, dtype, kind):
    return net.op("CAST", net.input([40], dtype), dtype=kind)


@case(FLOAT)
def fake_quant(net, dtype):
    bounds = {"min": -net.rng.uniform(0, 3), "max": net.rng.uniform(0.5, 3)}
    return net.op("FAKE_QUANT", net.input([99]), num_bits=choice(net, 4, 8, 16), **bounds)
