"""Caches: states that grow along one axis, so that a run stores only the new entries."""

from dataclasses import dataclass

import numpy as np

from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.attention import Heads
from edgesmith.ir.ops.rules import common_dtype, require, require_axis
from edgesmith.ir.tensor import FLOAT, INT32, Array, DType, Shape, Tensor, resized
from edgesmith.ir.window import Span


@dataclass(frozen=True)
class Append(Op):
    """The cache with the first `count` entries of `new` in it, from entry `length` on.

    Inputs: cache, length, new and count, of which the second and the last are one int32 each. Those are clamped to
    what fits, so whoever gives them checks that the cache is not full.

    With `heads`, the cache is [batch, head, key, depth], and `new` is [batch, token, channel] with these heads in it.
    """

    keeps_quant = True
    updates_state = True
    axis: int
    heads: Heads | None = None

    def entries(self, new: Tensor) -> Shape:
        """The shape of `new` in the cache's layout."""
        return (new.shape[0], self.heads.count, new.shape[1], self.heads.depth) if self.heads else new.shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        cache, length, new, count = inputs
        require_axis(cache, self.axis)
        require(all(x.dtype == INT32 and x.size == 1 for x in (length, count)), "its sizes must be int32")
        require(not self.heads or (self.axis == 2 and self.heads.fit(new)), f"its heads do not fit {new}")
        entries = self.entries(new)
        fits = (
            len(entries) == cache.rank and resized(entries, self.axis, cache.shape[self.axis]) == cache.shape
        )
        require(fits, f"{new} does not fit its cache {cache}")
        return cache.shape, common_dtype(cache, new)

    def evaluate(self, node: Node, *values: Array) -> Array:
        cache, length, new, count = values
        new = np.moveaxis(self.heads.of(new, self.heads.count) if self.heads else new, self.axis, 0)
        result, start = cache.copy(), max(length.item(), 0)
        room = np.moveaxis(result, self.axis, 0)[start : start + np.clip(count.item(), 0, len(new))]
        room[:] = new[: len(room)]
        return result


@dataclass(frozen=True)
class EncodeHeads(Op):
    """The heads of float32 [batch, token, channel] as a cache stores them, side by side."""

    heads: Heads
    encoding: CacheEncoding

    @property
    def stored(self) -> Heads:
        """Of the output."""
        return Heads.packed(self.heads.count, self.encoding.width(self.heads.depth))

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        require(x.dtype == FLOAT and self.heads.fit(x), f"its heads do not fit {x}")
        return (*x.shape[:2], self.stored.count * self.stored.depth), self.encoding.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        return self.encoding.entries_of(values[0][..., self.heads.channels]).reshape(node.output.shape)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return {0: Span(axis)}
