"""Products of two computed tensors, which are packed at run time into 32-bit words. word_product.j2 has the C."""

from dataclasses import dataclass
from functools import cached_property

from edgesmith.ir import DType
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, UINT8
from edgesmith.targets.cpu.isa.records import DotProduct, VectorIsa

_MOST_ROWS = 12


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


@dataclass(frozen=True)
class WordProduct:
    """A tile multiplies vectors of words from a *panel* by single words from *rows*, which it broadcasts.

    A word holds `depth` neighbours along the axis that is summed. Bytes keep their zero points, which the sums
    then start by cancelling. Wider integers lose them when they are packed.
    """

    vectors: VectorIsa
    is_float: bool

    @cached_property
    def dot(self) -> DotProduct:
        types = (FLOAT,) if self.is_float else (INT8, INT16)
        dots = (dot for dtype in types for dot in self.vectors.dot_products[dtype])
        return next(dot for dot in dots if dot.depth == 1 or dot.depth * dot.activations.itemsize == 4)

    @property
    def depth(self) -> int:
        return self.dot.depth

    @property
    def element(self) -> DType:
        """Of the rows. A panel of bytes may be unsigned instead."""
        return FLOAT if self.is_float else {1: INT32, 2: INT16, 4: INT8}[self.depth]

    @property
    def has_bytes(self) -> bool:
        return self.element == INT8

    @property
    def is_unsigned(self) -> bool:
        """Whether the panel's bytes are."""
        return self.dot.activations == UINT8

    def panel_offset(self, zero_point: int) -> int:
        """What packing adds to int8 values."""
        return 128 * self.is_unsigned if self.has_bytes else -zero_point

    def steps(self, length: int) -> int:
        return ceil_div(length, self.depth)

    @property
    def widest(self) -> int:
        """The most vectors in a tile."""
        return 4 if self.vectors.tiles.registers > 16 else 2

    def tallest(self, width: int) -> int:
        return min((self.vectors.tiles.registers - 2) // width - 1, _MOST_ROWS)

    def height(self, rows: int, width: int) -> int:
        """The quickest tile for this many rows, of which the last tile computes some again."""
        most = min(self.tallest(width), rows)
        return min(range(most, 0, -1), key=lambda height: self.cycles(rows, height, width))

    def cycles(self, rows: int, height: int, width: int) -> float:
        """For one step of all rows."""
        vectors = self.vectors
        arithmetic = height * width * self.dot.instructions * vectors.cycles
        step = max(arithmetic, (height + width) * vectors.load_cycles, vectors.latency)
        return ceil_div(rows, height) * (step + 0.25)
