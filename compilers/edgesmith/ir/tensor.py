"""Tensors, their element types and their quantisation."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

FLOAT: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)
COMPLEX: DType = np.dtype(np.complex64)  # only at ports: a graph holds the two parts, along a last axis
BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
UINT16: DType = np.dtype(np.uint16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
# float32 holds every integer of this many bits.
FLOAT_BITS = 24


def held_dtype(dtype: DType) -> DType:
    """The type in which a graph holds values: floats of under 32 bits widen to float32."""
    return FLOAT if dtype.kind not in "iub" and dtype != DOUBLE else dtype


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def fraction_bits(values: Array) -> int:
    """How many binary places they need; `FLOAT_BITS` if it is that many or more."""
    return next((bits for bits in range(FLOAT_BITS) if not (values * 2**bits % 1).any()), FLOAT_BITS)


@functools.cache
def _type_name(dtype: DType) -> str:
    """NumPy is slow to give it, and every check of a node words its message beforehand."""
    return str(dtype)


@functools.cache
def limits(dtype: DType) -> tuple[int, int]:
    """The least and greatest value of an integer or boolean type."""
    if dtype == BOOL:
        return 0, 1
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


def narrowest(indices: Array) -> Array:
    """Values that are not negative, in the smallest type that a table of them needs."""
    return indices.astype(next(t for t in (UINT8, UINT16, INT32) if indices.max() <= limits(t)[1]))


@dataclass(frozen=True)
class Quant:
    """real = scale * (stored - zero_point), for the whole tensor or per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None

    @classmethod
    def of(cls, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> Self:
        scales, zeros = np.broadcast_arrays(np.asarray(scale, FLOAT).ravel(), np.ravel(zero_point))
        return cls(tuple(scales.tolist()), tuple(map(int, zeros)), axis if scales.size > 1 else None)

    @property
    def scale(self) -> float:
        (only,) = self.scales
        return only

    @property
    def zero_point(self) -> int:
        (only,) = self.zero_points
        return only

    def arrays(self, rank: int) -> tuple[Array, Array]:
        """Scales and zero points, shaped to broadcast against a tensor of this rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return np.array(self.scales, FLOAT).reshape(shape), np.array(self.zero_points, INT32).reshape(shape)


@dataclass(eq=False)
class Tensor:
    """A value in a graph, stored row-major. It is a constant if it has `data`."""

    name: str
    shape: Shape
    dtype: DType
    quant: Quant | None = None
    data: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def value(self) -> Array:
        assert self.data is not None, f"{self} is not constant"
        return self.data

    @property
    def q(self) -> Quant:
        assert self.quant is not None, f"{self} is not quantised"
        return self.quant

    @property
    def zero_point(self) -> int:
        """The stored value that means zero, for a tensor with at most one zero point."""
        return self.quant.zero_point if self.quant else 0

    @property
    def outer_axis(self) -> int | None:
        """The first axis longer than 1: the only one along which a tile is a contiguous run of bytes.

        None if the tensor is empty, or is a single vector along its last axis.
        """
        return next((axis for axis, size in enumerate(self.shape[:-1]) if size > 1 and self.size), None)

    def centred(self, values: Array, dtype: DType = INT64) -> Array:
        """Integer `values` of this tensor less its zero points."""
        wide = values.astype(dtype)
        has_zero_points = self.quant and any(self.quant.zero_points)
        return wide - self.q.arrays(self.rank)[1].astype(dtype) if has_zero_points else wide

    def __repr__(self) -> str:
        return f'"{self.name}" {_type_name(self.dtype)}{list(self.shape)}'
