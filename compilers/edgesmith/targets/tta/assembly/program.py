"""A program of moves, with every name resolved: what the assembler and the scheduler make, and the encoder takes."""

from dataclasses import dataclass, field

from edgesmith.errors import EdgesmithError
from edgesmith.targets.tta.machine import ALWAYS, Guard, Machine, Port, Register, UnitPort


class ProgramError(EdgesmithError):
    """A program is malformed, or does not fit its machine."""


@dataclass(frozen=True)
class Terminal:
    """One end of a move: a register through a port of its file, or a unit's port and the operation that it starts."""

    unit: str
    port: str
    index: int | None = None
    operation: str | None = None

    @property
    def cell(self) -> Register | UnitPort:
        return UnitPort(self.unit, self.port) if self.index is None else Register(self.unit, self.index)

    def port_in(self, machine: Machine) -> Port:
        owner = machine.units[self.unit] if self.index is None else machine.files[self.unit]
        return next(port for port in owner.ports if port.name == self.port)

    def __str__(self) -> str:
        last = self.operation if self.index is None else self.index
        return f"{self.unit}.{self.port}" + ("" if last is None else f".{last}")


@dataclass(frozen=True)
class Move:
    """An immediate source is the number that its bus extends it to, so negative only on a signed bus."""

    source: Terminal | int
    destination: Terminal
    guard: Guard = ALWAYS


@dataclass(frozen=True)
class Instruction:
    """`moves` has an entry for each bus. `region`, an index into the program's, starts counting under that name."""

    moves: tuple[Move | None, ...]
    template: str
    immediates: tuple[tuple[Register, int], ...] = ()
    region: int | None = None


@dataclass(frozen=True)
class Data:
    """The first values of some memory, one for each addressable unit."""

    space: str
    address: int
    values: tuple[int, ...]


@dataclass(frozen=True)
class PipelinedLoop:
    """A new iteration starts every `interval` instructions, and `stages` of them overlap."""

    name: str
    address: int  # of the part that repeats
    interval: int
    stages: int


@dataclass(frozen=True)
class Program:
    instructions: tuple[Instruction, ...]
    labels: dict[str, int] = field(default_factory=dict)
    data: tuple[Data, ...] = ()
    regions: tuple[str, ...] = ("program",)
    loops: tuple[PipelinedLoop, ...] = ()
    entry: int = 0
    notes: tuple[str, ...] = ()


def cut(value: int, bits: int, signed: bool) -> int:
    """Truncates a value to a field of so many bits."""
    value &= (1 << bits) - 1
    return value - (1 << bits) if signed and bits and value >> (bits - 1) else value
