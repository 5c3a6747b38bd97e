"""Whisper's front end: from samples to a log-mel spectrogram."""

import math
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from edgesmith.formats.compose.filter_banks import mel_filters, window_of
from edgesmith.formats.compose.products import dense
from edgesmith.ir import Builder, Tensor, ops

_HIGHEST_HERTZ = 8000
_LEAST_POWER = 1e-10
_DECADES = 8  # the range that is kept, below the window's peak


class LogMel(BaseModel):
    """The settings of transformers' WhisperFeatureExtractor, with its defaults."""

    feature_size: Annotated[int, Field(gt=0, le=1024)] = 80
    sampling_rate: Annotated[int, Field(gt=0, le=384_000)] = 16_000
    hop_length: Annotated[int, Field(gt=0)] = 160
    chunk_length: Annotated[int, Field(gt=0, le=600)] = 30  # seconds
    n_fft: Annotated[int, Field(gt=1, le=2**14)] = 400

    @property
    def samples(self) -> int:
        return self.chunk_length * self.sampling_rate

    @property
    def frames(self) -> int:
        return self.samples // self.hop_length


def log_mel(b: Builder, samples: Tensor, settings: LogMel) -> Tensor:
    """[batch, sample] to [batch, band, frame]."""
    points, bins = settings.n_fft, settings.n_fft // 2 + 1
    framing = ops.Framing(points, settings.frames, settings.hop_length, points // 2, reflect=True)
    window = b.constant(window_of("hann", points, periodic=True), name="window")
    signal = b.reshape(samples, (*samples.shape, 1))
    power = b.add(ops.Fourier(points, bins, framing, "power"), signal, window)
    hertz = np.linspace(0, settings.sampling_rate // 2, bins)
    filters = mel_filters(hertz, settings.feature_size, 0, _HIGHEST_HERTZ, "slaney", normalise=True)
    bands = dense(b, b.reshape(power, (-1, settings.frames, bins)), b.constant(filters, name="mel_filters"))
    decades = b.binary("mul", b.unary("log", b.clamp(bands, _LEAST_POWER)), 1 / math.log(10))
    floor = b.binary("sub", b.reduce("max", decades, [1, 2]), _DECADES)
    return b.transpose(b.binary("add", b.binary("mul", b.binary("max", decades, floor), 0.25), 1), (0, 2, 1))
