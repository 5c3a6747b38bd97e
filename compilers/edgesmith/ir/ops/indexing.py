"""Operators that read or write at places given by a tensor.

A negative index counts from the end. One that is out of range is an error: at import if it is constant,
otherwise in the run that meets it.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir.fixedpoint import shift_away
from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import common_dtype, require, require_axis, require_kind
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32, INT64, UINT8, Array, DType, Shape, Tensor, limits
from edgesmith.ir.window import Span


def _in_range(indices: Array, size: int) -> bool:
    return not indices.size or (int(indices.min()) >= -size and int(indices.max()) < size)


def require_indices(indices: Tensor, size: int) -> None:
    require_kind(indices, "iu")
    inside = _in_range(indices.value, size) if indices.is_constant else size > 0
    require(inside, f"an index is outside an axis of {size}")


def checked_indices(node: Node, indices: Array, size: int) -> Array:
    if not _in_range(indices, size):
        raise DataError(f"{node} was given an index outside an axis of {size}.")
    return indices.astype(INT64)


def _image_rows(node: Node, axis: int) -> dict[int, Span]:
    """The spans of a node that reads along `axis` at constant indices, if those are an image's rows."""
    x, indices = node.inputs[:2]
    if not (axis == 1 and x.rank == node.output.rank >= 3 and indices.is_constant and indices.size):
        return {}
    span = Span.covering(axis, indices.value.astype(INT64).reshape(indices.shape[0], -1) % x.shape[axis])
    return {0: span} if span else {}


@dataclass(frozen=True)
class Gather(Op):
    """Inputs: data and indices, whose axes take the place of `axis`."""

    keeps_quant = True
    axis: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, indices = inputs
        require_axis(x, self.axis)
        require_indices(indices, x.shape[self.axis])
        return (*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]), x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        x, indices = values
        return np.asarray(np.take(x, checked_indices(node, indices, x.shape[self.axis]), self.axis))

    def spans(self, node: Node, axis: int) -> dict[int, Span] | None:
        if axis < self.axis:
            return {0: Span(axis)}
        return _image_rows(node, self.axis) if axis < self.axis + node.inputs[1].rank else None


@dataclass(frozen=True)
class GatherElements(Op):
    """Inputs: data, and indices of its rank that give each output element's place along `axis`."""

    keeps_quant = True
    axis: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, indices = inputs
        require_axis(x, self.axis)
        require_indices(indices, x.shape[self.axis])
        fits = indices.rank == x.rank and all(
            axis == self.axis or indices.shape[axis] <= size for axis, size in enumerate(x.shape)
        )
        require(fits, f"its indices {indices} do not fit {x}")
        return indices.shape, x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        x, indices = values
        part = x[tuple(slice(None if axis == self.axis else size) for axis, size in enumerate(indices.shape))]
        return np.take_along_axis(part, checked_indices(node, indices, x.shape[self.axis]), self.axis)


@dataclass(frozen=True)
class Scatter(Op):
    """Inputs: data [N, M], row indices [K], updates [K, M]. Updates apply in order, to a copy of the data."""

    keeps_quant = True
    combine: Literal["add", "mul", "min", "max"] | None = None

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, indices, updates = inputs
        fits = x.rank == 2 and indices.rank == 1 and updates.shape == (indices.size, x.shape[1])
        require(fits, f"its indices {indices} and updates {updates} do not fit {x}")
        require_kind(x, "fiu" if self.combine else "fiub")
        require_indices(indices, x.shape[0])
        return x.shape, common_dtype(x, updates)

    def evaluate(self, node: Node, *values: Array) -> Array:
        y, rows = values[0].copy(), checked_indices(node, values[1], len(values[0]))
        if self.combine is None:
            y[rows] = values[2]
        else:
            function = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}[self.combine]
            function.at(y, rows, values[2])
        return y


@dataclass(frozen=True)
class Resample(Op):
    """Along `axis`, y[i] = sum over t of weights[i, t] * x[indices[i, t]]: one axis of any resize.

    Inputs: float or int32 data, constant indices [L, T] and constant weights [L, T] of the data's type.
    With float32 weights, the data may also be bytes, which count as the numbers that they store.
    """

    axis: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        x, indices, weights = inputs
        require_axis(x, self.axis)
        dtype = self._result_type(x, weights)
        require(indices.is_constant and indices.rank == 2, "its indices must be a constant matrix")
        require(indices.shape == weights.shape, "its indices and weights differ in shape")
        require_indices(indices, x.shape[self.axis])
        return (*x.shape[: self.axis], indices.shape[0], *x.shape[self.axis + 1 :]), dtype

    def _result_type(self, x: Tensor, weights: Tensor) -> DType:
        if x.dtype in (INT8, UINT8) and weights.dtype == FLOAT:
            return FLOAT
        require((x.is_float or x.dtype == INT32) and x.dtype == weights.dtype, f"it cannot take {x}")
        return x.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        x, indices, weights = values
        last = np.moveaxis(x, self.axis, -1)
        total = sum(last[..., indices[:, tap]] * weights[:, tap] for tap in range(indices.shape[1]))
        return np.moveaxis(np.asarray(total), -1, self.axis)

    def spans(self, node: Node, axis: int) -> dict[int, Span]:
        if axis < self.axis:
            return {0: Span(axis)}
        return _image_rows(node, axis) if axis == self.axis else {}


@dataclass(frozen=True)
class QuantResample(Resample):
    """The same sum of stored integers by int16 weights, over 2^shift with ties away from zero, and saturated.

    It subtracts no zero point. An `offset` of -128 reads uint8 data as its int8 form. The sum wraps at 32 bits.
    """

    shift: int
    dtype: DType
    offset: int = 0

    def _result_type(self, x: Tensor, weights: Tensor) -> DType:
        types = (INT8, UINT8, INT16, INT32)
        require(x.dtype in types and self.dtype in types, f"it cannot make {self.dtype} of {x}")
        require(weights.is_constant and weights.dtype == INT16, "its weights must be constants of int16")
        require(not self.offset or (x.dtype, self.offset) == (UINT8, -128), "it cannot take that offset")
        require(0 <= self.shift <= 30, "it must shift by 0 to 30 bits")
        return self.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        total = super().evaluate(node, values[0].astype(INT32) + self.offset, *values[1:]).astype(INT64)
        return np.asarray(np.clip(shift_away(total, self.shift), *limits(self.dtype)))
