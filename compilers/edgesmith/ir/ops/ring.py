"""Ring buffers: a state that holds a stream's latest frames, so that a run stores only the new ones.

The first inputs are the ring and an int32 vector of positions. Its entry `slot` is the place, along `axis`, of the
run's first new frame.
"""

import math
from dataclasses import dataclass

import numpy as np

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import common_dtype, require, require_axis
from edgesmith.ir.tensor import INT32, Array, DType, Shape, Tensor, resized


@dataclass(frozen=True)
class RingAccess(Op):
    keeps_quant = True
    axis: int
    slot: int

    def frames(self, node: Node) -> Tensor:
        """The tensor that is copied into or out of the ring."""
        return (*node.inputs, node.output)[2]

    def _check(self, ring: Tensor, positions: Tensor) -> None:
        require_axis(ring, self.axis)
        require(
            positions.dtype == INT32 and self.slot < positions.size, f"{positions} has no position for it"
        )


@dataclass(frozen=True)
class RingWrite(RingAccess):
    """The ring with the frames of a third input in it, from a position that is a multiple of their number."""

    updates_state = True

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        ring, positions, frames = inputs
        self._check(ring, positions)
        length = ring.shape[self.axis]
        fits = (
            resized(frames.shape, self.axis, length) == ring.shape and length % frames.shape[self.axis] == 0
        )
        require(fits, f"{frames} does not divide its ring {ring}")
        return ring.shape, common_dtype(ring, frames)

    def evaluate(self, node: Node, *values: Array) -> Array:
        ring, positions, frames = values
        result, start = ring.copy(), positions[self.slot]
        np.moveaxis(result, self.axis, 0)[start : start + frames.shape[self.axis]] = np.moveaxis(
            frames, self.axis, 0
        )
        return result


@dataclass(frozen=True)
class RingRead(RingAccess):
    """Frame (i, j) of `counts`, row-major, is `first + i * steps[0] + j * steps[1]` places after the position."""

    first: int
    counts: tuple[int, int]
    steps: tuple[int, int]

    @property
    def offsets(self) -> Array:
        rows, columns = (np.arange(count) * step for count, step in zip(self.counts, self.steps, strict=True))
        return np.asarray(self.first + np.add.outer(rows, columns).ravel())

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        ring, positions = inputs
        self._check(ring, positions)
        require(np.abs(self.offsets).max() < ring.shape[self.axis], f"it reads beyond its ring {ring}")
        return resized(ring.shape, self.axis, math.prod(self.counts)), ring.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        ring, positions = values
        return np.asarray(np.take(ring, positions[self.slot] + self.offsets, self.axis, mode="wrap"))
