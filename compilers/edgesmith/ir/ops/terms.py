"""The scalar expressions in a custom operator's loops. They form a DAG, and each is defined everywhere."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from edgesmith.ir.graph import Node
from edgesmith.ir.tensor import Array, DType

Bounds = tuple[int, int]
FoldKind = Literal["sum", "prod", "min", "max"]


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    dtype: DType
    bounds: Bounds | None  # inclusive, for an integer that cannot have wrapped

    @property
    def parts(self) -> tuple["Term", ...]:
        return ()

    @cached_property
    def counters(self) -> frozenset["Counter"]:
        """The counters of the enclosing loops on which its value depends."""
        return frozenset().union(*(part.counters for part in self.parts))


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Term):
    value: Array


@dataclass(frozen=True, eq=False, repr=False)
class Counter(Term):
    """A loop's variable, from 0 up to `count`."""

    count: int

    @cached_property
    def counters(self) -> frozenset["Counter"]:
        return frozenset([self])


@dataclass(frozen=True, eq=False, repr=False)
class Read(Term):
    """An element of the operator's input at `position`. Without `outside`, the index is always in range."""

    position: int
    index: tuple[Term, ...]
    outside: Term | None = None

    @property
    def parts(self) -> tuple[Term, ...]:
        return (*self.index, self.outside) if self.outside else self.index


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Term):
    """An element-wise node on scalars."""

    node: Node
    arguments: tuple[Term, ...]

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.arguments

    @property
    def function(self) -> str:
        return getattr(self.node.op, "function", type(self.node.op).__name__.lower())


@dataclass(frozen=True, eq=False, repr=False)
class Fold(Term):
    kind: FoldKind
    counter: Counter
    body: Term

    @property
    def parts(self) -> tuple[Term, ...]:
        return (self.body,)

    @cached_property
    def counters(self) -> frozenset[Counter]:
        return self.body.counters - {self.counter}


def ordered(roots: Iterable[Term]) -> list[Term]:
    """The roots and all their subterms, each once, in topological order."""
    done: dict[Term, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        term, expanded = stack.pop()
        if expanded:
            done[term] = None
        elif term not in done:
            stack += [(term, True), *((part, False) for part in reversed(term.parts))]
    return list(done)


def due(roots: Iterable[Term], known: Container[Term]) -> Iterator[Term]:
    """The terms that can be computed once these counters are known. Others belong inside a fold's loop."""
    for term in ordered(roots):
        if all(counter in known for counter in term.counters) and term not in known:
            yield term
