"""3 x 3 convolutions by Winograd's minimal filtering, F(2 x 2) or F(4 x 4), where the cost model favours it.

Input tiles are transformed, each of their 16 or 36 places is a small matrix product with transformed weights,
and the sums are transformed back. That takes 2.25 or 4 times fewer multiplications, for 1.8 or 4 times as many
weights and a larger scratch. Calls of a few rows, as under a RAM budget, use the plain product.

Int8 layers are exact. Their filter transforms are scaled to whole numbers, both factors are int16, and the sums
wrap at 32 bits. What comes back is the true sum times the scale, which is 4 or 576 = 9 * 64. An odd factor
is undone by its inverse modulo 2^32, and a power of two by a shift; so the true sum must be below 2^29 or 2^25.
"""

import functools
from dataclasses import dataclass

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, ops
from edgesmith.ir.tensor import FLOAT, INT16
from edgesmith.kernels.findings import extents, window_of
from edgesmith.kernels.packing import by_vector, pack
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.kernels.base import float32_or_int8
from edgesmith.targets.cpu.kernels.gemm import GemmKernel


@dataclass(frozen=True)
class Transform:
    """The filter's transform along one axis is `rows / divisor`, with the last row also multiplied by `last`."""

    rows: tuple[tuple[int, int, int], ...]
    divisor: int
    last: int = 1  # applied to the sums, so that int8 weights stay within int16

    @property
    def shift(self) -> int:
        """The power of two in the scale of a sum."""
        return 2 * ((self.divisor & -self.divisor).bit_length() - 1)

    @property
    def inverse(self) -> int:
        """The inverse of the scale's odd part, modulo 2^32."""
        return int(np.uint32(pow(self.divisor**2 >> self.shift, -1, 2**32)).view(np.int32))

    @property
    def both_axes(self) -> Array:
        return np.kron(self.rows, self.rows).astype(np.float64)


# By the side of a tile, for the points 0, ±1, ∞ and 0, ±1, ±2, ∞ (Lavin and Gray, 2016).
_TRANSFORMS = {
    2: Transform(((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)), 2),
    4: Transform(((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 6)), 24, last=4),
}
CHANNEL_MULTIPLE = 16
# Its estimated time must be under this share of the plain product's, to be worth its larger weights.
WORTHWHILE = 0.85
# A small int8 model is chosen for its size, so its layers take Winograd only when tuning finds it faster.
LEAST_INT8_MACS = 2**24


@dataclass(frozen=True)
class Tiling:
    side: int  # of an output tile
    together: int  # Winograd tiles in a register tile
    width: int  # its vectors of channels
    chunk: int  # tiles that are transformed at a time
    cycles: float

    @property
    def places(self) -> int:
        return (self.side + 2) ** 2


@rule()
def dense_three_by_three(layer: Layer) -> str | None:
    """3 x 3 windows with stride 1, no dilation and no groups, on one image of several rows."""
    op = layer.head.op
    assert isinstance(op, ops.Conv)
    if (op.window.size, op.window.strides, op.window.dilations) != ((3, 3), (1, 1), (1, 1)):
        return window_of(op.window)
    if op.groups > 1:
        return f"{op.groups} groups"
    return None if layer.rows > 1 else f"an output of {extents(layer.output.shape)}"


@rule()
def whole_vectors(layer: Layer) -> str | None:
    """input and output channels in multiples of 16."""
    counts = (x.shape[-1] for x in (layer.head.inputs[0], layer.output))
    return next((f"{count} channels" for count in counts if count % CHANNEL_MULTIPLE), None)


