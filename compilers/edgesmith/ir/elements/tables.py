"""Constants that follow a formula: fills, counts and triangles."""

from collections.abc import Callable

import numpy as np

from edgesmith.ir.elements.facts import Facts
from edgesmith.ir.extents.size import Size, Sizes
from edgesmith.ir.tensor import INT64, Array
from edgesmith.ir.unbroadcast import unbroadcast

Formula = Callable[[Sizes, Facts], Size | float]


def number(value: Array) -> int | float:
    return float(value) if value.dtype.kind == "f" else int(value)


def formula_of(values: Array) -> Formula | None:
    values = unbroadcast(values)
    axes = [axis for axis, size in enumerate(values.shape) if size > 1]
    if not axes:
        return lambda index, facts: number(values.flat[0])
    triangle = _triangle(values.squeeze(), *axes) if len(axes) == 2 else None
    return (_affine(values, axes) if values.dtype.kind in "iu" else None) or triangle


def _affine(values: Array, axes: list[int]) -> Formula | None:
    if values.min() < -(2**31) or values.max() >= 2**31:
        return None
    differences = [np.diff(values.astype(INT64), axis=axis) for axis in axes]
    if any(each.min() != each.max() for each in differences):
        return None
    steps = {axis: int(each.flat[0]) for axis, each in zip(axes, differences, strict=True)}
    return lambda index, facts: sum(index[axis] * step for axis, step in steps.items()) + int(values.flat[0])


def _triangle(matrix: Array, rows: int, columns: int) -> Formula | None:
    """One value below some diagonal, and another from there on."""
    below, above = matrix[-1, 0], matrix[0, -1]
    edge = np.concatenate([matrix[:0:-1, 0], matrix[0]])  # an element of each diagonal
    if not np.all((edge == below) | (edge == above)):
        return None
    first = int(np.argmax(edge == above)) - (len(matrix) - 1)
    if not np.array_equal(
        matrix, np.where(np.tri(len(matrix), matrix.shape[1], first - 1, bool), below, above)
    ):
        return None
    return lambda index, facts: number(below if facts.less(index[columns] - index[rows], first) else above)
