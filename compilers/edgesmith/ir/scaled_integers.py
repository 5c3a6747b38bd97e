"""Quantised weights as a file states them: integers of any shape, with scales along any axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.tensor import FLOAT, INT16, UINT8, Array, Shape, Tensor


@dataclass(frozen=True, eq=False)
class ScaledIntegers:
    """value = scale * (step - zero point). Along each axis, `blocks` neighbouring steps have the same two."""

    steps: Array  # int8 or uint8
    scales: Array
    zero_points: Array  # of the scales' shape
    blocks: Shape

    @classmethod
    def along(
        cls, steps: Array, scales: Array, zero_points: Array | int = 0, axis: int = 0, block: int = 0
    ) -> Self:
        """With one scale, one for each index of `axis`, or one for each `block` along it and index of the others."""
        scales, zero_points = np.broadcast_arrays(scales, zero_points)
        if scales.size == 1:
            blocks = list(steps.shape)
        else:
            blocks = [1] * steps.ndim if block else list(steps.shape)
            blocks[axis] = block or 1
        shape = scale_shape(steps.shape, blocks)
        return cls(steps, scales.reshape(shape), zero_points.reshape(shape), tuple(blocks))

    @classmethod
    def of(cls, x: Tensor) -> Self:
        """A quantised constant."""
        return cls.along(x.value, *x.q.arrays(x.rank), x.q.axis or 0)

    def values(self) -> Array:
        scales, zero_points = (self._spread(x, range(x.ndim)) for x in (self.scales, self.zero_points))
        return np.asarray((self.steps.astype(FLOAT) - zero_points.astype(FLOAT)) * scales, FLOAT)

    def transposed(self, order: Sequence[int]) -> "ScaledIntegers":
        steps, scales, zero_points = (x.transpose(order) for x in (self.steps, self.scales, self.zero_points))
        return ScaledIntegers(steps, scales, zero_points, tuple(self.blocks[axis] for axis in order))

    def reshaped(self, shape: Shape) -> "ScaledIntegers | None":
        """None unless it only adds or drops axes of size 1."""
        if [n for n in shape if n != 1] != [n for n in self.steps.shape if n != 1]:
            return None
        kept = (block for block, size in zip(self.blocks, self.steps.shape, strict=True) if size != 1)
        blocks = tuple(1 if size == 1 else next(kept) for size in shape)
        scales, zero_points = (x.reshape(scale_shape(shape, blocks)) for x in (self.scales, self.zero_points))
        return ScaledIntegers(self.steps.reshape(shape), scales, zero_points, blocks)

    def packed(self) -> PackedWeights | None:
        """With a row for each index of the first axis. None if scales change too often along a row."""
        rows, depth = len(self.steps), math.prod(self.steps.shape[1:])
        if self.scales[0].size == 1:
            block = depth
        elif (block := self.blocks[-1]) == 1 or depth != self.steps.shape[-1]:
            return None
        scales, zero_points = (
            self._spread(x, [0]).reshape(-1, self.scales[0].size) for x in (self.scales, self.zero_points)
        )
        low = min(self.steps.min(), zero_points.min())
        high = max(self.steps.max(), zero_points.max())
        is_signed, is_aligned = self.steps.dtype != UINT8, block >= depth or block % 2 == 0
        bits = 4 if is_aligned and low >= -8 * is_signed and high < 16 - 8 * is_signed else 8
        offset = is_signed << (bits - 1)
        codes = self.steps.reshape(rows, depth).view(UINT8) + np.uint8(offset)
        return PackedWeights.of(codes, bits, block, scales, zero_points.astype(INT16) + offset)

    def _spread(self, array: Array, axes: Sequence[int]) -> Array:
        """So that it broadcasts against the steps along these axes."""
        for axis in axes:
            if array.shape[axis] > 1 and self.blocks[axis] > 1:
                array = array.take(np.arange(self.steps.shape[axis]) // self.blocks[axis], axis)
        return array


def scale_shape(shape: Shape, blocks: Sequence[int]) -> Shape:
    return tuple(-(-size // block) for size, block in zip(shape, blocks, strict=True))
