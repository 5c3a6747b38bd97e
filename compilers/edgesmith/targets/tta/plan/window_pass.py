"""A pass slides one window over feature maps. Every layer is lowered to passes, which the routines run."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.ir import Array, Requant, Rounding, Tensor

Routine = Literal["mac", "sum", "max", "add", "subtract", "multiply", "lookup", "softmax"]
ACCUMULATING: tuple[Routine, ...] = ("mac", "sum", "max")
PAIRED: tuple[Routine, ...] = ("add", "subtract", "multiply")

_ROUNDINGS = (Rounding.TWICE, Rounding.AWAY, Rounding.EVEN)


@dataclass(frozen=True)
class View:
    """Part of a tensor as rows of pixels of consecutive channels. Offset and pitches count elements.

    A pitch of 0 repeats the same elements.
    """

    tensor: Tensor
    height: int
    width: int
    channels: int
    row_pitch: int
    pixel_pitch: int
    offset: int = 0

    @classmethod
    def dense(cls, tensor: Tensor, height: int, width: int, channels: int, offset: int = 0) -> Self:
        return cls(tensor, height, width, channels, width * channels, channels, offset)

    @property
    def itemsize(self) -> int:
        return self.tensor.dtype.itemsize

    @property
    def stored(self) -> tuple[int, int]:
        """Its rows and its pixels in a row, without the repeats."""
        return self.height if self.row_pitch else 1, self.width if self.pixel_pitch else 1

    @property
    def nbytes(self) -> int:
        rows, pixels = self.stored
        return rows * pixels * self.channels * self.itemsize

    def cut(self, rows: range, columns: range, channels: range) -> "View":
        offset = self.offset + rows.start * self.row_pitch + columns.start * self.pixel_pitch + channels.start
        return View(
            self.tensor, len(rows), len(columns), len(channels), self.row_pitch, self.pixel_pitch, offset
        )


@dataclass(frozen=True)
class Axis:
    """Output position n reads `size` input positions from `origin + n * stride` on, `dilation` apart."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    origin: int = 0

    def extent(self, places: int) -> int:
        return (places - 1) * self.stride + (self.size - 1) * self.dilation + 1

    def reads(self, places: range, length: int) -> tuple[range, int]:
        """The input range that is read, with halo but not padding, and the first window's offset in it."""
        start = self.origin + places.start * self.stride
        low = min(max(start, 0), length)
        return range(low, max(low, min(start + self.extent(len(places)), length))), start - low


def entries(requant: Requant, bias: ArrayLike = 0, shift: int = 0) -> Array:
    """The requantiser's words for requant((x + bias) << shift): [channels or 1, (bias, multiplier, shifts)]."""
    exponents = np.array(requant.exponents, np.int64)
    if requant.rounding == Rounding.TWICE:
        left, right = np.maximum(exponents, 0), np.maximum(-exponents, 0)
    else:
        left, right = np.zeros_like(exponents), 31 - exponents
    shifts = (left + shift) | right << 8 | _ROUNDINGS.index(requant.rounding) << 16
    columns = np.broadcast_arrays(np.asarray(bias, np.int64).ravel(), np.array(requant.mantissas), shifts)
    return np.stack(columns, axis=1).astype("<i4")


@dataclass(frozen=True, eq=False)
class WindowPass:
    """Output channel m reads `depth` input channels, from `m // fan * depth` on: `fan` share the same inputs."""

    routine: Routine
    inputs: tuple[View, ...]
    output: View
    parameters: Array  # a table, or `entries`: one for all channels, one for each, or a pair's three
    bounds: tuple[int, int, int] | None = None  # the zero point, least and greatest value of the output
    y: Axis = Axis()
    x: Axis = Axis()
    depth: int = 1
    fan: int = 1
    fill: int = 0  # what lies outside the input
    weights: Array | None = None  # int8 [channel, position in the window, depth]
    weight_zero: int = 0

    @property
    def area(self) -> int:
        return self.y.size * self.x.size

    @property
    def taps(self) -> int:
        return self.area * self.depth

    @property
    def itemsize(self) -> int:
        return max(view.itemsize for view in (*self.inputs, self.output))

    @property
    def per_channel(self) -> bool:
        return self.routine in ACCUMULATING and len(self.parameters) > 1

    def input_channels(self, channels: range) -> range:
        return range(channels.start // self.fan * self.depth, -(-channels.stop // self.fan) * self.depth)
