"""Operators that move elements to places known at compile time."""

import math
from dataclasses import dataclass

import numpy as np

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import broadcast_shapes, broadcast_spans, common_dtype, require, require_axis
from edgesmith.ir.tensor import Array, DType, Shape, Tensor
from edgesmith.ir.window import Span


class Movement(Op):
    keeps_quant = True


@dataclass(frozen=True)
class Reshape(Movement):
    """Also relabels a tensor: the output may be given another quantisation."""

    shape: Shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        fits = math.prod(self.shape) == x.size and min(self.shape, default=0) >= 0
        require(fits, f"it cannot reshape {list(x.shape)} to {list(self.shape)}")
        return self.shape, x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        return values[0].reshape(self.shape)


@dataclass(frozen=True)
class Transpose(Movement):
    permutation: Shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        require(sorted(self.permutation) == list(range(x.rank)), f"{self.permutation} does not permute {x}")
        return tuple(x.shape[axis] for axis in self.permutation), x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        return values[0].transpose(self.permutation)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return {0: Span(self.permutation[axis])}


@dataclass(frozen=True)
class Slice(Movement):
    """Along each axis, `shape` elements from `starts` on, `steps` apart. A step may be negative."""

    starts: Shape
    steps: Shape
    shape: Shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        for start, step, count, size in zip(self.starts, self.steps, self.shape, x.shape, strict=True):
            inside = 0 <= start < size and 0 <= start + (count - 1) * step < size
            require(step and (inside or not count), f"its slice leaves {x}")
        return self.shape, x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        x = values[0][
            tuple(slice(start, None, step) for start, step in zip(self.starts, self.steps, strict=True))
        ]
        return np.asarray(x[tuple(map(slice, self.shape))])

    def spans(self, node: Node, axis: int) -> dict[int, Span] | None:
        step = self.steps[axis]
        return {0: Span(axis, stride=step, before=-self.starts[axis])} if step > 0 else None


@dataclass(frozen=True)
class Concat(Movement):
    """Stored values are copied as they are, so quantised inputs must share their scale."""

    axis: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        first, axis = inputs[0], self.axis
        require_axis(first, axis)
        rests = {(x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in inputs}
        if len(rests) != 1:
            require(
                False, f"it cannot join {', '.join(str(list(x.shape)) for x in inputs)} along axis {axis}"
            )
        length = sum(x.shape[axis] for x in inputs)
        return (*first.shape[:axis], length, *first.shape[axis + 1 :]), common_dtype(*inputs)

    def evaluate(self, node: Node, *values: Array) -> Array:
        return np.concatenate(values, self.axis)

    def spans(self, node: Node, axis: int) -> dict[int, Span] | None:
        return dict.fromkeys(range(len(node.inputs)), Span(axis)) if axis < self.axis else None


@dataclass(frozen=True)
class Pad(Movement):
    """`value` is a stored value: the zero point, for a quantised zero."""

    before: Shape
    after: Shape
    value: float = 0

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        require(len(self.before) == len(self.after) == x.rank, f"its pads do not match the rank of {x}")
        require(min(self.before + self.after, default=0) >= 0, "its pads must not be negative")
        return tuple(map(sum, zip(x.shape, self.before, self.after, strict=True))), x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        (x,) = values
        return (
            np.pad(x, list(zip(self.before, self.after, strict=True)), constant_values=self.value)
            if x.ndim
            else x
        )

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return {0: Span(axis, before=self.before[axis])}


@dataclass(frozen=True)
class Broadcast(Movement):
    shape: Shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        require(
            broadcast_shapes(x.shape, self.shape) == self.shape,
            f"{x} does not broadcast to {list(self.shape)}",
        )
        return self.shape, x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        return np.broadcast_to(values[0], self.shape)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        return broadcast_spans(node, axis)
