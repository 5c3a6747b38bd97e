"""Dynamic quantisation, in which each run scales an activation by its own range, as packed products.

A file writes DynamicQuantizeLinear, MatMulInteger or ConvInteger, a Cast, and a Mul by both scales. Each is imported
by its own meaning. The Mul then looks back, and gives a packed product, which leaves the others unread.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edgesmith.ir import Tensor, ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.extents import ExtentBuilder
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import FLOAT


@dataclass(frozen=True)
class Quantised:
    """The input of a DynamicQuantizeLinear, and what it finds."""

    x: Tensor
    scale: Tensor
    zero: Tensor

    def times(
        self, b: ExtentBuilder, rows: Tensor, weights: PackedWeights, bias: Tensor | None = None
    ) -> Tensor:
        """`rows` are `x`, or its patches."""

        def given() -> Tensor:
            parts = self.scale, b.binary("sub", b.cast(self.zero, FLOAT), 128)
            return b.concat([b.reshape(part, (1,)) for part in parts], 0)

        return b.packed_dense(rows, weights, bias, Activations.GIVEN, [b.remembered(self, given)])


@dataclass(frozen=True)
class Sums:
    """An integer product of a dynamically quantised tensor."""

    factor: Quantised
    sources: tuple[str, ...]
    scaled: Callable[
        [Tensor], Tensor | None
    ]  # the float product, given the weights' scales; None if it has none


@dataclass
class DynamicTensors:
    quantised: dict[Tensor, Quantised] = field(default_factory=dict)  # by its integers
    sums: dict[Tensor, Sums] = field(default_factory=dict)

    def found(self, steps: Tensor, zero: Tensor | None) -> Quantised | None:
        quantised = self.quantised.get(steps)
        return quantised if quantised and quantised.zero is zero else None

    def scaled_product(self, b: ExtentBuilder, left: Tensor, right: Tensor) -> Tensor | None:
        """For the operands of a Mul."""
        for product, scales in ((left, right), (right, left)):
            cast, both = (b.origins.get(x) or b.made.get(x) for x in (product, scales))
            sums = self.sums.get(cast.inputs[0]) if cast and cast.op == ops.Cast(FLOAT) else None
            if cast and sums and both and both.op == ops.Binary("mul") and scales.rank <= product.rank:
                others = [x for x in both.inputs if x is not sums.factor.scale]
                with b.source(*sums.sources, *cast.sources, *b.sources):
                    return sums.scaled(others[0]) if len(others) == 1 else None
        return None


def packed_matrix(steps: Tensor, scales: Tensor, zero: Tensor | None, axis: int) -> PackedWeights | None:
    """If they are constant bytes, with one scale and zero point or one for each index of `axis`, which gives rows."""
    parts = [scales, *filter(None, [zero])]
    if not all(x.is_constant and x.size for x in (steps, *parts)) or steps.rank < 2:
        return None
    if steps.dtype.kind not in "iu" or steps.dtype.itemsize != 1:
        return None
    if any(x.size not in (1, steps.shape[axis]) or x.size not in (1, *x.shape[-1:]) for x in parts):
        return None
    rows = np.moveaxis(steps.value, axis, 0)
    return ScaledIntegers.along(rows, scales.value.ravel(), zero.value.ravel() if zero else 0).packed()
