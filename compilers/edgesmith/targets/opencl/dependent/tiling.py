"""How a fused pair divides an image into a tile for each work-group, and a tile's layout in local memory."""

import functools
from dataclasses import dataclass

from edgesmith.ir import Span
from edgesmith.targets.opencl.views import View


@dataclass(frozen=True)
class Axis:
    """Along one axis, a tile computes `taken` of the consumer's cells, and the producer's that they read."""

    taken: int
    consumer_cells: int
    span: Span
    pixels: int  # in one of the producer's cells
    producer_cells: int

    @property
    def tiles(self) -> int:
        return -(-self.consumer_cells // self.taken)

    def consumed(self, tile: int) -> range:
        return range(tile * self.taken, min((tile + 1) * self.taken, self.consumer_cells))

    @functools.cached_property
    def made(self) -> int:
        """As many cells as the tile that needs the most, so that all work-groups run the same code."""
        length = self.producer_cells * self.pixels
        read = [
            self.span.reads(cells.start, cells.stop, length)
            for cells in map(self.consumed, range(self.tiles))
        ]
        return max(1, *(-(-stop // self.pixels) - first // self.pixels for first, stop in read))

    def produced(self, tile: int) -> range:
        first = max(tile * self.taken * self.span.stride - self.span.before, 0) // self.pixels
        first = min(first, self.producer_cells - self.made)
        return range(first, first + self.made)

    def first_produced(self, tile: str) -> str:
        """The start of `produced`, in OpenCL C."""
        pixel = f"max({tile} * {self.taken * self.span.stride} - {self.span.before}, 0)"
        return f"min({pixel} / {self.pixels}, {self.producer_cells - self.made})"


@dataclass(frozen=True)
class TileView(View):
    """A box of an image. `origin` is the image's index of the box's first element."""

    image: tuple[int, int] = (1, 1)  # columns and channels
    box: tuple[int, int] = (1, 1)

    def _place(self, index: str) -> str:
        (columns, channels), (box_columns, box_channels) = self.image, self.box
        place = within = f"(uint)(({index}) - {self.origin})"
        if box_channels != channels:
            place += f" - {within} / {channels}u * {channels - box_channels}u"
        if box_columns != columns:
            place += f" - {within} / {columns * channels}u * {(columns - box_columns) * box_channels}u"
        return f"({place})"
