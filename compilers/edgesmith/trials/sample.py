"""Draws a sample as the model is given it: after cropping, resampling and quantisation."""

import numpy as np

from edgesmith.bundle.ports import as_tensor
from edgesmith.datasets.channels import image_channels
from edgesmith.datasets.signals import audio_signal
from edgesmith.datasets.tokens import takes_tokens
from edgesmith.datasets.values import Input, is_normalised
from edgesmith.ir import Array
from edgesmith.metrics.batch import Arrays, Subject, real
from edgesmith.options import DataOptions
from edgesmith.report.models import PortInfo
from edgesmith.report.trial import Drawing
from edgesmith.trials import drawings
from edgesmith.trials.kinds import picture_size

TITLE = "What the model is given"
_BYTES = (0, 255)


def first_item(subject: Subject, port: PortInfo, array: Array) -> Array:
    """Of one run's array, in the port's shape without the batch. A larger batch has the sample in every row."""
    shape, batch = port.source.shape, subject.samples.batch
    if shape[:1] == [batch]:
        return array.reshape(shape)[0, ...]
    return array.reshape(shape) if batch == 1 or array.size % batch else array.reshape(batch, -1)[0]


def sample_drawings(subject: Subject, inputs: Arrays, options: DataOptions) -> list[Drawing]:
    port, model = subject.inputs[0], subject.samples.conventions
    ports = [as_tensor(each.source) for each in subject.inputs]
    if takes_tokens(ports) or port.labels:
        return []
    given = inputs[port.source.name].reshape(port.source.shape)
    if picture_size(port.source, model):
        axis = image_channels(ports[0].shape, model.first_layers.get(port.source.name))
        return [_picture(port, Input(ports[0], axis), given, options)]
    values = first_item(subject, port, real(port, given)).squeeze()
    if not (rate := subject.samples.sample_rate):
        return [drawings.plot(TITLE, values, drawings.range_of(values))] if values.size else []
    if values.ndim > 1:
        values = values.mean(axis=0 if audio_signal(ports, model).is_channels_first else 1)
    waveform = drawings.plot(TITLE, values, drawings.range_of(values))
    return [waveform, drawings.spectrogram("Its spectrogram", values - values.mean(), rate)]


def _picture(port: PortInfo, taker: Input, given: Array, options: DataOptions) -> Drawing:
    """Undoes the mean and the scale. Values that are then no bytes are stretched from black to white."""
    assert taker.channels is not None
    values = given.astype(np.float64)
    if is_normalised(taker.port, options):
        with np.errstate(all="ignore"):
            values = real(port, given) / taker.per_channel(options.scale or [1.0], "scale")
        values = values + taker.per_channel(options.mean or [0.0], "mean")
    pixels = np.moveaxis(values, taker.channels, -1)
    pixels = pixels.reshape(-1, *pixels.shape[-3:])[0]
    low, high = drawings.range_of(pixels)
    are_bytes = low > -1 and 2 < high < _BYTES[1] + 1
    shown = pixels[..., 2::-1] if options.bgr else pixels
    return drawings.picture(TITLE, shown, _BYTES if are_bytes else (low, high))