class WinogradKernel(GemmKernel):
    name = "Winograd"
    heads = (ops.Conv,)
    rules = (*GemmKernel.rules, float32_or_int8, dense_three_by_three, whole_vectors)
    grows_weights = True

    def uses_winograd(self, rows: int) -> bool:
        """Whether calls of this many rows use it, rather than the plain matrix product."""
        return self._tiling(rows) is not None

    def label_for(self, rows: int) -> str:
        tiling = self._tiling(rows)
        if not tiling:
            return self.label
        return f"{self.vectors.name} {self.layer.output.dtype} winograd {tiling.side}x{tiling.side}"

    @property
    def _packing(self) -> int:
        """How many transformed values a lane holds."""
        return 1 if self.is_float else 2

    @functools.cached_property
    def _sides(self) -> list[int]:
        """The tile sides that these vectors support and with which, in int8, no input can overflow."""
        if self.dtype not in self.vectors.winograd_types or self.depth % (self._packing * self.vectors.lanes):
            return []
        if self.is_float:
            return list(_TRANSFORMS)
        filters = self.contraction.centred().reshape(self.channels, -1)
        above, below = np.maximum(filters, 0).sum(axis=1), np.maximum(-filters, 0).sum(axis=1)
        highest, lowest = 127 - self.x.zero_point, 128 + self.x.zero_point
        reach = np.maximum(above * highest + below * lowest, above * lowest + below * highest).max()
        return [
            side
            for side, transform in _TRANSFORMS.items()
            if reach < 2 ** (31 - transform.shift)
            and np.abs(filters).max() * np.abs(transform.both_axes).sum(axis=1).max() < 2**15
        ]

    @functools.cached_property
    def _tilings(self) -> dict[int, Tiling | None]:
        return {}

    def _tiling(self, rows: int) -> Tiling | None:
        if rows not in self._tilings:
            vectors = self.vectors
            tilings = [
                self._estimated(rows, side, together, width)
                for side in self._sides
                for width in (1, 2, 3, 4)
                for together in range(2, 15)
                if rows >= min(self.layer.rows // 4, 17)
                and self.channels % (width * vectors.lanes) == 0
                and (together + 1) * width + self._packing <= vectors.tiles.registers
            ]
            # The variants are the best tiling for each side and width, and the plain product.
            tilings.sort(key=lambda tiling: -tiling.cycles)
            is_small = not self.is_float and self.layer.head.macs < LEAST_INT8_MACS
            plain = 0 if is_small else WORTHWHILE * super().cost(rows)
            variants = [None, *{(tiling.side, tiling.width): tiling for tiling in tilings}.values()]
            variants.sort(key=lambda tiling: tiling.cycles if tiling else plain)
            self._tilings[rows] = variants[self.variant % len(variants)]
        return self._tilings[rows]

    def _estimated(self, rows: int, side: int, together: int, width: int) -> Tiling:
        places, lanes, cache = (side + 2) ** 2, self.vectors.lanes, self.hardware.cache_bytes
        groups = -(-(-(-rows // side) * -(-self.columns // side)) // together)
        steps = self.depth // self._packing
        weights = places * steps * self.channels * 4
        # Weights beyond the cache are fetched once a chunk, so chunks then grow, and are made equal.
        wanted = 1 if weights <= cache // 8 else max(cache // (4 * places * steps * 4 * together), 2)
        chunks = -(-groups // (max(wanted, 40 // together) if weights > 2 * cache else wanted))
        multiply = 0.5 if self.is_float else 2 * self.vectors.cycles
        loads = (together + width) * self.vectors.load_cycles
        step = max(together * width * multiply, loads, self.vectors.latency) + 0.3
        product = groups * places * self.channels // (width * lanes) * (steps * step + together * width + 8)
        transforms = groups * together * places * (3.5 * steps + 2.5 * self.channels) / lanes
        finish = 0 if self.is_float else self.epilogue.instructions * self.vectors.cycles
        cycles = product + transforms + self.fetch_cycles(weights, chunks)
        cycles += finish * rows * self.columns * self.channels / lanes
        return Tiling(side, together, width, -(-groups // chunks) * together, cycles)

    def cost(self, rows: int) -> float:
        tiling = self._tiling(rows)
        return tiling.cycles if tiling else super().cost(rows)

    def scratch(self, rows: int) -> int:
        """Transformed tiles, their sums for one panel of channels, and one half-transformed tile."""
        tiling = self._tiling(rows)
        if not tiling:
            return super().scratch(rows)
        lanes = self.vectors.lanes
        return 4 * (
            tiling.places * (tiling.chunk * (self.depth // self._packing + tiling.width * lanes) + 3 * lanes)
        )

    def code(self, rows: int, split: bool) -> Code:
        tiling = self._tiling(rows)
        if not tiling:
            return super().code(rows, split)
        table, lanes = self.epilogue.parameters(self.contraction.biases), self.vectors.lanes
        weights = self._transformed(tiling)
        return self.render(
            "winograd.c.j2",
            [weights, pack(table, by_vector(lanes))],
            k=self,
            t=tiling,
            transform=_TRANSFORMS[tiling.side],
            x=self.x,
            y=self.layer.output,
            packing=self._packing,
            table_columns=table.shape[1],
            prefetch=self.vectors.prefetches and weights.nbytes > self.hardware.cache_bytes,
        )

    def _transformed(self, tiling: Tiling) -> Array:
        """[panel][place][step][channel][depth], made a panel at a time since the transform is in float64."""
        transform, panel, depth = _TRANSFORMS[tiling.side], tiling.width * self.vectors.lanes, self._packing
        both = transform.both_axes / (transform.divisor**2 if self.is_float else 1)
        shape = (self.channels // panel, tiling.places, self.depth // depth, panel, depth)
        packed = np.empty(shape, FLOAT if self.is_float else INT16)
        for number, filters in enumerate(np.split(self.contraction.centred(), len(packed))):
            by_tap = pack(filters, lambda channel, tap, at: (tap, at // depth, channel, at % depth))
            packed[number] = (both @ by_tap.reshape(9, -1)).reshape(shape[1:])
        return packed
