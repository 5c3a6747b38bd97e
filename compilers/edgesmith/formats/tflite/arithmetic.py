"""What TFLite's quantised kernels share: fused activations, rescaling and tables."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.tflite.call import TfliteCall, is_quantised, one_scale, scale32
from edgesmith.ir import Array, Builder, DType, Quant, Requant, Rounding, Tensor, ops
from edgesmith.ir.fixedpoint import shift_away
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import FLOAT, INT64, limits

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
# By the schema's ActivationFunctionType.
_FUSED_BOUNDS: dict[int, Bounds] = {0: UNBOUNDED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_TANH = 4


def round_away(x: ArrayLike) -> Array:
    wide = np.asarray(x, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


def fused_bounds(call: TfliteCall) -> Bounds:
    code = call.option("FusedActivationFunction")
    if code not in _FUSED_BOUNDS:
        raise UnsupportedError(f"its fused activation (number {code}) is not supported")
    return _FUSED_BOUNDS[code]


def stored_bounds(bounds: Bounds, quant: Quant, dtype: DType) -> tuple[int, int]:
    steps = round_away(np.array(bounds, FLOAT) / scale32(quant))
    low, high = np.clip(steps + quant.zero_point, *limits(dtype))
    return int(low), int(high)


def activate(call: TfliteCall, y: Tensor) -> Tensor:
    """Apply the fused activation as a node of its own."""
    bounds = fused_bounds(call)
    if bounds != UNBOUNDED and is_quantised(y):
        bounds = stored_bounds(bounds, call.quant, y.dtype)
        if bounds == limits(y.dtype):
            return y
    return y if bounds == UNBOUNDED else call.builder.clamp(y, *bounds)


def recurrent_activation(call: TfliteCall, y: Tensor) -> Tensor:
    """Only recurrent layers can also fuse a tanh."""
    return (
        call.builder.unary("tanh", y)
        if call.option("FusedActivationFunction") == _TANH
        else activate(call, y)
    )


def requant_of(factor: ArrayLike, rounding: Rounding = Rounding.TWICE, *ends: int) -> Requant:
    """For a factor of any size: a tensor that was always zero in calibration can have a scale of 1e-35.

    The 32-bit kernels shift left by its exponent, which x86-64 and AArch64 take modulo 32. `ends` are the zero
    point and the bounds.
    """
    if rounding != Rounding.TWICE:
        return Requant.of(saturating(factor), rounding, *ends)
    fractions, exponents = np.frexp(np.asarray(factor, np.float64).ravel())
    raised = np.maximum(exponents, 0)
    requant = Requant.of(np.ldexp(fractions, exponents - raised), rounding, *ends)
    shifts = np.array(requant.exponents) + raised
    return replace(requant, exponents=tuple(np.where(shifts > 0, shifts % 32, shifts).tolist()))


def saturating(factor: ArrayLike) -> Array:
    """Caps a rescaling factor where it already takes every sum but 0 past the ends of a 16-bit type."""
    return np.where(np.isfinite(factor), np.minimum(factor, 2.0**20), factor)


def output_requant(
    call: TfliteCall, factor: ArrayLike, rounding: Rounding = Rounding.TWICE, bounds: Bounds | None = None
) -> Requant:
    """Rescaling to the operator's output, within these real bounds or else those of its fused activation."""
    low, high = stored_bounds(bounds or fused_bounds(call), call.quant, call.dtype)
    return requant_of(factor, rounding, call.quant.zero_point, low, high)


def like_double(requant: Requant, factors: Array) -> Requant:
    """The dense kernel multiplies by a double. Of the two nearest mantissas, take one that rounds as it does.

    An 8-bit output has few steps, so it is enough to try the least sum that reaches each.
    """
    mantissas, powers = np.array(requant.mantissas), np.array(requant.exponents)
    halves = np.arange(256) + 0.5
    for start in range(0, len(factors), 4096):
        part = slice(start, start + 4096)
        factor, shift = factors[part, None], 31 - powers[part, None]
        sums = np.minimum(np.rint(halves / factor), 2**31 - 1).astype(INT64)
        excess = shift_away(sums * mantissas[part, None], shift) - round_away(sums * factor)
        mantissas[part] -= np.sign(excess.sum(axis=1)).astype(INT64)
    return replace(requant, mantissas=tuple(np.clip(mantissas, 0, 2**31 - 1).tolist()))


def rescale(call: TfliteCall, x: Tensor, requant: Requant) -> Tensor:
    return call.builder.add(ops.Rescale(requant, call.dtype), x, quant=call.quant)


def relabel(builder: Builder, x: Tensor, quant: Quant) -> Tensor:
    """The same stored values under another scale or zero point."""
    return x if x.quant == quant else builder.add(ops.Reshape(x.shape), x, quant=quant)


def shift_type(builder: Builder, x: Tensor, dtype: DType) -> Tensor:
    """The same real values as int8 or as uint8."""
    if x.dtype == dtype:
        return x
    quant = one_scale(x)
    zero_point = quant.zero_point + limits(dtype)[0] - limits(x.dtype)[0]
    op = ops.Rescale(Requant.of(1, Rounding.TWICE, zero_point, *limits(dtype)), dtype)
    return builder.add(op, x, quant=Quant.of(quant.scale, zero_point))


def lookup(builder: Builder, x: Tensor, function: Callable[[Array], Array], dtype: DType) -> Tensor:
    """A function of an 8-bit tensor as a table. It is given every stored value less the zero point."""
    least, greatest = limits(x.dtype)
    if x.dtype.itemsize != 1:
        raise UnsupportedError(f"it cannot take {x}")
    centred = np.arange(least, greatest + 1, dtype=INT64) - one_scale(x).zero_point
    table = np.clip(np.nan_to_num(function(centred)), *limits(dtype)).astype(dtype)
    return builder.add(ops.Lookup(), x, builder.constant(table))


def as_float(call: TfliteCall, weights: Tensor) -> Tensor:
    """The weights of a hybrid operator whose activations stay float."""
    if weights.dtype == FLOAT:
        return weights
    call.builder.note(
        f"{call.kind} multiplies float activations by its 8- or 4-bit weights. LiteRT instead quantises the "
        "activations as it runs, so its results differ a little."
    )
    return dequantised(call.builder, weights)


def dequantised(builder: Builder, x: Tensor) -> Tensor:
    """Weights stay integers until a pass has seen whether their readers can take them packed."""
    if x.is_constant and x.quant and x.rank > 1 and x.size and x.dtype.itemsize == 1:
        return builder.scaled(ScaledIntegers.of(x))
    return builder.add(ops.Dequantize(), x)


def through_float(call: TfliteCall, handler: Callable[[TfliteCall], Tensor]) -> Tensor:
    """Computes in float a quantised operator that LiteRT does not run on these types, and adds a note."""
    builder = call.builder
    if call.dtype.kind not in "iu":
        raise ModelError(f"it cannot give {call.dtype} from {call.input(0)}")
    builder.note(
        f"{call.kind} on {call.input(0).dtype} is computed in float and quantised again. "
        "LiteRT has no kernel for it."
    )
    inputs = [builder.add(ops.Dequantize(), x) if x and is_quantised(x) else x for x in call.inputs]
    y = handler(replace(call, inputs=inputs))
    return builder.add(ops.Quantize(call.dtype, Rounding.AWAY), y, quant=call.quant)
