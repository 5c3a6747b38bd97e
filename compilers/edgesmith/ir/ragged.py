"""Samples of different sizes in one array: each is padded with zeros, and "NAME.shape" has its true shape."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir.tensor import INT32, Array


def shapes_name(name: str) -> str:
    return f"{name}.shape"


def joined(samples: Sequence[Array], room: Sequence[int] | None = None) -> tuple[Array, Array]:
    """Along a new first axis, with their shapes. Each is padded to `room`, or else to the largest."""
    shapes = np.array([sample.shape for sample in samples], INT32).reshape(len(samples), -1)
    padded = np.zeros(
        (len(samples), *(room or shapes.max(axis=0))), np.result_type(*{x.dtype for x in samples})
    )
    for at, sample in enumerate(samples):
        padded[(at, *map(slice, sample.shape))] = sample
    return padded, shapes


def parted(name: str, padded: Array, arrays: Mapping[str, object]) -> list[Array]:
    """The inverse, for an array whose shapes may be among `arrays`."""
    if shapes_name(name) not in arrays:
        return [padded[at, ...] for at in range(len(padded))]
    shapes = np.asarray(arrays[shapes_name(name)])
    fits = shapes.dtype.kind in "iu" and shapes.shape == (len(padded), padded.ndim - 1)
    if not fits or np.any((shapes < 0) | (shapes > padded.shape[1:])):
        raise DataError(
            f'"{shapes_name(name)}" must hold a row of integers for each of the {len(padded)} samples of "{name}": '
            f"its true shape, within {list(padded.shape[1:])}."
        )
    return [padded[(at, *map(slice, shape), ...)] for at, shape in enumerate(shapes.tolist())]
