"""Turns a box of an array into one span of its elements, and that into work-groups."""

from collections.abc import Sequence

from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.extents.size import Size


def has_elements(box: Sequence[Extent]) -> Size:
    """1 or 0."""
    return sz.product(sz.less(first, stop) for first, stop in box)


def flat_span(box: Sequence[Extent], shape: Sequence[int]) -> Extent:
    """From the box's first element to its last, in row-major order. That of an empty box stops at 0."""
    first: Size = 0
    last: Size = 0
    for extent, size in zip(box, shape, strict=True):
        first, last = first * size + extent.first, last * size + extent.stop - 1
    return Extent(first, (last + 1) * has_elements(box))


def covering(span: Extent, tile: int, groups_per_tile: int = 1) -> Extent:
    """The work-groups of the tiles that hold a span."""
    first, stop = sz.quotient(span.first, tile), sz.quotient(span.stop + tile - 1, tile)
    return Extent(first * groups_per_tile, stop * groups_per_tile)


def only_if(condition: Size, span: Extent) -> Extent:
    return Extent(span.first, span.stop * condition)
