"""Raises the low end of a range to the least size at which the model has a result, as when a window must fit."""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import replace

from edgesmith.errors import ModelError
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size
from edgesmith.ir.ranges import Range


def narrowed(ranges: Sequence[Range], naturals: Iterable[tuple[Size, str]]) -> tuple[list[Range], list[str]]:
    """With notes. Each of `naturals` is a size that must not be negative, and grows with the ranges, and its node."""
    found, notes = {each.name: each for each in ranges}, {}
    for size, node in naturals:
        if sz.value_at(size, {name: each.low for name, each in found.items()}) >= 0:
            continue
        (name, *others) = sorted(sz.range_names(size))
        sizes = range(found[name].low, found[name].high + 1)
        least = (
            len(sizes) if others else bisect.bisect_left(sizes, 0, key=lambda n: sz.value_at(size, {name: n}))
        )
        if least == len(sizes):
            raise ModelError(f'node "{node}": its input is too short for it. Raise the range of "{name}".')
        found[name] = replace(found[name], low=sizes[least])
        notes[name] = (
            f'"{name}" starts at {sizes[least]}: below that, the input of node "{node}" is too short.'
        )
    return list(found.values()), list(notes.values())
