"""Fourier transforms, as audio front ends use them. Each is a matrix product with a table of sines."""

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor, Window
from edgesmith.ir.builder import axis_of

# The table grows with the square of this.
MAX_POINTS = 2048


def _basis(b: ImportBuilder, node: OnnxCall, x: Tensor, length: int, points: int) -> Tensor:
    """What each value adds to each output: [outputs, parts, length, parts], the real part first."""
    parts, inverse, onesided = x.shape[-1], node.flag("inverse"), node.flag("onesided")
    if parts not in (((2,) if inverse else (1,)) if onesided else (1, 2)):
        raise ModelError(f"the last axis of {x} does not fit it: 1 is for real values, and 2 for complex")
    if inverse and not onesided:
        raise UnsupportedError("only the one-sided inverse is supported, which gives a real signal")
    if not 0 < points <= MAX_POINTS:
        raise UnsupportedError(f"it has {points} points, and the limit is {MAX_POINTS}")
    impulses = np.eye(length)[..., None] * np.array([1, 1j][:parts])
    if inverse:
        return b.constant(np.fft.irfft(impulses, points, axis=0)[:, None], x.dtype)
    spectra = (np.fft.rfft if onesided else np.fft.fft)(impulses, points, axis=0)
    return b.constant(np.stack([spectra.real, spectra.imag], axis=1), x.dtype)


@operator("DFT", limits=f"Up to {MAX_POINTS} points. The inverse is one-sided only")
def transform(b: ImportBuilder, node: OnnxCall) -> Tensor:
    axis = axis_of(node[0], node.fixed_number(2) if node.has_input(2) else node.integer("axis", -2))
    if axis == node[0].rank - 1:
        raise ModelError("its axis is the last, which holds the real and imaginary parts")
    length = node[0].shape[axis]
    whole = 2 * (length - 1) if node.flag("inverse") else length
    points = node.fixed_number(1) if node.has_input(1) else whole
    basis = _basis(b, node, node[0], min(length, points), points)
    signal = b.slice(b.move_axis(node[0], axis, -2), {-2: slice(points)})
    rows = b.reshape(signal, (*signal.shape[:-2], -1))
    y = compose.dense(b, rows, b.reshape(basis, (-1, rows.shape[-1])))
    return b.move_axis(b.reshape(y, (*y.shape[:-1], *basis.shape[:2])), -2, axis)


@operator("STFT", limits=f"Up to {MAX_POINTS} points a frame")
def short_time_transform(b: ImportBuilder, node: OnnxCall) -> Tensor:
    # PyTorch leaves out the last axis of a real signal.
    x = b.reshape(node[0], (*node[0].shape, 1)) if node[0].rank == 2 else node[0]
    taper = node.optional(2)
    points = node.fixed_number(3) if node.has_input(3) else taper.size if taper else x.shape[1]
    if taper and taper.shape != (points,):
        raise ModelError(f"its window {taper} does not fit frames of {points}")
    basis = b.reshape(_basis(b, node, x, points, points), (-1, points, x.shape[-1]))
    filters = b.binary("mul", basis, b.reshape(taper, (points, 1))) if taper else basis
    y = compose.conv(b, x, filters, None, Window.of([points], [node.fixed_number(1)]))
    return b.reshape(y, (*y.shape[:-1], -1, 2))
