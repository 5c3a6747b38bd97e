"""Matrices of weights that are stored as small integers, with a scale for each block of a row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edgesmith.ir.tensor import FLOAT, INT16, UINT8, UINT16, Array, Shape


@dataclass(frozen=True)
class BlockEncoding:
    """weight = scale * (code - zero point), for rows of `depth` weights. The last block may be short.

    codes        uint8 [rows, row_bytes], unsigned. Of two 4-bit codes in a byte, the first is the low one
    scales       [rows, blocks]: float32, or uint16 with the bits of a finite float16. They may be negative
    zero points  [rows, blocks]: uint8 or float32. Without them it is `middle`
    """

    bits: int  # 4 or 8
    depth: int
    block: int  # `depth` for one scale a row
    has_zero_points: bool = False

    @property
    def blocks(self) -> int:
        return -(-self.depth // self.block)

    @property
    def row_bytes(self) -> int:
        return -(-self.depth * self.bits // 8)

    @property
    def middle(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def arrays(self) -> int:
        """How many constants hold a matrix."""
        return 2 + self.has_zero_points

    def __str__(self) -> str:
        return f"int{self.bits} by {'rows' if self.blocks == 1 else f'blocks of {self.block}'}"


@dataclass(frozen=True, eq=False)
class PackedWeights:
    """A matrix [rows, depth], in the arrays that `BlockEncoding` describes."""

    encoding: BlockEncoding
    codes: Array
    scales: Array
    zero_points: Array | None = None

    @classmethod
    def of(cls, codes: Array, bits: int, block: int, scales: Array, zero_points: Array | None = None) -> Self:
        """From unsigned codes [rows, depth]. Scales and zero points broadcast to [rows, blocks]."""
        depth = codes.shape[1]
        codes = codes.astype(UINT8, copy=False)
        if bits == 4:
            even = np.pad(codes, ((0, 0), (0, 1))) if depth % 2 else codes
            codes = even[:, ::2] | even[:, 1::2] << 4
        return cls.of_bytes(codes, BlockEncoding(bits, depth, block), scales, zero_points)

    @classmethod
    def of_bytes(
        cls, codes: Array, encoding: BlockEncoding, scales: Array, zero_points: Array | None = None
    ) -> Self:
        """Stores the scales and zero points in the smallest form that is exact."""
        shape = len(codes), encoding.blocks
        with np.errstate(over="ignore", invalid="ignore"):
            scales = np.ascontiguousarray(np.broadcast_to(scales, shape), FLOAT)
            halves = scales.astype(np.float16)
            if np.isfinite(halves).all() and np.array_equal(halves, scales):
                scales = halves.view(UINT16)
            if zero_points is None or (zero_points == encoding.middle).all():
                zero_points = None
            else:
                are_codes = np.array_equal(zero_points.astype(UINT8), zero_points)
                dtype = UINT8 if are_codes else FLOAT
                zero_points = np.ascontiguousarray(np.broadcast_to(zero_points, shape), dtype)
        block = min(encoding.block, encoding.depth)
        stated = BlockEncoding(encoding.bits, encoding.depth, block, zero_points is not None)
        return cls(stated, np.ascontiguousarray(codes[:, : encoding.row_bytes]), scales, zero_points)

    @property
    def shape(self) -> Shape:
        return len(self.codes), self.encoding.depth

    @property
    def arrays(self) -> tuple[Array, ...]:
        return (self.codes, self.scales, *(() if self.zero_points is None else (self.zero_points,)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def rows(self, which: Array | slice) -> "PackedWeights":
        return PackedWeights(self.encoding, *(array[which] for array in self.arrays))

    def unpacked_codes(self) -> Array:
        """uint8 [rows, depth]."""
        return self.codes if self.encoding.bits == 8 else nibbles(self.codes)[:, : self.encoding.depth]

    def real_scales(self) -> Array:
        """float32 [rows, blocks]."""
        return self.scales.view(np.float16).astype(FLOAT) if self.scales.dtype == UINT16 else self.scales

    def real_zero_points(self) -> Array:
        """[rows, blocks], also where none are stored: int16 if they are codes, or else float32."""
        if self.zero_points is None:
            return np.broadcast_to(np.array(self.encoding.middle, INT16), self.scales.shape)
        return self.zero_points if self.zero_points.dtype == FLOAT else self.zero_points.astype(INT16)

    def row_sums(self) -> Array:
        """float32 [rows]."""
        return np.asarray(self.decoded().sum(axis=1, dtype=np.float64), FLOAT)

    def decoded(self) -> Array:
        """float32 [rows, depth]."""
        blocks = in_blocks(self.unpacked_codes(), self.encoding.block).astype(FLOAT)
        blocks -= self.real_zero_points()[..., None].astype(FLOAT)
        blocks *= self.real_scales()[..., None]
        return from_blocks(blocks, self.encoding.depth)


def nibbles(packed: Array) -> Array:
    """The halves of each byte along the last axis, the low one first."""
    spread = packed.astype("<u2")
    spread |= spread << 4
    spread &= 0x0F0F
    return spread.view(UINT8)


def in_blocks(rows: Array, block: int) -> Array:
    """[..., depth] as [..., blocks, block], padded with zeros."""
    if missing := -rows.shape[-1] % block:
        rows = np.pad(rows, [*[(0, 0)] * (rows.ndim - 1), (0, missing)])
    return rows.reshape(*rows.shape[:-1], rows.shape[-1] // block, block)


def from_blocks(blocks: Array, depth: int) -> Array:
    return blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * blocks.shape[-1])[..., :depth]
