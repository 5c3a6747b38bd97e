"""Samples of different sizes in one array: each is padded with zeros, and "NAME.shape" has its true shape."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import EllipsisType

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir.tensor import INT32, Array


def shapes_name(name: str) -> str:
    return f"{name}.shape"


def corner(array: Array, shape: Sequence[int]) -> Array:
    """A view of the start of each of its last axes."""
    index: list[EllipsisType | slice] = [...]
    return array[tuple(index + [slice(size) for size in shape])]


def joined(samples: Sequence[Array]) -> tuple[Array, Array]:
    """Along a new first axis, with their shapes. Each is padded to the largest."""
    shapes = np.array([sample.shape for sample in samples], INT32).reshape(len(samples), -1)
    padded = np.zeros((len(samples), *shapes.max(axis=0)), np.result_type(*{x.dtype for x in samples}))
    for at, sample in enumerate(samples):
        corner(padded[at, ...], sample.shape)[...] = sample
    return padded, shapes


def stack(runs: Sequence[Mapping[str, Array]], ragged: Collection[str]) -> dict[str, Array]:
    """The runs' arrays along a new first axis. Those named in `ragged` are padded, and gain their shapes."""
    arrays, shapes = {}, {}
    for name in runs[0]:
        if name in ragged:
            arrays[name], shapes[shapes_name(name)] = joined([run[name] for run in runs])
        else:
            arrays[name] = np.stack([run[name] for run in runs])
    return arrays | shapes


def parted(name: str, padded: Array, arrays: Mapping[str, object]) -> list[Array]:
    """The inverse, for an array whose shapes may be among `arrays`."""
    if shapes_name(name) not in arrays:
        return [padded[at, ...] for at in range(len(padded))]
    shapes = true_shapes(name, padded, arrays).tolist()
    return [corner(padded[at, ...], shape) for at, shape in enumerate(shapes)]


def trimmed(arrays: Mapping[str, Array], names: Iterable[str]) -> dict[str, Array]:
    """With the arrays of these names padded to their largest sample only."""
    longest = {name: arrays[shapes_name(name)].max(axis=0) for name in names if shapes_name(name) in arrays}
    return {
        name: corner(array, longest[name]) if name in longest else array for name, array in arrays.items()
    }


def true_shapes(name: str, padded: Array, arrays: Mapping[str, object]) -> Array:
    shapes = np.asarray(arrays[shapes_name(name)])
    fits = shapes.dtype.kind in "iu" and shapes.shape == (len(padded), padded.ndim - 1)
    if not fits or np.any((shapes < 0) | (shapes > padded.shape[1:])):
        raise DataError(
            f'"{shapes_name(name)}" must hold a row of integers for each of the {len(padded)} samples of "{name}": '
            f"its true shape, within {list(padded.shape[1:])}."
        )
    return shapes
