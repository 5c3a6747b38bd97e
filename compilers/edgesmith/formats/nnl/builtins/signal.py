"""Layers for audio front ends. Samples, bins and bands lie along the last axis."""

import math
from typing import Literal

import numpy as np

from edgesmith.formats import compose
from edgesmith.formats.compose.filter_banks import (
    DctNorm,
    MelScale,
    WindowName,
    dct_matrix,
    mel_filters,
    window_of,
)
from edgesmith.formats.nnl.builtins.elementwise import real
from edgesmith.formats.nnl.builtins.registry import builtin
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.formats.nnl.values import describe
from edgesmith.ir import Tensor, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.ops.fourier import MAX_POINTS

_MAX_MATRIX_ELEMENTS = 2**24


def _last_size(x: Tensor) -> int:
    return x.shape[axis_of(x, -1)]


@builtin()
def fourier(
    layer: NnlLayer,
    x: Tensor,
    points: int,
    bins: int | None = None,
    result: ops.Spectrum = "complex",
    inverse: bool = False,
    window: Tensor | None = None,
    length: int | None = None,
    frames: int = 1,
    hop: int = 1,
    before: int = 0,
    reflect: bool = False,
) -> Tensor:
    """The IR's operator as it is."""
    if length is None:
        length = (
            window.size
            if window
            else min(x.shape[axis_of(x, 1)], points // 2 + 1 if result == "real" else points)
        )
    op = ops.Fourier(
        points,
        points if bins is None else bins,
        ops.Framing(length, frames, hop, before, reflect),
        result,
        inverse,
    )
    return layer.add(op, x, *filter(None, [window]))


@builtin()
def spectrogram(
    layer: NnlLayer,
    x: Tensor,
    points: int,
    hop: int,
    length: int | None = None,
    window: WindowName | Tensor = "hann",
    periodic: bool = True,
    centre: bool | Literal["reflect", "zeros"] = False,
    power: float | None = 2.0,
) -> Tensor:
    """Without `centre`, a frame is `length` samples, as in TensorFlow. With it, the frames are torch.stft's."""
    b, samples = layer.builder, _last_size(x)
    length = length if length is not None else window.size if isinstance(window, Tensor) else points
    if not (0 < length <= points <= MAX_POINTS and hop > 0):
        advice = f"Give a positive hop, and 0 < length <= points <= {MAX_POINTS}."
        raise Fault(f"{points} points cannot take frames of {length} every {hop} samples", advice)
    if x.quant:
        raise Fault(f"it takes floats or plain integers, not {describe(x)}", "Convert it with dequantize(x).")
    taper = (
        real(layer, window)
        if isinstance(window, Tensor)
        else b.constant(window_of(window, length, periodic), x.dtype if x.is_float else None)
    )
    # A centred window's place in its frame turns only the phases, so sizes need no zeros before it.
    lead = (points - length) // 2 if centre else 0
    if lead and power is None:
        taper, length, lead = compose.pad(b, taper, [lead], [0]), length + lead, 0
    pad = points // 2 if centre else 0
    count = (samples + 2 * pad - (points if centre else length)) // hop + 1
    framing = ops.Framing(length, count, hop, pad - lead, centre in (True, "reflect"))
    if not framing.fits(samples):
        raise Fault(f"{samples} samples are too few for frames of {length}", "Give a longer signal.")
    result: ops.Spectrum = "complex" if power is None else "power" if power == 2 else "magnitude"
    op = ops.Fourier(points, points // 2 + 1, framing, result)
    y = b.add(op, b.reshape(x, (math.prod(x.shape[:-1]), samples, 1)), taper)
    y = y if power in (None, 1, 2) else b.binary("pow", y, power or 0.0)
    return b.reshape(y, (*x.shape[:-1], count, op.bins, *[2] * (power is None)))


def _require_rows(rows: int, most: int, columns: int) -> None:
    if not 0 < rows <= min(most, _MAX_MATRIX_ELEMENTS // max(columns, 1)):
        raise Fault(f"it cannot make {rows} values of {columns}", "Ask for fewer, and at least one.")


@builtin()
def mel(
    layer: NnlLayer,
    x: Tensor,
    bands: int,
    rate: float,
    low: float = 0.0,
    high: float | None = None,
    scale: MelScale = "htk",
    normalise: bool = False,
    points: int | None = None,
) -> Tensor:
    b, bins, high = layer.builder, _last_size(x), rate / 2 if high is None else high
    points = 2 * (bins - 1) if points is None else points
    _require_rows(bands, _MAX_MATRIX_ELEMENTS, bins)
    if not (0 <= low < high <= rate / 2 < math.inf and points > 0):
        advice = "Give 0 <= low < high <= rate / 2, in hertz, and a spectrum of two bins or more."
        raise Fault(f"there are no bands from {low:g} to {high:g} Hz at a rate of {rate:g}", advice)
    layer.network.sample_rates.add(rate)
    filters = mel_filters(np.arange(bins) * rate / points, bands, low, high, scale, normalise)
    if empty := int(np.sum(~filters.any(axis=1))):
        layer.network.note(f'{empty} bands of "{layer.name}" lie between bins, and are always zero.')
    return compose.dense(b, real(layer, x), b.constant(filters, x.dtype, name=f"{layer.name}.weight"))


@builtin()
def decibels(layer: NnlLayer, x: Tensor, floor: float = 1e-10, range: float | None = None) -> Tensor:
    """10 log10 of a power. Values more than `range` below the peak of their sample's are raised to that."""
    b = layer.builder
    y = b.binary("mul", b.unary("log", b.clamp(real(layer, x), floor)), 10 / math.log(10))
    if range is None:
        return y
    peak = b.reduce("max", y, np.arange(max(y.rank - 2, 0), y.rank).tolist())
    return b.binary("max", y, b.binary("sub", peak, range))


@builtin()
def dct(layer: NnlLayer, x: Tensor, count: int | None = None, norm: DctNorm = "ortho") -> Tensor:
    b, size = layer.builder, _last_size(x)
    count = size if count is None else count
    _require_rows(count, size, size)
    matrix = b.constant(dct_matrix(count, size, norm), real(layer, x).dtype, name=f"{layer.name}.weight")
    return compose.dense(b, x, matrix)
