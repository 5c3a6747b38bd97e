"""Turns a data set's values into an input's: layout, normalisation and type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array, Shape, Tensor
from edgesmith.ir.tensor import limits
from edgesmith.options import DataOptions


@dataclass(frozen=True)
class Input:
    """A model's input, and the axis of its channels."""

    port: Tensor
    channels: int | None
    is_batch: bool = False  # its first axis is known to hold separate items

    def axis_order(self, layout: str | None) -> list[int]:
        """The input's axes in the order that data of this layout has them."""
        port, order = self.port, list(range(self.port.rank))
        if layout is None or self.channels is None:
            return order
        order.remove(self.channels)
        # Channels come first within a sample, so after a batch axis. [H, W, C] has none.
        is_batch = self.is_batch or port.rank > 3 or port.shape[0] == 1 or self.channels == 1
        order.insert(len(order) if layout == "nhwc" else int(is_batch and self.channels > 0), self.channels)
        return order

    def shape_in(self, layout: str | None) -> Shape:
        return tuple(self.port.shape[axis] for axis in self.axis_order(layout))

    def from_layout(self, values: Array, layout: str | None) -> Array:
        """Reshapes one run's values from the given layout to the input's own."""
        return values.reshape(self.shape_in(layout)).transpose(np.argsort(self.axis_order(layout)).tolist())

    def per_channel(self, values: Sequence[float], what: str) -> Array:
        """Shaped to broadcast against the input. One without channels has them last."""
        port = self.port
        axis = port.rank - 1 if self.channels is None else self.channels
        channels = port.shape[axis] if port.rank else 1
        if len(values) not in (1, channels):
            # A signal has two long axes, of which the number of values can show the one that is meant.
            long = [at for at, size in enumerate(port.shape) if size > 1]
            fitting = [at for at in long if port.shape[at] == len(values)]
            if port.rank < 3 or len(long) != 2 or len(fitting) != 1:
                raise DataError(
                    f"the {what} has {len(values)} values, but input {port} has {channels} channels."
                )
            (axis,) = fitting
        return np.array(values).reshape([-1 if at == axis else 1 for at in range(port.rank)])


def check_type(found: np.dtype[np.generic], port: Tensor, options: DataOptions) -> None:
    """Bytes and floats are never taken for each other: the scale between them must be stated."""
    wanted = port.dtype
    if found.kind not in "fiub":
        raise DataError(f"input {port} takes numbers, but the data is {found}.")
    if found == wanted or is_normalised(port, options) or found.kind == wanted.kind == "f":
        return
    if found.kind in "iu" and wanted.kind in "iub" and found.itemsize > 1:
        return
    advice = f"Convert it to {wanted}"
    if wanted.kind == "f" or port.quant:
        advice += (
            ", or state how its values become the real numbers that the model was trained on: "
            "(value - mean) * scale, as in --scale 1/255, or --scale 1 to keep them"
        )
    raise DataError(f"input {port} takes {wanted}, but the data is {found}. {advice}.")


def is_normalised(port: Tensor, options: DataOptions) -> bool:
    """Whether --mean and --scale apply. They never do to plain integers, such as token numbers."""
    return options.normalises and (port.dtype.kind == "f" or port.quant is not None)


def convert(values: Array, taker: Input, options: DataOptions) -> Array:
    """`values` has the input's shape."""
    port, axis = taker.port, taker.channels
    if options.bgr and axis is not None and port.shape[axis] in (3, 4):
        values = np.take(values, [2, 1, 0, 3][: port.shape[axis]], axis)
    if is_normalised(port, options):
        values = values - taker.per_channel(options.mean or [0.0], "mean")
        values = values * taker.per_channel(options.scale or [1.0], "scale")
        if port.quant:
            scale, zero_point = port.quant.arrays(port.rank)
            values = np.clip(np.rint(values / scale) + zero_point, *limits(port.dtype))
    with np.errstate(invalid="ignore", over="ignore"):
        converted = np.asarray(values).astype(port.dtype)
    if port.dtype.kind != "f" and not np.array_equal(converted, values):
        low, high = limits(port.dtype)
        raise DataError(
            f"input {port} takes whole numbers from {low} to {high}, "
            f"but the data holds {values[converted != values].flat[0]}."
        )
    return converted
