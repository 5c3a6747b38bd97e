"""An operator that a user wrote as parallel loops and reductions over tensor indices."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import require
from edgesmith.ir.ops.terms import Apply, Constant, Counter, Fold, Read, Term, due, ordered
from edgesmith.ir.tensor import DOUBLE, FLOAT, INT32, Array, DType, Shape, Tensor
from edgesmith.ir.window import Span

# The interpreter takes as many steps of a fold at once as fit in this many elements.
_CHUNK = 1 << 21
_FOLDS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True, eq=False)
class Store:
    """output[index] = value, for every value of the counters, outermost first."""

    counters: tuple[Counter, ...]
    index: tuple[Term, ...]
    value: Term

    @property
    def roots(self) -> tuple[Term, ...]:
        return (*self.index, self.value)


@dataclass(frozen=True, eq=False)
class Nest:
    """Its stores write each element of the output once. Whoever builds it has proven that."""

    inputs: tuple[tuple[Shape, DType], ...]
    stores: tuple[Store, ...]

    def executions(self) -> Iterator[tuple[Term, int]]:
        """Each term, with how often it is computed."""
        for store in self.stores:
            times = math.prod(counter.count for counter in store.counters)
            yield from _executions(store.roots, set(store.counters), times)

    @cached_property
    def macs(self) -> int:
        """One for each product that a sum adds up."""
        return sum(
            times * term.counter.count
            for term, times in self.executions()
            if isinstance(term, Fold) and term.kind == "sum"
            if isinstance(term.body, Apply) and term.body.function == "mul"
        )

    def __str__(self) -> str:
        return "; ".join("x".join(str(c.count) for c in store.counters) or "1" for store in self.stores)


def _executions(roots: Sequence[Term], known: set[Term], times: int) -> Iterator[tuple[Term, int]]:
    for term in due(roots, known):
        yield term, times
        if isinstance(term, Fold):
            yield from _executions([term.body], known | {term.counter}, times * term.counter.count)
        known.add(term)


@dataclass(frozen=True)
class Custom(Op):
    name: str
    shape: Shape
    dtype: DType
    loops: Nest

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        given = tuple((x.shape, x.dtype) for x in inputs)
        require(given == self.loops.inputs, "its inputs are not those that its loops were checked for")
        return self.shape, self.dtype

    def evaluate(self, node: Node, *values: Array) -> Array:
        y = np.empty(self.shape, self.dtype)
        for store in self.loops.stores:
            *index, value = np.broadcast_arrays(*tabulate(store.roots, store.counters, values))
            y[tuple(index)] = value
        return y

    def macs(self, node: Node) -> int:
        return self.loops.macs

    def uses_double(self, node: Node) -> bool:
        return super().uses_double(node) or any(term.dtype == DOUBLE for term, _ in self.loops.executions())

    def spans(self, node: Node, axis: int) -> dict[int, Span] | None:
        windows: dict[tuple[int, int], list[_Window | None]] = {}
        for store in self.loops.stores:
            row = store.index[axis]
            if not isinstance(row, Counter) or row.count != self.shape[axis]:
                return None
            terms = ordered(store.roots)
            forms = _windows(terms, row)
            for read in terms:
                if isinstance(read, Read) and (along := node.inputs[read.position].outer_axis) is not None:
                    windows.setdefault((read.position, along), []).append(forms[read.index[along]])
        return {at: span for (at, along), seen in windows.items() if (span := _covering(along, seen))}


# (stride, low, high): an index that is stride * row plus an offset from low to high.
_Window = tuple[int, int, int]


def _windows(terms: Sequence[Term], row: Counter) -> dict[Term, _Window | None]:
    forms: dict[Term, _Window | None] = {}
    for term in terms:
        forms[term] = None
        if term is row:
            forms[term] = (1, 0, 0)
        elif term.bounds and row not in term.counters:
            forms[term] = (0, *term.bounds)
        elif term.bounds and isinstance(term, Apply) and term.function in ("add", "sub", "mul"):
            a, b = (forms[argument] for argument in term.arguments)
            forms[term] = _combined(term.function, a, b) if a and b else None
    return forms


def _combined(function: str, a: _Window, b: _Window) -> _Window | None:
    if function == "add":
        return a[0] + b[0], a[1] + b[1], a[2] + b[2]
    if function == "sub":
        return a[0] - b[0], a[1] - b[2], a[2] - b[1]
    (stride, low, high), (moves, factor, greatest) = (a, b) if a[0] else (b, a)
    if moves or factor != greatest or factor < 0:
        return None
    return stride * factor, low * factor, high * factor


def _covering(axis: int, seen: Sequence[_Window | None]) -> Span | None:
    windows = [window for window in seen if window]
    strides = {window[0] for window in windows}
    if len(windows) < len(seen) or len(strides) > 1 or min(strides) < 1:
        return None
    low, high = min(window[1] for window in windows), max(window[2] for window in windows)
    return Span(axis, high - low + 1, min(strides), -low)


def tabulate(roots: Sequence[Term], counters: Sequence[Counter], inputs: Sequence[Array] = ()) -> list[Array]:
    """The roots' values, as arrays that broadcast over one axis for each counter."""
    places = np.indices([counter.count for counter in counters], INT32, sparse=True)
    known: dict[Term, Array] = dict(zip(counters, places, strict=True))
    with np.errstate(all="ignore"):
        _compute(roots, known, tuple(counter.count for counter in counters), inputs)
    return [known[root] for root in roots]


def _compute(roots: Sequence[Term], known: dict[Term, Array], grid: Shape, inputs: Sequence[Array]) -> None:
    for term in due(roots, known):
        if isinstance(term, Constant):
            value = term.value
        elif isinstance(term, Apply):
            value = term.node.op.evaluate(term.node, *(known[argument] for argument in term.arguments))
        elif isinstance(term, Read):
            value = _read(term, inputs[term.position], known)
        else:
            assert isinstance(term, Fold)
            value = _fold(term, known, grid, inputs)
        known[term] = np.asarray(value).astype(term.dtype, copy=False)


def _read(read: Read, x: Array, known: Mapping[Term, Array]) -> Array:
    index = [known[term] for term in read.index]
    if read.outside is None:
        return np.asarray(x[tuple(index)])
    nearest = [np.clip(at, 0, size - 1) for at, size in zip(index, x.shape, strict=True)]
    inside = np.ones((), bool)
    for at, near in zip(index, nearest, strict=True):
        inside = inside & (at == near)
    return np.where(inside, x[tuple(nearest)], known[read.outside])


def _fold(fold: Fold, known: Mapping[Term, Array], grid: Shape, inputs: Sequence[Array]) -> Array:
    """The fold's counter takes a new first axis."""
    combine, count = _FOLDS[fold.kind], fold.counter.count
    step = max(1, _CHUNK // math.prod(grid))
    total: Array | None = None
    for start in range(0, count, step):
        places = np.arange(start, min(start + step, count), dtype=INT32).reshape(-1, *(1,) * len(grid))
        inner = {**known, fold.counter: places}
        _compute([fold.body], inner, (len(places), *grid), inputs)
        body = np.broadcast_arrays(inner[fold.body], places)[0]
        part = combine.reduce(body, axis=0, dtype=np.float64 if fold.dtype == FLOAT else fold.dtype)
        total = part if total is None else combine(total, part)
    return np.asarray(total)
