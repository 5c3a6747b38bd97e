"""A machine as the scheduler sees it: places that hold values, the links between them, and operations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgesmith.targets.tta.assembly import Terminal
from edgesmith.targets.tta.assembly.program import cut
from edgesmith.targets.tta.machine import (
    ALWAYS,
    FunctionUnit,
    Guard,
    ImmediateUnit,
    Machine,
    MachineError,
    Operation,
    Port,
    Register,
    Template,
    UnitPort,
)
from edgesmith.targets.tta.scheduler import operations
from edgesmith.targets.tta.scheduler.code import WORD, Apply, Constant, Symbol

UNREACHABLE = 99


@dataclass(eq=False)
class Place:
    """A register file, or a unit's port. Its cells are all connected alike."""

    owner: str
    width: int
    ports: tuple[Port, ...]
    is_file: bool
    cells: list["Cell"] = field(default_factory=list)

    def __str__(self) -> str:
        return self.owner if self.is_file else f"{self.owner}.{self.ports[0].name}"


@dataclass(eq=False)
class Cell:
    place: Place
    index: int | None = None

    def terminal(self, port: Port, operation: str | None = None) -> Terminal:
        return Terminal(self.place.owner, port.name, self.index, operation)


class Link(NamedTuple):
    source: Port | None  # None for an immediate
    destination: Port
    buses: int  # a bit for each


@dataclass(eq=False)
class Binding:
    """An operation on one unit."""

    unit: str
    name: str
    trigger: Cell
    inputs: tuple[Cell, ...]
    outputs: tuple[tuple[Cell, int], ...]  # with latencies
    holds: tuple[tuple[str, int, int], ...]  # resource, start, cycles
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    settles: int

    @property
    def span(self) -> int:
        """Cycles from the trigger until the operation has finished."""
        ends = [start + cycles for resource, start, cycles in self.holds if resource != operations.CONTROL]
        return max([self.settles, *ends, *(latency for _, latency in self.outputs)])


class GuardOption(NamedTuple):
    guard: Guard
    cell: Cell
    delay: int
    buses: int


