"""Proves that an operator's indices stay in range, and that it writes each output element exactly once."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from edgesmith.formats.nnl.faults import MAX_ENUMERATED, Fault, Place
from edgesmith.ir import Array, Node, Shape, ops
from edgesmith.ir.ops.custom import Store, tabulate
from edgesmith.ir.ops.terms import Bounds, Counter, Fold, Read, Term, ordered
from edgesmith.ir.tensor import INT64, limits

# Each counter's name in the source, and its first value there.
Labels = Mapping[Counter, tuple[str, int]]

_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "min": min, "max": max,
}  # fmt: skip


def bounds_of(node: Node, arguments: Sequence[Term]) -> Bounds | None:
    """The least and greatest value of an integer term. None for a float, and for an integer that may wrap."""
    if node.output.dtype.kind not in "iu":
        return None
    given = [term.bounds or limits(term.dtype) for term in arguments if term.dtype.kind != "f"]
    found = _bounds(node, given) if len(given) == len(arguments) else None
    least, greatest = limits(node.output.dtype)
    return found if found and least <= found[0] and found[1] <= greatest else None


def _bounds(node: Node, given: list[Bounds]) -> Bounds | None:
    (low, high), (least, most) = given[0], given[-1]
    match node.op:
        case ops.Binary(function) if function in _CORNERS:
            corners = [_CORNERS[function](a, b) for a in given[0] for b in given[1]]
            return min(corners), max(corners)
        case ops.Binary("div") if least > 0:
            corners = [abs(a) // b * (-1 if a < 0 else 1) for a in given[0] for b in given[1]]
            return min(corners), max(corners)
        case ops.Binary("rem") if least > 0:
            return max(min(low, 0), 1 - most), min(max(high, 0), most - 1)
        case ops.Unary("neg"):
            return -high, -low
        case ops.Unary("abs"):
            return max(low, -high, 0), max(high, -low)
        case ops.Select():
            return min(given[1][0], least), max(given[1][1], most)
        case ops.Clamp() as clamp:
            floor, ceiling = map(int, clamp.bounds(node.output.dtype))
            return min(max(low, floor), ceiling), min(max(high, floor), ceiling)
        case ops.Cast():
            return low, high
    return None


def require_in_range(index: Term, size: int, what: str, advice: str, labels: Labels) -> None:
    """Proves an index in range by its bounds or, where those are too wide, by trying all values of its counters."""
    if index.bounds and index.bounds[0] >= 0 and index.bounds[1] < size:
        return
    counters = [counter for counter in labels if counter in index.counters]
    if _is_data(index) or _count(counters) > MAX_ENUMERATED:
        reach = f"from {index.bounds[0]} to {index.bounds[1]}" if index.bounds else "any number"
        raise Fault(f"the index can be {reach}, but {what} has size {size}", advice)
    (values,) = tabulate([index], counters)
    values = np.broadcast_to(values, [counter.count for counter in counters])
    outside = (values < 0) | (values >= size)
    if outside.any():
        first = int(outside.argmax())
        when = _when(counters, first, labels)
        raise Fault(f"the index is {values.flat[first]}{when}, but {what} has size {size}", advice)


def require_written_once(
    name: str, shape: Shape, stores: Mapping[Store, Place], declared: Place, labels: Labels
) -> None:
    """Indices are already known to be in range."""
    for store, place in stores.items():
        _require_own_elements(name, store, place, labels)
    if len(stores) == 1 and all(_is_plain(store, shape) for store in stores):
        return
    if max(math.prod(shape), sum(_count(store.counters) for store in stores)) > MAX_ENUMERATED:
        cause = f"these writes are over the limit of {MAX_ENUMERATED:,} that can be checked one by one"
        raise Fault(cause, f"Write {name} once, with one loop variable for each axis.", declared)
    # For each element: which write it was, counted through all stores; -1 for none.
    writer = np.full(math.prod(shape), -1, np.int32)
    done = 0
    for store, place in stores.items():
        targets = _targets(store, shape)
        turns = np.arange(done, done + targets.size, dtype=np.int32)
        earlier = writer[targets]
        writer[targets] = turns
        rivals = np.where(earlier >= 0, earlier, writer[targets])
        if (racing := rivals != turns).any():
            at = int(racing.argmax())
            both = " and ".join(_write(stores, int(turn), labels) for turn in sorted((rivals[at], turns[at])))
            cause = f"{_element(name, shape, int(targets[at]))} is written twice: {both}"
            raise Fault(cause, "Parallel writes would race. Give each its own element, or use sum.", place)
        done += targets.size
    if (missing := writer < 0).any():
        cause = f"{_element(name, shape, int(missing.argmax()))} is never written"
        advice = f"Extend the loops, or add one for the rest: {missing.sum():,} of {missing.size:,} elements."
        raise Fault(cause, advice, declared)


def _require_own_elements(name: str, store: Store, place: Place, labels: Labels) -> None:
    if any(map(_is_data, store.index)):
        advice = "Index it by loop variables alone, or use scatter."
        raise Fault(f"where {name} is written depends on data, so writes could race", advice, place)
    for counter in store.counters:
        if not any(counter in term.counters for term in store.index):
            variable = labels[counter][0]
            cause = f'every value of "{variable}" writes the same element of {name}, so they race'
            advice = f'Use "{variable}" in the index, or add up with sum(... for {variable} in ...).'
            raise Fault(cause, advice, place)


def _is_plain(store: Store, shape: Shape) -> bool:
    """Whether each axis is indexed by its own loop counter, which covers the whole axis."""
    axes = [(term, size) for term, size in zip(store.index, shape, strict=True) if size != 1]
    fits = all(isinstance(term, Counter) and term.count == size for term, size in axes)
    return fits and len({term for term, _ in axes}) == len(axes) == len(store.counters)


def _is_data(index: Term) -> bool:
    return any(isinstance(term, Read | Fold) for term in ordered([index]))


def _count(counters: Sequence[Counter]) -> int:
    return math.prod(counter.count for counter in counters)


def _targets(store: Store, shape: Shape) -> Array:
    flat = np.zeros((), INT64)
    for values, size in zip(tabulate(store.index, store.counters), shape, strict=True):
        flat = flat * size + values
    return np.broadcast_to(flat, [counter.count for counter in store.counters]).ravel()


def _when(counters: Sequence[Counter], turn: int, labels: Labels) -> str:
    values = np.unravel_index(turn, [counter.count for counter in counters])
    pairs = [f"{labels[c][0]} = {labels[c][1] + value}" for c, value in zip(counters, values, strict=True)]
    return f" when {', '.join(pairs)}" if pairs else ""


def _write(stores: Mapping[Store, Place], turn: int, labels: Labels) -> str:
    for store, place in stores.items():
        if turn < _count(store.counters):
            return f"on line {place.line}{_when(store.counters, turn, labels)}"
        turn -= _count(store.counters)
    raise AssertionError("every turn belongs to a store")


def _element(name: str, shape: Shape, flat: int) -> str:
    return f"{name}{list(map(int, np.unravel_index(flat, shape)))}"
