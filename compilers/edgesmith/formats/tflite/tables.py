"""8-bit functions of one value, each in the arithmetic of its own kernel in LiteRT.

A table function takes the operator and its inputs less their zero point, and gives outputs less theirs.
"""

import math
from collections.abc import Callable

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.tflite.arithmetic import requant_of, round_away, saturating
from edgesmith.formats.tflite.call import TfliteCall, one_scale, scale32
from edgesmith.formats.tflite.int64 import Int64, inverse_root
from edgesmith.ir import Array, Requant, Rounding
from edgesmith.ir.fixedpoint import multiply_high, shift_away
from edgesmith.ir.tensor import FLOAT

Table = Callable[[TfliteCall, Array], Array]


def _libm(function: Callable[[Array], Array], x: Array) -> Array:
    """Computes in double and rounds, which is nearer to C's float functions than NumPy's float32 ones are."""
    return function(x.astype(np.float64)).astype(FLOAT)


def _sampled(call: TfliteCall, centred: Array) -> Array:
    real = REAL_FUNCTIONS[call.kind](call, centred.astype(FLOAT) * scale32(call.input(0)))
    return round_away(real * (1 / scale32(call.quant)))


def _gelu(call: TfliteCall, x: Array) -> Array:
    if call.option("Approximate"):
        inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * _libm(lambda v: v**3, x))
        return np.asarray(0.5 * x * (1 + _libm(np.tanh, inner)))
    return np.asarray(0.5 * x * _libm(np.vectorize(math.erfc), x * np.float32(-math.sqrt(0.5))))


def _scaled(x: Array, factor: float) -> Array:
    """By a factor of either sign."""
    requant = requant_of(abs(factor))
    return -requant.apply(x) if factor < 0 else requant.apply(x)


def absolute_factor(call: TfliteCall) -> float:
    return one_scale(call.input(0)).scale / call.quant.scale


def _absolute(call: TfliteCall, centred: Array) -> Array:
    return _scaled(np.abs(centred), absolute_factor(call))


def leaky_factors(call: TfliteCall) -> tuple[float, float]:
    """Below zero, and above it."""
    source, target = one_scale(call.input(0)).scale, call.quant.scale
    return source * call.option("Alpha") / target, source / target


def _leaky_relu(call: TfliteCall, centred: Array) -> Array:
    below, above = leaky_factors(call)
    return np.where(centred < 0, _scaled(centred, below), _scaled(centred, above))


def _inverse_root(call: TfliteCall, centred: Array) -> Array:
    """Zero gives the greatest value, and so do the negative numbers at which LiteRT stops the run."""
    fraction_bits = 20
    mantissa, shift = (w.tensor.value for w in inverse_root(Int64.of(call.builder, np.maximum(centred, 1))))
    root = multiply_high(1 << (fraction_bits - shift), mantissa)
    factor = 1 / (math.sqrt(one_scale(call.input(0)).scale) * call.quant.scale)
    return np.where(centred > 0, _scaled(root, factor / 2**fraction_bits), 256)


def _hard_swish(call: TfliteCall, centred: Array) -> Array:
    """x times a ramp from 0 at -3 to 1 at 3, all in 16 bits."""

    def short_factor(factor: np.float32) -> tuple[int, int]:
        requant = Requant.of(saturating(factor), Rounding.TWICE)
        return min((requant.mantissas[0] + 2**15) >> 16, 2**15 - 1), requant.exponents[0]

    def saturated(x: Array) -> Array:
        return np.asarray(np.clip(x, -(2**15), 2**15 - 1))

    def shifted(x: Array, bits: int) -> Array:
        """From 16 bits on, the kernel's mask overflows and leaves only the sign."""
        return shift_away(x, bits) if bits < 16 else np.where(x < 0, -1, 1)

    fine, fine_scale = centred << 7, scale32(call.input(0)) / 128
    mantissa, exponent = short_factor(fine_scale / scale32(call.quant))
    if exponent > 0:
        raise ModelError("its output's scale is over 128 times finer than its input's")
    ramp_mantissa, ramp_exponent = short_factor(fine_scale / np.float32(3 / 2**15))
    ramp = (saturated(fine << max(ramp_exponent - 1, 0)) * ramp_mantissa + 2**14) >> 15
    ramp = saturated(2 * ramp) if ramp_exponent > 0 else shifted(ramp, -ramp_exponent)
    product = ((ramp + 2**15) >> 1) * ((fine * mantissa + 2**14) >> 15)
    return shifted(np.sign(product) * (np.abs(product) >> 15), -exponent)


def _root(call: TfliteCall, centred: Array) -> Array:
    """This kernel truncates."""
    return np.asarray(np.trunc(np.sqrt(centred.astype(FLOAT) * scale32(call.input(0))) / scale32(call.quant)))


# Of float32 arguments, for the kernels that sample them.
REAL_FUNCTIONS: dict[str, Callable[[TfliteCall, Array], Array]] = {
    "ELU": lambda call, x: np.where(x < 0, _libm(np.expm1, x), x),
    "EXP": lambda call, x: _libm(np.exp, x),
    "GELU": _gelu,
    "LOG": lambda call, x: _libm(np.log, np.maximum(x, 0)),
    "LOGISTIC": lambda call, x: 1 / (1 + _libm(np.exp, -x)),
    "RSQRT": lambda call, x: 1 / np.sqrt(x),
    "TANH": lambda call, x: _libm(np.tanh, x),
}
TABLES: dict[str, Table] = {
    **dict.fromkeys(("ELU", "EXP", "GELU", "LOG", "LOGISTIC", "TANH"), _sampled),
    "ABS": _absolute,
    "HARD_SWISH": _hard_swish,
    "LEAKY_RELU": _leaky_relu,
    "RSQRT": _inverse_root,
    "SQRT": _root,
}
