"""Rewrites the scalar statements for one element as vector statements for many."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from edgesmith.codegen.expr import (
    Apply,
    Expr,
    Load,
    Number,
    TableLookup,
    Variable,
    VectorLoad,
    number,
    subexpressions,
    substituted,
)
from edgesmith.codegen.loops import Assign, Declare, Fail, For, If, Piece, Statement, VectorStore
from edgesmith.ir import DType
from edgesmith.ir.tensor import INT32, UINT8

# How much a value grows from one lane to the next; None if its lanes are unrelated, so that it needs a vector.
Stride = int | None


class ScalarOnlyError(Exception):
    """A loop cannot be vectorised. The message completes "It is scalar, since ...", and may be empty."""

    @property
    def reason(self) -> str:
        return str(self) and f"It is scalar, since {self}."


@dataclass(eq=False)
class Part:
    """One of the vectors that are computed together. Only its first `count` lanes hold elements."""

    values: dict[
        str, Expr
    ]  # of the variables that vary: the first lane's for one with a stride, or else a vector
    count: int


class Widener:
    """`strides` names the variables that vary. All others are uniform, and are computed once for all parts."""

    def __init__(
        self,
        strides: Mapping[str, Stride],
        parts: Sequence[Part],
        lanes: int,
        adjacent: bool = True,
        accumulators: Collection[str] = (),
        first_part: int = 0,
    ) -> None:
        self.strides, self.parts, self.lanes = dict(strides), parts, lanes
        self.adjacent, self.accumulators, self.first_part = adjacent, accumulators, first_part
        self.dtypes: set[DType] = set()  # of all vectors so far

    def statements(self, body: Sequence[Statement]) -> list[Statement]:
        return [wide for statement in body for wide in self._statement(statement)]

    def _statement(self, statement: Statement) -> list[Statement]:
        match statement:
            case Declare():
                return self._declare(statement)
            case Assign(Load() as target, value):
                return self._store(target, value)
            case Assign(Variable(name=name), value) if name in self.strides:
                return [self._update(name, value, part) for part in self.parts]
            case If(condition, body) if not self._varies(condition):
                return [If(condition, self.statements(body))]
            case For(_, start, stop, _, body) if not (self._varies(start) or self._varies(stop)):
                return [replace(statement, body=self.statements(body), parallel=False)]
            case Fail():
                return [statement]
            case Assign():
                raise ScalarOnlyError("each step needs the result of the one before")
        raise ScalarOnlyError("its elements take different branches")

    def _declare(self, statement: Declare) -> list[Statement]:
        name, value = statement.variable.name, statement.value
        if not statement.mutable and not self._varies(value):
            return [statement]
        stride = self.strides[name] = None if statement.mutable else self._stride(value)
        declared: list[Statement] = []
        for at, part in enumerate(self.parts, self.first_part):
            if stride is None:
                vector = replace(statement.variable, name=f"{name}_{at}", lanes=self.lanes)
                declared.append(Declare(vector, self._value(value, part), statement.mutable))
                part.values[name] = vector
                self.dtypes.add(vector.dtype)
            else:
                part.values[name] = self._first(value, part)
        return declared

    def _update(self, name: str, value: Expr, part: Part) -> Assign:
        target, wide = part.values[name], self._value(value, part)
        assert isinstance(target, Variable)
        if name in self.accumulators and part.count < self.lanes:
            wide = Apply(wide.dtype, None, "merge", (wide, target, number(part.count)), lanes=self.lanes)
        return Assign(target, wide)

    def _store(self, target: Load, value: Expr) -> list[Statement]:
        if self._stride(target.index) != 1:
            raise ScalarOnlyError("it does not write neighbouring elements")
        self.dtypes.add(target.dtype)
        if self.lanes == 1:
            return [
                Assign(replace(target, index=self._first(target.index, p)), self._value(value, p))
                for p in self.parts
            ]
        pieces = [Piece(*self._place(target.index, p), self._value(value, p), p.count) for p in self.parts]
        return [VectorStore(target.array, self.lanes, pieces, self.adjacent)]

    def _value(self, expr: Expr, part: Part) -> Expr:
        """A vector, or a scalar if all its lanes are equal."""
        stride = self._stride(expr)
        if stride == 0 or self.lanes == 1:
            return self._first(expr, part)
        self.dtypes.add(expr.dtype)
        if stride is not None:
            return Apply(
                INT32, expr.bounds, "ramp", (self._first(expr, part), number(stride)), lanes=self.lanes
            )
        if isinstance(expr, Variable):
            return replace(part.values[expr.name], bounds=expr.bounds)
        if isinstance(expr, Load):
            return self._load(expr, part)
        assert isinstance(expr, Apply)
        return replace(expr, arguments=tuple(self._value(x, part) for x in expr.arguments), lanes=self.lanes)

    def _load(self, load: Load, part: Part) -> Load:
        array, index, lanes = (load.dtype, load.bounds, load.array, load.size), load.index, self.lanes
        if self._stride(index) == 1:
            return VectorLoad(*array, *self._place(index, part), part.count, lanes=lanes)
        is_byte_table = (load.size, load.dtype.itemsize) == (256, 1) and load.dtype.kind != "b"
        if is_byte_table and isinstance(index, Apply) and index.function == "cast":
            (byte,) = index.arguments
            if byte.dtype == UINT8:
                return TableLookup(*array, self._value(byte, part), lanes=lanes)
        indices = self._value(index, part)
        if part.count < lanes:  # the other lanes' indices are not proven in range
            indices = Apply(INT32, None, "merge", (indices, number(0), number(part.count)), lanes=lanes)
        return Load(*array, indices, lanes=lanes)

    def _place(self, index: Expr, part: Part) -> tuple[Expr, int]:
        """An index and an offset, for a contiguous access."""
        if not self.adjacent:
            return self._first(index, part), 0
        return self._first(index, self.parts[0]), self.parts.index(part) * self.lanes

    def _first(self, expr: Expr, part: Part) -> Expr:
        """Its value in the part's first lane."""
        return substituted(expr, part.values)

    def _varies(self, expr: Expr) -> bool:
        return any(isinstance(x, Variable) and x.name in self.strides for x in subexpressions(expr))

    def _stride(self, expr: Expr) -> Stride:
        return stride_of(expr, self.strides)


def stride_of(expr: Expr, strides: Mapping[str, Stride]) -> Stride:
    if isinstance(expr, Variable):
        return strides.get(expr.name, 0)
    if isinstance(expr, Load):
        return 0 if stride_of(expr.index, strides) == 0 else None
    if not isinstance(expr, Apply):
        return 0
    steps = [stride_of(argument, strides) for argument in expr.arguments]
    if all(step == 0 for step in steps):
        return 0
    match expr.dtype == INT32 and expr.function, steps, expr.arguments:
        case "add", [int(a), int(b)], _:
            return a + b
        case "sub", [int(a), int(b)], _:
            return a - b
        case ("mul", [int(a), _], (_, Number(value=factor))) | (
            "mul",
            [_, int(a)],
            (Number(value=factor), _),
        ):
            return a * int(factor)
    return None
