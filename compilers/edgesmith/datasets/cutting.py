"""Makes samples of logs, audio and text, which only a model gives a length."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from edgesmith.datasets.class_order import are_words
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.dataset import Dataset
from edgesmith.datasets.feed import Feed
from edgesmith.datasets.labels import resembled
from edgesmith.datasets.ranged import lone_length
from edgesmith.datasets.rates import model_rate
from edgesmith.datasets.recordings import Recordings, Windows
from edgesmith.datasets.signals import Signal, audio_signal, log_signals, window_feeds
from edgesmith.datasets.tokens import read_tokenizer, token_feeds
from edgesmith.ir import Array, Tensor
from edgesmith.ir.tensor import limits
from edgesmith.options import DataOptions

_NAMED_STRAYS = 3


def cut(
    dataset: Dataset, ports: Sequence[Tensor], options: DataOptions, model: Conventions
) -> tuple[Dataset, list[Feed]]:
    """The data set with a label for each sample, and its feeds. Other kinds of data get no feeds here."""
    if dataset.logs is not None:
        signals = log_signals(ports, dataset.logs.channels, options, model)
        dataset, feeds = _in_windows(dataset, dataset.logs.recordings, signals, options)
        return dataset if options.classes else _without_strays(
            dataset, model.class_count(signals[0].batch)
        ), feeds
    if dataset.audio is not None:
        signal = audio_signal(ports, model)
        rate = model_rate(options.sample_rate, model.sample_rate, dataset.audio.clips, signal.length)
        notes = dataset.notes
        if not (options.sample_rate or model.sample_rate):
            notes += (f"The model states no sample rate. The recordings suggest {rate:,} Hz, which is used.",)
        recordings = _as_input(dataset.audio.recordings(rate, signal.channels), signal.port, options)
        own = lone_length(signal.port, model.ranges.get(signal.port.name, {}), signal.length)
        dataset = replace(dataset, sample_rate=rate, notes=notes)
        return _in_windows(dataset, recordings, [signal], options, own if signal.batch == 1 else None)
    if dataset.texts is not None:
        path = options.tokenizer or (None if model.tokenizer else dataset.tokenizer)
        tokenizer = read_tokenizer(path) if path else model.tokenizer
        return dataset, token_feeds(len(dataset.texts), dataset.texts.read, tokenizer, ports, model.ranges)
    return dataset, []


def _in_windows(
    dataset: Dataset,
    recordings: Recordings,
    signals: Sequence[Signal],
    options: DataOptions,
    own_length: tuple[int, int] | None = None,
) -> tuple[Dataset, list[Feed]]:
    axis, shortest = own_length or (None, None)
    windows = Windows(recordings, signals[0].length, options, shortest)
    cut = replace(
        dataset,
        labels=None if dataset.labels is None else np.repeat(dataset.labels, windows.counts),
        folders=dataset.folders and dataset.folders.repeated(windows.counts.tolist()),
        notes=(*dataset.notes, *windows.notes),
    )
    return cut, window_feeds(windows, signals, axis)


def _without_strays(dataset: Dataset, classes: int | None) -> Dataset:
    """Labels that never last for a window are no classes, if the others are just as many as the model's."""
    if dataset.labels is None or dataset.folders or not are_words(dataset.classes):
        return dataset
    used, labels = np.unique(dataset.labels, return_inverse=True)
    kept = tuple(dataset.classes[at] for at in used)
    if len(kept) != classes:
        return dataset
    notes = tuple(
        f'The label "{name}" never lasts for a window, so it is no class.'
        + (f' It may be a misspelling of "{meant}".' if (meant := resembled(name, kept)) else "")
        for name in islice((name for name in dataset.classes if name not in kept), _NAMED_STRAYS)
    )
    return replace(dataset, labels=labels, classes=kept, notes=(*dataset.notes, *notes))


def _as_input(recordings: Recordings, port: Tensor, options: DataOptions) -> Recordings:
    """A quantised input takes the real values from -1 to 1, and any other integer input PCM of its own width."""
    if port.dtype.kind not in "iu" or (port.quant and options.normalises):
        return recordings
    low, high = limits(port.dtype)
    half = (high - low + 1) // 2
    scale, zero_point = (
        (port.quant.scales[0], port.quant.zero_points[0]) if port.quant else (1 / half, low + half)
    )

    def read(segment: int, start: int, steps: int) -> Array:
        values = recordings.read(segment, start, steps).astype(np.float64)
        return np.asarray(np.clip(np.rint(values / scale) + zero_point, low, high))

    return replace(recordings, read=read, silence=zero_point)
