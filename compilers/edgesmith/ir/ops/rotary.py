"""Rotary position embeddings, on tensors as dense layers write them: [batch, token, channel]."""

from dataclasses import dataclass

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.attention import Heads
from edgesmith.ir.ops.rules import broadcast_spans, common_dtype, require
from edgesmith.ir.tensor import FLOAT, Array, DType, Shape, Tensor
from edgesmith.ir.window import Span


@dataclass(frozen=True)
class Rotary(Op):
    """Turns each pair (a, b) of a head's first `rotated` channels into (a cos - b sin, b cos + a sin).

    Inputs: x [batch, token, channel], cos and sin. Those two have one shape, [batch or 1, token or 1, entry], with an
    entry for each pair or for each rotated channel. The output has the heads side by side, and nothing else of x.
    """

    heads: Heads
    rotated: int
    interleaved: bool = False  # a pair is two neighbours, and not one channel from each half

    @property
    def pairs(self) -> tuple[slice, slice]:
        """Where a and b are in a head."""
        if self.interleaved:
            return slice(0, self.rotated, 2), slice(1, self.rotated, 2)
        return slice(0, self.rotated // 2, 1), slice(self.rotated // 2, self.rotated, 1)

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, cos, sin = inputs
        require(common_dtype(*inputs) == FLOAT and self.heads.fit(x), f"its heads do not fit {x}")
        is_pairs = 0 < self.rotated <= self.heads.depth and not self.rotated % 2
        require(is_pairs, f"it cannot rotate {self.rotated} of a head's {self.heads.depth} channels")
        fits = cos.shape == sin.shape and cos.rank == 3 and cos.shape[2] in (self.rotated, self.rotated // 2)
        require(fits and all(cos.shape[at] in (1, x.shape[at]) for at in (0, 1)), f"{cos} does not fit {x}")
        return (*x.shape[:2], self.heads.count * self.heads.depth), FLOAT

    def evaluate(self, node: Node, *values: Array) -> Array:
        x, (cos, sin) = values[0][..., self.heads.channels], (each[:, :, None] for each in values[1:])
        a, b = self.pairs
        of_a, of_b = self.pairs if cos.shape[-1] == self.rotated else (slice(None), slice(None))
        y = x.copy()
        y[..., a] = x[..., a] * cos[..., of_a] - x[..., b] * sin[..., of_a]
        y[..., b] = x[..., b] * cos[..., of_b] + x[..., a] * sin[..., of_b]
        return y.reshape(node.output.shape)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return broadcast_spans(node, axis)
