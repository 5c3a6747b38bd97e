"""The packer: puts weights and per-channel parameters in the order in which a kernel reads them.

A layout maps an element's indices to its indices in the packed array. For vectors of 32 channels, in which each
lane holds 4 consecutive weights:

    pack(filters, lambda channel, depth: (channel // 32, depth // 4, channel % 32, depth % 4))
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.ir import Array


@dataclass(frozen=True)
class Index:
    """`i // stride % extent`, for the index `i` along one axis of the unpacked array."""

    axis: int
    stride: int = 1
    extent: int | None = None  # None: no remainder is taken

    def __floordiv__(self, size: int) -> "Index":
        return Index(self.axis, self.stride * size, self.extent and self._whole_blocks(size))

    def __mod__(self, size: int) -> "Index":
        self._whole_blocks(size)
        return Index(self.axis, self.stride, size)

    def _whole_blocks(self, size: int) -> int:
        blocks, rest = divmod(self.extent or 0, size)
        if rest:
            raise ValueError(f"the layout cuts a block of {self.extent} into blocks of {size}")
        return blocks


Layout = Callable[..., Sequence[Index]]


def by_vector(lanes: int) -> Layout:
    """The usual layout of a table of parameters: for each vector of channels, one vector for each column."""
    return lambda channel, column: (channel // lanes, column, channel % lanes)


def pack(values: Array, layout: Layout) -> Array:
    """Has one axis for each index that the layout gives. Zeros fill the last block of each axis.

    Where nothing needs filling, the result is a view: flattening it makes the only copy.
    """
    indices = layout(*map(Index, range(values.ndim)))
    # The positions of the indices in the unpacked order: axis by axis, outermost first.
    order = sorted(range(len(indices)), key=lambda at: (indices[at].axis, -indices[at].stride))
    shape: list[int] = []
    for axis in range(values.ndim):
        parts = [indices[at] for at in order if indices[at].axis == axis]
        block = _block_size(axis, parts)
        values = padded(values, axis, block)
        shape += [part.extent or values.shape[axis] // block for part in parts]
    return values.reshape(shape).transpose(np.argsort(order))


def _block_size(axis: int, parts: Sequence[Index]) -> int:
    """The stride of the axis's outermost index, once its parts are seen to give each element one place."""
    outer = [part.stride for part in parts if part.extent is None]
    ends = [part.stride * part.extent for part in parts if part.extent]
    if len(outer) != 1 or sorted(part.stride for part in parts) != sorted([1, *ends]):
        raise ValueError(f"the layout does not give each index of axis {axis} exactly one place")
    return outer[0]


def pack_panels(values: Array, width: int, layout: Layout) -> list[Array]:
    """Packs each `width` entries of the first axis on their own. The last panel may be narrower."""
    return [pack(values[start : start + width], layout) for start in range(0, len(values), width)]


def padded(values: Array, axis: int, multiple: int, fill: ArrayLike = 0) -> Array:
    """Extends an axis to a multiple. `fill` is broadcast over the new part."""
    extra = -values.shape[axis] % multiple
    if not extra:
        return values
    shape = (*values.shape[:axis], extra, *values.shape[axis + 1 :])
    return np.concatenate([values, np.full(shape, fill, values.dtype)], axis)


def overlapped(values: Array, lanes: int) -> Array:
    """Extends the first axis to whole vectors, for a kernel that moves its last vector back to fit."""
    return np.concatenate([values[: (len(values) - 1) // lanes * lanes], values[-lanes:]])


def as_bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint8)
