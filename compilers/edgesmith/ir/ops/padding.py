"""The operators that keep the padding of a ranged axis out of a result."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.pooling import MaxPool
from edgesmith.ir.ops.reduction import Reduce
from edgesmith.ir.ops.rules import require_axis, require_count
from edgesmith.ir.ops.selection import in_use
from edgesmith.ir.tensor import Array, DType, Shape, Tensor
from edgesmith.ir.window import Span


@dataclass(frozen=True)
class MaskPadding(Op):
    """Inputs: x, and one int32 count. From that index of `axis` on, the result is `fill`, and x is not read.

    `fill` is a stored value. It is not `Elementwise`, since an element's result depends on its place.
    """

    keeps_quant = True
    axis: int
    fill: float = 0

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, count = inputs
        require_axis(x, self.axis)
        require_count([count])
        return x.shape, x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        result = np.array(values[0])
        np.moveaxis(result, self.axis, 0)[in_use(result.shape[self.axis], values[1:]) :] = self.fill
        return result

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return {0: Span(axis)}

    def only_loses(self, readers: Iterable[Node]) -> bool:
        """Whether `fill` is there to lose their comparisons, so that the end of an integer type may stand for it."""
        kind = {-np.inf: "max", np.inf: "min"}.get(self.fill)
        return all(
            (isinstance(op, MaxPool) and kind == "max")
            or (isinstance(op, Reduce) and op.kind == kind)
            or (isinstance(op, MaskPadding) and op.fill == self.fill)
            for op in (node.op for node in readers)
        )


@dataclass(frozen=True)
class CountedReduce(Op):
    """A reduction, but no mean, of the first entries along each of `axes`. An int32 count for each follows x."""

    keeps_quant = True
    reduction: Reduce
    axes: Shape

    @property
    def title(self) -> str:
        return self.reduction.title

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, *counts = inputs
        for _, count in zip(self.axes, counts, strict=True):
            require_count([count])
        return self.reduction.infer(x)

    def evaluate(self, node: Node, *values: Array) -> Array:
        x, *counts = values
        stops = {axis: in_use(x.shape[axis], [count]) for axis, count in zip(self.axes, counts, strict=True)}
        return self.reduction.evaluate(node, x[tuple(slice(stops.get(axis)) for axis in range(x.ndim))])

    def spans(self, node: Node, axis: int) -> dict[int, Span] | None:
        return self.reduction.spans(node, axis)
