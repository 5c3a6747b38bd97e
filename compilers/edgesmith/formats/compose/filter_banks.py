"""The windows and matrices of audio front ends, by the conventions of torchaudio, librosa, SciPy and TensorFlow."""

from typing import Literal

import numpy as np

from edgesmith.ir import Array

WindowName = Literal["hann", "hamming", "blackman", "rectangular"]
MelScale = Literal["htk", "slaney", "tensorflow"]
DctNorm = Literal["ortho", "none", "tensorflow"]

_COSINE_TERMS = {
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
    "rectangular": (1,),
}
# Slaney's scale is linear up to 1 kHz, which is 15 mels. From there, 27 mels multiply the frequency by 6.4.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27


def window_of(name: WindowName, length: int, periodic: bool) -> Array:
    angles = 2 * np.pi * np.arange(length) / max(length - (not periodic), 1)
    terms = _COSINE_TERMS[name if length > 1 else "rectangular"]
    return np.asarray(np.sum([factor * np.cos(k * angles) for k, factor in enumerate(terms)], axis=0))


def _mels(hertz: Array, scale: MelScale) -> Array:
    """HTK's are without their factor, which cancels."""
    if scale != "slaney":
        return np.asarray(np.log1p(hertz / 700))
    above = _KNEE_MELS + np.log(np.maximum(hertz / _KNEE_HERTZ, 1)) / _LOG_STEP
    return np.asarray(np.where(hertz < _KNEE_HERTZ, hertz * _KNEE_MELS / _KNEE_HERTZ, above))


def _hertz(mels: Array, scale: MelScale) -> Array:
    if scale != "slaney":
        return np.asarray(700 * np.expm1(mels))
    above = _KNEE_HERTZ * np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    return np.asarray(np.where(mels < _KNEE_MELS, mels * _KNEE_HERTZ / _KNEE_MELS, above))


def mel_filters(bins: Array, bands: int, low: float, high: float, scale: MelScale, normalise: bool) -> Array:
    """[bands, bins] triangles, at these frequencies. Their sides are straight in hertz; TensorFlow's in mels."""
    first, last = _mels(np.array([low, high]), scale)
    mels = np.linspace(first, last, bands + 2)[:, None]
    hertz = _hertz(mels, scale)
    places, edges = (_mels(bins, scale), mels) if scale == "tensorflow" else (bins, hertz)
    rising, falling = (
        (places - edges[:-2]) / (edges[1:-1] - edges[:-2]),
        (edges[2:] - places) / (edges[2:] - edges[1:-1]),
    )
    triangles = np.maximum(np.minimum(rising, falling), 0)
    return np.asarray(triangles * 2 / (hertz[2:] - hertz[:-2]) if normalise else triangles)


def dct_matrix(count: int, size: int, norm: DctNorm) -> Array:
    """The first rows of the DCT-II. TensorFlow's MFCCs scale row 0 like the others."""
    matrix = 2 * np.cos(np.pi * np.outer(np.arange(count), np.arange(size) + 0.5) / size)
    if norm == "ortho":
        matrix[0] /= np.sqrt(2)
    return np.asarray(matrix if norm == "none" else matrix / np.sqrt(2 * size))
