"""Dimensions whose size each run chooses, within a range."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from edgesmith.errors import DataError, SizeError
from edgesmith.ir.tensor import Tensor

# The name of a range, from 0 to 1, that a target may add: at 1, a run needs only the last row of each ranged output.
LAST_ROW_ONLY = "(last row only)"
_LITTLE_WAY = 6
BATCH = "batch"
_SHORT_BATCH_NAMES = ("n", "b", "bs")


@dataclass(frozen=True)
class Range:
    """A run's size is in `tensor`, an int32[1] that is an input or a state; or else it is `offset` plus its `parts`."""

    name: str
    low: int
    high: int
    tensor: Tensor | None = None
    parts: tuple[str, ...] = ()  # the names of ranges that are no sums
    offset: int = 0


class AnyRange(Protocol):
    """A `Range`, or a report's record of one."""

    @property
    def name(self) -> str: ...
    @property
    def low(self) -> int: ...
    @property
    def high(self) -> int: ...
    @property
    def parts(self) -> Sequence[str]: ...
    @property
    def offset(self) -> int: ...


def says_batch(dimension: object) -> bool:
    return isinstance(dimension, str) and BATCH in dimension.lower()


def suggests_batch(dimension: object) -> bool:
    """Also true of a short name such as N, which may just as well count steps or points."""
    return says_batch(dimension) or str(dimension).lower() in _SHORT_BATCH_NAMES


def sizes_in_shapes(arrays: Iterable[tuple[str, Sequence[str | None], Sequence[int]]]) -> dict[str, int]:
    """The size of each range, from each array's name, the range of each of its axes, and its shape."""
    found: dict[str, tuple[int, str]] = {}
    for array, names, shape in arrays:
        for name, size in zip(names, shape, strict=False):
            if name is not None and (first := found.setdefault(name, (size, array)))[0] != size:
                raise DataError(
                    f'"{name}" is {first[0]} in input "{first[1]}", but {size} in input "{array}".'
                )
    return {name: size for name, (size, _) in found.items()}


def true_shape(
    bound: Sequence[int], names: Sequence[str | None], sizes: Mapping[str, int]
) -> tuple[int, ...]:
    """`names` has the range of each axis, or of the first ones."""
    axes = itertools.zip_longest(bound, names)
    return tuple(size if name is None else sizes[name] for size, name in axes)


def sample_sizes(
    ranges: Sequence[AnyRange], fixed: Mapping[str, int], share: float | None = None
) -> dict[str, int]:
    """Valid sizes of all ranges. Those not `fixed` are this share of the way up their range, or else a little way."""
    sizes = {x.name: fixed.get(x.name, x.low) for x in ranges if not x.parts}
    for each in (x for x in ranges if not x.parts and x.name not in fixed):
        span = each.high - each.low
        step = min(span // 2, _LITTLE_WAY) if share is None else round(span * share)
        totals = with_sums(ranges, sizes)
        sums = [(x.low - totals[x.name], x.high - totals[x.name]) for x in ranges if each.name in x.parts]
        step = min([span, max([step, *(least for least, _ in sums)]), *(most for _, most in sums)])
        sizes[each.name] += max(step, 0)
    return with_sums(ranges, sizes)


def with_sums(ranges: Sequence[AnyRange], sizes: Mapping[str, int]) -> dict[str, int]:
    """The sizes of all ranges, from those of the ones that are no sums."""
    sums = {each.name: each.offset + sum(sizes[part] for part in each.parts) for each in ranges if each.parts}
    for name, total in sums.items():
        if sizes.get(name, total) != total:
            raise DataError(f'"{name}" is {sizes[name]} in the inputs, but its terms add up to {total}.')
    return {**sizes, **sums}


def require_within(ranges: Sequence[AnyRange], sizes: Mapping[str, int], kept: Iterable[str] = ()) -> None:
    """Of those ranges that have a size here. The sizes that are `kept` are a state's."""
    kept = set(kept)
    for each in ranges:
        size = sizes.get(each.name, each.low)
        if not each.low <= size <= each.high:
            is_full = size > each.high and not kept.isdisjoint([each.name, *each.parts])
            advice = "The cache is full: reset the state, or compile" if is_full else "Compile"
            raise SizeError(
                f'"{each.name}" is {size}, outside its range of {each.low}..{each.high}. '
                f"{advice} the model with a wider range.",
                dimension=each.name,
                size=size,
                low=each.low,
                high=each.high,
            )
