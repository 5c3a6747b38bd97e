"""Gives the inputs that have ranges the sizes of their data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from edgesmith.datasets.values import Input
from edgesmith.errors import DataError
from edgesmith.ir import Array, Tensor, ragged
from edgesmith.ir.ranges import suggests_batch
from edgesmith.ir.tensor import resized


class RangedAxis(NamedTuple):
    name: str
    low: int


RangedAxes = Mapping[int, RangedAxis]


def with_least_batch(port: Tensor, axes: RangedAxes) -> Tensor:
    """A ranged batch takes as few items in a run as it can."""
    is_batch = port.rank > 1 and 0 in axes and suggests_batch(axes[0].name)
    return replace(port, shape=resized(port.shape, 0, max(axes[0].low, 1))) if is_batch else port


def lone_length(port: Tensor, axes: RangedAxes, length: int) -> tuple[int, int] | None:
    """The ranged axis of this bound and its least size, if a sample of tokens or audio may have its own length."""
    found = [(axis, max(own.low, 1)) for axis, own in axes.items() if port.shape[axis] == length]
    return found[0] if len(found) == 1 else None


def sized_as(taker: Input, axes: RangedAxes, array: Array, layout: str | None) -> Input:
    """With the sizes that the array has along the ranged axes. Those are counted from its end."""
    shape, order = list(taker.port.shape), taker.axis_order(layout)
    for axis, own in axes.items():
        from_end = order.index(axis) - len(order)
        counts_items = not axis and len(order) > 1 and array.ndim <= len(order) and suggests_batch(own.name)
        if array.ndim >= -from_end and not counts_items:
            shape[axis] = array.shape[from_end]
    return replace(taker, port=replace(taker.port, shape=tuple(shape)))


def true_part(name: str, whole: Array, arrays: Mapping[str, Array], run: int) -> Array:
    """Of one run's array, if the data set has the true shapes of the array of this name."""
    if ragged.shapes_name(name) not in arrays:
        return whole
    shape = ragged.true_shapes(name, arrays[name], arrays)[run].tolist()
    if whole.shape[whole.ndim - len(shape) :] != arrays[name].shape[1:]:
        raise DataError(f'"{ragged.shapes_name(name)}" needs an array "{name}" in the model\'s own layout.')
    return ragged.corner(whole, shape)
