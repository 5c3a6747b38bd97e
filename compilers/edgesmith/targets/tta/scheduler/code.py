"""The scheduler's input: sequential operations on variables, in counted loops, conditions and procedures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

WORD = 32


@dataclass(eq=False)
class Variable:
    """A virtual register. Without `bits`, it is as wide as the values assigned to it."""

    bits: int | None = None


@dataclass(frozen=True)
class Symbol:
    """Some bits of an address, or of the distance between two, which only the final layout gives."""

    label: str
    bits: int
    since: str | None = None
    shift: int = 0


Constant = int | Symbol
Operand = Variable | Constant


@dataclass(eq=False)
class Apply:
    name: str
    operands: tuple[Operand, ...]
    results: tuple[Variable, ...]
    unit: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()


@dataclass(eq=False)
class Assign:
    target: Variable
    source: Operand


@dataclass(eq=False)
class Loop:
    count: Variable | int
    at_least: int
    name: str = ""
    body: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class When:
    condition: Variable
    body: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class Repeat:
    condition: Variable
    body: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class Region:
    name: str
    body: list["Statement"] = field(default_factory=list)


@dataclass(eq=False)
class ProcedureCall:
    procedure: str


Statement = Apply | Assign | Loop | When | Repeat | Region | ProcedureCall


class Code:
    """Builds a program with sequential semantics: each statement ends before the next begins."""

    def __init__(self) -> None:
        self.main: list[Statement] = []
        self.procedures: dict[str, list[Statement]] = {}
        self._open = [self.main]

    def op(
        self,
        name: str,
        *operands: Operand,
        unit: str | None = None,
        into: Variable | None = None,
        bits: int | None = None,
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
    ) -> Variable:
        """An operation with one result. `reads` and `writes` add to the state that the machine declares for it."""
        result = into or Variable(bits)
        self.do(name, *operands, unit=unit, results=(result,), reads=reads, writes=writes)
        return result

    def do(
        self,
        name: str,
        *operands: Operand,
        unit: str | None = None,
        results: Sequence[Variable] = (),
        reads: Sequence[str] = (),
        writes: Sequence[str] = (),
    ) -> None:
        """An operation with any number of results. Operands left off the end are ones whose value does not matter."""
        self._open[-1].append(Apply(name, operands, tuple(results), unit, tuple(reads), tuple(writes)))

    def variable(self, initial: Operand, bits: int | None = None) -> Variable:
        variable = Variable(bits)
        self.assign(variable, initial)
        return variable

    def assign(self, target: Variable, source: Operand) -> None:
        self._open[-1].append(Assign(target, source))

    def call(self, procedure: str) -> None:
        """Arguments and results pass in variables, which all procedures share. There is no recursion."""
        self._open[-1].append(ProcedureCall(procedure))

    @contextmanager
    def loop(self, count: Variable | int, at_least: int = 1, name: str = "") -> Iterator[None]:
        """Runs `count` times. For a variable count, promise `at_least` (1 or more): so many iterations can overlap."""
        loop = Loop(count, count if isinstance(count, int) else at_least, name)
        yield from self._inside(loop)

    @contextmanager
    def when(self, condition: Variable) -> Iterator[None]:
        """Runs if bit 0 of the condition is set."""
        yield from self._inside(When(condition))

    @contextmanager
    def repeat(self) -> Iterator[Variable]:
        """Runs once, and again while the body leaves bit 0 of the yielded variable set."""
        repeat = Repeat(Variable())
        for _ in self._inside(repeat):
            yield repeat.condition

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        """The simulator counts these cycles, and those of procedures called from here, under this name."""
        yield from self._inside(Region(name))

    @contextmanager
    def procedure(self, name: str) -> Iterator[None]:
        self._open.append(self.procedures.setdefault(name, []))
        yield
        self._open.pop()

    def _inside(self, statement: Loop | When | Repeat | Region) -> Iterator[None]:
        self._open[-1].append(statement)
        self._open.append(statement.body)
        yield
        self._open.pop()
