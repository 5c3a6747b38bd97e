"""16-bit functions, which LiteRT computes by interpolating in a short table."""

from collections.abc import Callable

import numpy as np

from edgesmith.formats.tflite.arithmetic import requant_of, round_away
from edgesmith.formats.tflite.call import TfliteCall, one_scale, scale32
from edgesmith.formats.tflite.int64 import Int64
from edgesmith.formats.tflite.tables import REAL_FUNCTIONS
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT16, INT32, limits

_LEAST, _GREATEST = limits(INT16)
_SEGMENTS = 512


def _table(function: Callable[[Array], Array], span: Array, per_unit: float = 2**15) -> Array:
    """Values at the ends of 512 segments, each moved by half of the error in its segment's middle.

    They are computed in the precision of `span`, which holds the first and the last argument.
    """
    step = (span[1] - span[0]) / _SEGMENTS
    starts = span[0] + np.arange(_SEGMENTS + 1, dtype=span.dtype) * step
    ends, middles = function(starts) * per_unit, round_away(function(starts[:-1] + step / 2) * per_unit)
    samples = round_away(ends[:-1])
    errors = round_away((ends[1:] + samples.astype(span.dtype)) / 2) - middles
    last = round_away(function(span[1:]) * per_unit)
    entries = np.append(samples - round_away(np.nan_to_num(errors) / 2), last)
    return np.asarray(np.clip(np.nan_to_num(entries), _LEAST, _GREATEST), INT16)


def _between(entries: Array, place: Int64, bits: int) -> Int64:
    """The table at `place`, which like the result has `bits` fractional bits."""
    builder = place.builder
    values, index = builder.constant(entries), place >> bits
    left, right = (
        Int64.of(builder, builder.add(ops.Gather(0), values, builder.cast(at.tensor, INT32)))
        for at in (index, index + 1)
    )
    return (left << bits) + (right - left) * (place - (index << bits))


def _look_up(entries: Array, x: Int64) -> Int64:
    return (_between(entries, x.at_least(_LEAST).at_most(_GREATEST) - _LEAST, 7) + 64) >> 7


def sampled(call: TfliteCall) -> Tensor:
    """EXP, GELU, LOG and RSQRT."""
    x, ends = call.input(0), np.array([_LEAST, _GREATEST], FLOAT)
    least, greatest = ends * scale32(call.quant)

    def function(real: Array) -> Array:
        values = REAL_FUNCTIONS[call.kind](call, real)
        outside = {"LOG": least, "RSQRT": greatest}.get(call.kind)
        return values if outside is None else np.where(real > 0, values, outside)

    if call.kind == "GELU":
        call.builder.note(
            "GELU on int16 is computed in float to fill a table, as in LiteRT. An entry can differ by one "
            "step, since LiteRT's depends on the last bit of its C library's tanh and erfc."
        )
    entries = _table(function, ends * scale32(x), float(2**16 / (greatest - least)))
    return _look_up(entries, Int64.of(call.builder, x)).narrow(INT16, _LEAST, _GREATEST)


def softmax(call: TfliteCall) -> Tensor:
    builder, x = call.builder, call.input(0)
    powers_table = _table(np.exp, np.array([-10.0, 0.0]))
    inverse_table = _table(lambda rest: 1 / (1 + rest), np.array([0.0, 1.0]))
    # Distances below the greatest element are scaled so that the table's 65,535 steps span -10 to 0.
    requant = requant_of(one_scale(x).scale * call.option("Beta") / (10 / 65535))
    distance = builder.binary(
        "sub", builder.cast(x, INT32), builder.cast(builder.reduce("max", x, [-1]), INT32)
    )
    powers = _look_up(
        powers_table, Int64.of(builder, builder.add(ops.Rescale(requant, INT32), distance)) + _GREATEST
    )
    total = powers.sum()
    length = total.full(31) - total.count_above(1 << np.arange(31))
    # The total as 1 + rest, with 16 fractional bits.
    normalised = ((total << (total.full(31) - length)) + (1 << 13)) >> 14
    inverse = _look_up(inverse_table, normalised - (2**16 + 2**15))
    shift = (length - 1).at_least(1)
    return ((powers * inverse + (total.full(1) << (shift - 1))) >> shift).narrow(INT16, 0, _GREATEST)


def sigmoid_or_tanh(call: TfliteCall) -> Tensor:
    """LOGISTIC and TANH share a table of the sigmoid, in steps of 1/24."""
    x, is_tanh = call.input(0), call.kind == "TANH"
    # The input is brought to a scale of 1 / (3 * 4096).
    factor, shift = one_scale(x).scale * 3 * 4096, 0
    exponent = float(np.log2(scale32(x)))
    if abs(exponent - round(exponent)) < 1e-3 and round(exponent) in (-12, -12 + is_tanh):
        factor = 3 * 2 ** (12 + round(exponent))
    else:
        while factor <= _GREATEST / 2 and shift <= 30:
            factor, shift = 2 * factor, shift + 1
    scaled = (Int64.of(call.builder, x) * min(int(factor), 2**31) + (1 << shift >> 1)) >> shift
    negative = scaled < 0
    sign, bits = scaled.full(1) - negative * 2, 8 if is_tanh else 9
    size, end = scaled * sign, 255 << bits
    beyond = scaled.full(end - 1) < size
    inside = _between(_sigmoid_table(), size.at_most(end - 1), bits)
    upper = inside + beyond * (scaled.full(0xFFFF << 8 if is_tanh else 0x7FFF << 10) - inside)
    if is_tanh:
        y = ((upper - 2**23) * sign + 2**7 - negative) >> 8
    else:
        y = (upper * sign + negative * (2**25 - 1) + 2**9) >> 10
    return y.narrow(INT16, _LEAST, _GREATEST)


def _sigmoid_table() -> Array:
    """Each entry is moved by half of the error that interpolation makes in the middle of its segment."""
    start, middle, end = (2**16 / (1 + np.exp(-(np.arange(256) + part) / 24)) for part in (0, 0.5, 1))
    entries = round_away(start + (middle - (start + end) / 2) / 2)
    return np.asarray([*entries[:-1], 2**16 - 1], np.uint16)
