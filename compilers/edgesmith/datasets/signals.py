"""Where a model's inputs have time and channels, and windows of recordings in that form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgesmith.datasets.audio import MOST_CHANNELS
from edgesmith.datasets.channels import channel_axis
from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.feed import Feed
from edgesmith.datasets.rates import FEATURES_ADVICE
from edgesmith.datasets.recordings import Windows
from edgesmith.datasets.values import Input, convert
from edgesmith.errors import DataError
from edgesmith.ir import Array, Tensor
from edgesmith.options import DataOptions

# Ten milliseconds of speech. An input with a shorter time axis holds features.
_LEAST_WAVEFORM = 160


@dataclass(frozen=True)
class Signal:
    """An input, as `batch` windows."""

    port: Tensor
    batch: int
    length: int
    channels: int
    is_channels_first: bool = False


@dataclass(frozen=True, kw_only=True)
class _WindowFeed(Feed):
    signal: Signal

    def run(self, number: int, options: DataOptions) -> Array:
        signal = self.signal
        # A flat input has no axis of channels, so the mean and scale are applied before the model's layout.
        items = self.items(number)
        values = convert(items, Input(replace(signal.port, shape=items.shape), 2), options)
        return (values.transpose(0, 2, 1) if signal.is_channels_first else values).reshape(
            self.sized(items).shape
        )


def window_feeds(windows: Windows, signals: Sequence[Signal], ranged_axis: int | None = None) -> list[Feed]:
    """The inputs take the channels in turn."""

    def feed(signal: Signal, first: int) -> Feed:
        def item(index: int) -> Array:
            return windows.read(index)[:, first : first + signal.channels]

        return _WindowFeed(
            Input(signal.port, None), len(windows), item, signal.batch, ranged_axis=ranged_axis, signal=signal
        )

    return [feed(each, sum(x.channels for x in signals[:at])) for at, each in enumerate(signals)]


def takes_rows_as_steps(ports: Sequence[Tensor], columns: int, model: Conventions, is_chosen: bool) -> bool:
    """Whether a table is a log: a row of this many columns is less than a sample.

    Unless the user has chosen the columns, they must be just the channels of the model's signals.
    """
    if is_chosen:
        return columns < sum(port.size // _batch(port, model) for port in ports)
    signals = [_own_signal(port, model) for port in ports]
    is_plain = all(port.rank > 2 for port in ports) and all(x and x.channels > 1 for x in signals)
    return is_plain and columns == sum(signal.channels for signal in signals if signal)


def log_signals(
    ports: Sequence[Tensor], columns: Sequence[str], options: DataOptions, model: Conventions
) -> list[Signal]:
    count = len(columns)
    if not options.columns and [name[-1:].lower() for name in columns] == ["z", "y", "x"]:
        raise DataError(
            f"its columns run backwards. Give the model's order: --columns {','.join(reversed(columns))} or "
            f"--columns {','.join(columns)}."
        )
    if len(ports) == 1:
        if signal := _lone_signal(ports[0], count, options, model):
            return [signal]
    else:
        signals = [signal for port in ports if (signal := _own_signal(port, model))]
        if (
            len(signals) == len(ports)
            and len({(signal.batch, signal.length) for signal in signals}) == 1
            and sum(signal.channels for signal in signals) == count
        ):
            return signals
    own = _own_signal(ports[0], model) if len(ports) == 1 else None
    wanted = f", which is {own.length:,} steps of {own.channels} channels" if own and own.channels > 1 else ""
    raise DataError(
        f"its {count} columns ({', '.join(columns[:12])}) cannot be the channels of "
        f"{', '.join(map(str, ports))}{wanted}. Choose a column for each channel with --columns."
    )


def audio_signal(ports: Sequence[Tensor], model: Conventions) -> Signal:
    signal = _own_signal(ports[0], model) if len(ports) == 1 else None
    if signal and signal.channels > signal.length:  # a convolution may take the samples for its channels
        signal = Signal(
            signal.port, signal.batch, signal.channels, signal.length, not signal.is_channels_first
        )
    if signal is None or signal.channels > MOST_CHANNELS or signal.length < _LEAST_WAVEFORM:
        raise DataError(
            "it holds audio, which needs a model whose one input is a waveform, such as [1, 16000]. This one "
            f"takes {', '.join(map(str, ports))}. {FEATURES_ADVICE}"
        )
    return signal


def _lone_signal(port: Tensor, channels: int, options: DataOptions, model: Conventions) -> Signal | None:
    batch, long = _batch(port, model), _long_axes(port, model)
    length, rest = divmod(port.size // batch, channels)
    if rest or not length or len(long) > 2:
        return None
    if len(long) == 2:
        own = _own_signal(port, model)
        layer = model.first_layers.get(port.name)
        if own and (own.channels == channels or (layer and layer.is_convolution and layer.axis is not None)):
            return own if own.channels == channels else None
        if channels not in (sizes := [port.shape[axis] for axis in long]):
            return None
        if length != channels:
            return Signal(port, batch, length, channels, sizes[0] == channels)
    if min(length, channels) > 1 and options.layout is None:
        raise DataError(
            f"input {port} does not show how it orders {length:,} steps of {channels} channels. Add "
            "--layout nhwc for x,y,z,x,y,z or --layout nchw for x,x,y,y,z,z."
        )
    return Signal(port, batch, length, channels, options.layout == "nchw")


def _own_signal(port: Tensor, model: Conventions) -> Signal | None:
    """The signal that the input shows by itself. A flat one has a single channel."""
    batch, long = _batch(port, model), _long_axes(port, model)
    if len(long) < 2:
        return Signal(port, batch, port.size // batch, 1)
    if len(long) > 2:
        return None
    axis = channel_axis(port.shape, model.first_layers.get(port.name))
    if axis not in long:
        if port.shape[long[0]] == port.shape[long[1]]:
            return None
        axis = min(long, key=port.shape.__getitem__)
    length = math.prod(port.shape[at] for at in long if at != axis)
    return Signal(port, batch, length, port.shape[axis], axis == long[0])


def _long_axes(port: Tensor, model: Conventions) -> list[int]:
    return [at for at, size in enumerate(port.shape) if size > 1 and (at or _batch(port, model) == 1)]


def _batch(port: Tensor, model: Conventions) -> int:
    """The first axis is a batch if the output has it too."""
    if port.rank < 2 or port.name in model.sequences:
        return 1
    is_batch = tuple(model.output.shape[:1]) == port.shape[:1] if model.output else port.shape[1] > 1
    return max(port.shape[0], 1) if is_batch else 1