class ResourceGraph:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.bus_bit = {bus.name: 1 << at for at, bus in enumerate(machine.buses)}
        self.unguarded = sum(
            self.bus_bit[bus.name] for bus in machine.buses if ALWAYS in (bus.guards or (ALWAYS,))
        )
        self.cells: dict[Register | UnitPort, Cell] = {}
        self.files: list[Place] = []  # those that may hold a program's values
        self._add_places()
        self.bindings: dict[str, list[Binding]] = defaultdict(list)
        for at, unit in enumerate(machine.units.values()):
            for operation in unit.operations if unit.trigger else ():
                self.bindings[operation.name].append(self._binding(at, unit, operation))
        self._links: dict[tuple[Place | Constant, Place, int], list[Link]] = {}
        self._distances: dict[tuple[Place, int], dict[Place, int]] = {}
        wide = [file for file in self.files if file.width >= WORD]
        self._word_places = wide or [cell.place for cell in self.cells.values() if cell.place.width >= WORD]
        self.guards = self._jump_guards()
        # Templates that write a single immediate unit, the narrowest first.
        alone = [next(iter(written.items())) for written in machine.templates.values() if len(written) == 1]
        units = {unit.name: unit for unit in machine.immediate_units}
        self.long_forms = sorted(
            ((units[name], form) for name, form in alone), key=lambda pair: pair[1].width
        )
        # The bits of a number without sign that a short immediate can bring to a register, and so to anywhere.
        self.short_bits = max(
            bits for bits in range(WORD + 1) if bits == 0 or self.is_short(Symbol("", bits))
        )

    def _add_places(self) -> None:
        for file in self.machine.files.values():
            place = Place(file.name, file.width, file.ports, is_file=True)
            self.cells |= {Register(file.name, index): Cell(place, index) for index in range(file.size)}
            place.cells = [
                self.cells[Register(file.name, index)] for index in range(file.zero_register, file.size)
            ]
            if not self._is_closed(place) and any(port.output for port in file.ports):
                self.files.append(place)
        self.files.sort(key=lambda place: place.width)
        for unit in self.machine.units.values():
            for port in unit.ports:
                self.cells[UnitPort(unit.name, port.name)] = Cell(
                    Place(unit.name, port.width, (port,), is_file=False)
                )

    def _is_closed(self, place: Place) -> bool:
        file = self.machine.files[place.owner]
        return file.reserved or isinstance(file, ImmediateUnit) or not any(port.input for port in file.ports)

    def _binding(self, number: int, unit: FunctionUnit, operation: Operation) -> Binding:
        def cell(port: str) -> Cell:
            return self.cells[UnitPort(unit.name, port)]

        assert unit.trigger
        holds = [(f"{unit.name}.{hold.resource}", hold.start, hold.cycles) for hold in operation.holds]
        if unit is self.machine.control:
            holds.append((operations.CONTROL, 0, self.machine.control.delay_slots + 1))
        space = self.machine.spaces.get(unit.address_space or "")
        if space and space.ports and operation.name in operations.LOADS | operations.STORES:
            holds.append((f"port {number % space.ports} of {space.name}", 0, 1))
        return Binding(
            unit.name,
            operation.name,
            cell(unit.trigger.name),
            tuple(map(cell, operation.inputs)),
            tuple((cell(result.port), result.latency) for result in operation.outputs),
            tuple(holds),
            *operations.state_of(unit, operation),
            operation.settles,
        )

    def _jump_guards(self) -> list[GuardOption]:
        jumps = self.bindings.get("jump")
        socket = jumps[0].trigger.place.ports[0].input if jumps else None
        buses: dict[Guard, int] = defaultdict(int)
        for bus in self.machine.buses:
            for guard in bus.guards if socket and bus.name in socket.buses else ():
                buses[guard] |= self.bus_bit[bus.name]
        options = [
            GuardOption(guard, self.cells[guard.watches], self.machine.guard_delay(guard.watches), mask)
            for guard, mask in buses.items()
            if guard.watches
        ]
        ports = [option for option in options if not option.cell.place.is_file]
        registers = [o for o in options if o.cell in o.cell.place.cells and not self._is_closed(o.cell.place)]
        return ports + sorted(registers, key=lambda option: option.cell.place.width)

    def candidates(self, apply: Apply) -> list[Binding]:
        """The units that could run the operation. State belongs to one unit, so all that touch it get the same."""
        found = [each for each in self.bindings.get(apply.name, ()) if apply.unit in (None, each.unit)]
        if not found:
            lacking = f"Unit {apply.unit} does not have" if apply.unit else "No function unit has"
            raise MachineError(f"{lacking} the operation {apply.name}, which the program needs.")
        found = [
            b for b in found if len(b.inputs) >= len(apply.operands) and len(b.outputs) >= len(apply.results)
        ]
        if not found:
            raise MachineError(
                f"The program needs {apply.name} with {len(apply.operands)} operands and {len(apply.results)} "
                "results, and the machine's has fewer."
            )
        return [each for each in found if (each.reads, each.writes) == (found[0].reads, found[0].writes)]

    def links(self, source: Place | Constant, destination: Place, bits: int) -> list[Link]:
        """The ways to move so many bits in one step."""
        key = (source, destination, bits)
        if key not in self._links:
            starts: list[tuple[Port | None, int]] = []
            if not isinstance(source, Place):
                starts = [(None, self._carrying(source, destination))]
            elif bits <= destination.width:
                wide = sum(self.bus_bit[bus.name] for bus in self.machine.buses if bus.width >= bits)
                starts = [
                    (port, wide & self._mask(port.output.buses)) for port in source.ports if port.output
                ]
            # Only a jump is ever guarded.
            usable = -1 if destination.owner == self.machine.control.name else self.unguarded
            found = []
            for start, mask in starts:
                for port in destination.ports:
                    if port.input and (buses := usable & mask & self._mask(port.input.buses)):
                        found.append(Link(start, port, buses))
            self._links[key] = sorted(found, key=lambda link: -link.buses.bit_count())
        return self._links[key]

    def _mask(self, buses: tuple[str, ...]) -> int:
        return sum(self.bus_bit[name] for name in set(buses))

    def _carrying(self, constant: Constant, destination: Place) -> int:
        return sum(
            self.bus_bit[bus.name]
            for bus in self.machine.buses
            if bus.immediate_width
            and _survives(constant, bus.immediate_width, bus.immediate_signed, bus.width, destination.width)
        )

    def is_short(self, constant: Constant) -> bool:
        return any(self.links(constant, place, bits_of(constant)) for place in self._word_places)

    def reaches(self, constant: Constant, ports: Sequence[Place] = ()) -> bool:
        """Whether an immediate can bring the constant to a register, or else to all of these ports."""
        bits = bits_of(constant)
        if any(self.connects(constant, place, bits) for place in self._word_places):
            return True
        return bool(ports) and all(self.connects(constant, port, bits) for port in ports)

    def long_ways(self, constant: Constant) -> list[tuple[Place, Template]]:
        return [
            (self.cells[Register(unit.name, 0)].place, form)
            for unit, form in self.long_forms
            if _survives(constant, form.width, unit.signed, unit.width, WORD)
        ]

    def distance(self, source: Place | Constant, destination: Place, bits: int) -> int:
        """The fewest moves, by way of register files."""
        if self.links(source, destination, bits):
            return 1
        key = (destination, bits)
        if key not in self._distances:
            found: dict[Place, int] = {}
            wave = [destination]
            for moves in range(1, len(self.files) + 1):
                open_files = [file for file in self.files if file not in found and file.width >= bits]
                wave = [file for file in open_files if any(self.links(file, place, bits) for place in wave)]
                found |= dict.fromkeys(wave, moves)
            self._distances[key] = found
        through = [
            moves + 1 for file, moves in self._distances[key].items() if self.links(source, file, bits)
        ]
        return min(through, default=UNREACHABLE)

    def connects(self, source: Place | Constant, destination: Place, bits: int) -> bool:
        starts = (
            [source] if isinstance(source, Place) else [source, *(unit for unit, _ in self.long_ways(source))]
        )
        return any(
            self.distance(start, destination, min(bits, destination.width)) < UNREACHABLE for start in starts
        )


def bits_of(constant: Constant) -> int:
    return constant.bits if isinstance(constant, Symbol) else max((constant % 2**WORD).bit_length(), 1)


def _survives(constant: Constant, bits: int, signed: bool, carrier: int, wanted: int) -> bool:
    """Whether a field of so many bits, extended to the carrier's width, gives the wanted low bits of a word."""
    if isinstance(constant, Symbol):
        return min(constant.bits, wanted) <= min(bits - signed, carrier)
    carried = cut(cut(constant, bits, signed), carrier, signed=False)
    return cut(carried - constant, min(wanted, WORD), signed=False) == 0
