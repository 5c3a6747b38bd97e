"""Fourier transforms, as audio front ends use them."""

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.registry import operator
from edgesmith.formats.onnx.types import dtype_of, held_type
from edgesmith.ir import Tensor, Window, ops
from edgesmith.ir.builder import axis_of
from edgesmith.ir.extents.windows import window_count

_MAX_MEL_WEIGHTS = 2**24


def _require_parts(x: Tensor, onesided: bool, inverse: bool = False) -> None:
    if x.shape[-1] not in (((2,) if inverse else (1,)) if onesided else (1, 2)):
        raise ModelError(f"the last axis of {x} does not fit it: 1 is for real values, and 2 for complex")


@operator("DFT")
def transform(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, inverse, onesided = node[0], node.flag("inverse"), node.flag("onesided")
    axis = axis_of(x, node.fixed_number(2) if node.has_input(2) else node.integer("axis", -2))
    if axis == x.rank - 1:
        raise ModelError("its axis is the last, which holds the real and imaginary parts")
    _require_parts(x, onesided, inverse)
    real, length = inverse and onesided, x.shape[axis]
    points = node.fixed_number(1) if node.has_input(1) else 2 * (length - 1) if real else length
    bins = points // 2 + 1 if onesided and not inverse else points
    return compose.fourier(b, x, axis, points, bins, inverse=inverse, real=real)


@operator("STFT")
def short_time_transform(b: ImportBuilder, node: OnnxCall) -> Tensor:
    # PyTorch leaves out the last axis of a real signal.
    x = b.reshape(node[0], (*node[0].shape, 1)) if node[0].rank == 2 else node[0]
    taper, hop, onesided = node.optional(2), node.fixed_number(1), node.flag("onesided")
    _require_parts(x, onesided)
    points = node.fixed_number(3) if node.has_input(3) else taper.size if taper else x.shape[1]
    (count,) = Window.of([points], [hop]).output(x.shape)
    op = ops.Fourier(points, points // 2 + 1 if onesided else points, ops.Framing(points, count, hop))
    b.require_fixed(x, *([2] if taper or node.has_input(3) else [1, 2]))
    batch, samples, _ = b.shape(x)
    y = b.add(op, b.without_extents(b.masked(x, 0)), *filter(None, [taper]))
    y = b.with_shape(y, (batch, window_count(b, samples - points, hop), *y.shape[2:]))
    return b.reshape(y, (*y.shape[:-1], -1, 2))


@operator("MelWeightMatrix", limits="Its inputs must be known when compiling")
def mel_weights(b: ImportBuilder, node: OnnxCall) -> Typed:
    """Triangles on HTK's scale. ONNX rounds their corners down to bins, and its steps stop short of the upper edge."""
    bands, points, rate = (int(node.fixed_number(at)) for at in range(3))
    low, high = (float(node.fixed(at).item()) for at in (3, 4))
    bins = points // 2 + 1
    if not (min(bands, points, rate) > 0 and 0 <= low <= high and (points + 1) * high / rate < bins):
        raise ModelError(
            f"{points} points at a rate of {rate} have no {bands} bands from {low:g} to {high:g} Hz"
        )
    if bands * bins > _MAX_MEL_WEIGHTS:
        raise UnsupportedError(f"it has {bands * bins:,} weights, and the limit is {_MAX_MEL_WEIGHTS:,}")
    mels = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False)
    corners = np.floor((points + 1) * 700 * np.expm1(mels) / rate)
    left, peak, right, at = corners[:-2], corners[1:-1], corners[2:], np.arange(bins)[:, None]
    sides = np.where(
        at < peak, (at - left) / np.maximum(peak - left, 1), (right - at) / np.maximum(right - peak, 1)
    )
    weights, dtype = (
        np.where(at == peak, 1, np.maximum(sides, 0)),
        dtype_of(node.integer("output_datatype", 1)),
    )
    return Typed(b.constant(weights.astype(dtype), held_type(dtype)), dtype)
