"""Turns the text of one instruction into moves that its machine can make."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgesmith.targets.tta.assembly import syntax
from edgesmith.targets.tta.assembly.program import Instruction, Move, Terminal, cut
from edgesmith.targets.tta.assembly.syntax import MoveText, SourceError
from edgesmith.targets.tta.machine import ALWAYS, Bus, FunctionUnit, Guard, Machine, Register

MAX_PORT_TRIALS = 10_000


@dataclass
class _End:
    """One end of a move, and the ports that could serve it."""

    options: list[Terminal]
    guard: Guard
    writes: bool


def resolve(machine: Machine, text: str, labels: dict[str, int], notes: list[str]) -> Instruction:
    slots, long_immediates = syntax.instruction(text)
    if len(slots) > len(machine.buses):
        raise SourceError(f"there are {len(slots)} slots, and the machine has {len(machine.buses)} buses.")
    written = [(bus, slot) for bus, slot in zip(machine.buses, slots, strict=False) if slot]
    guards = [_guard(machine, bus, slot) for bus, slot in written]
    ends = []
    for (bus, slot), guard in zip(written, guards, strict=True):
        if not slot.is_immediate:
            ends.append(_End(_connected(machine, bus, slot.source, writes=False), guard, writes=False))
        ends.append(_End(_connected(machine, bus, slot.destination, writes=True), guard, writes=True))
    chosen = iter(_choose_ports(ends))
    moves = {}
    for (bus, slot), guard in zip(written, guards, strict=True):
        source = _short(bus, syntax.value(slot.source, labels), notes) if slot.is_immediate else next(chosen)
        moves[bus.name] = Move(source, next(chosen), guard)
    values = [
        (_immediate_register(machine, term), syntax.value(value, labels)) for term, value in long_immediates
    ]
    template, immediates = _template(machine, values, set(moves), notes)
    return Instruction(tuple(moves.get(bus.name) for bus in machine.buses), template, immediates)


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names))[:300] or "none"


def _terminals(machine: Machine, term: str) -> list[Terminal]:
    """The candidate terminals. There are several only for a register whose port is not named."""
    name, *rest = term.split(".")
    if (file := machine.files.get(name)) and rest[-1].isdigit():
        ports = [port.name for port in file.ports]
        if int(rest[-1]) >= file.size:
            raise SourceError(f"{term}: {name} has registers 0 to {file.size - 1}.")
        if len(rest) == 1 or rest[0] in ports:
            return [Terminal(name, port, int(rest[-1])) for port in (ports if len(rest) == 1 else rest[:1])]
        if name not in machine.units:
            raise SourceError(f"{term}: the ports of {name} are {_listed(ports)}.")
    if name not in machine.units:
        if file:
            raise SourceError(f"{term} lacks a register number, as in {name}.0.")
        known = _listed([*machine.units, *machine.files])
        raise SourceError(f"the machine has no unit or register file {name[:40]}. It has {known}.")
    return [_unit_terminal(machine.units[name], term, rest)]


def _unit_terminal(unit: FunctionUnit, term: str, rest: list[str]) -> Terminal:
    by_operand = len(rest) == 2 and rest[1].isdigit()
    named = rest[0] if by_operand else rest[1] if len(rest) == 2 else None
    operation = unit.operation(named.lower()) if named else None
    if named and not operation:
        raise SourceError(
            f"{term}: the operations of {unit.name} are {_listed(op.name for op in unit.operations)}."
        )
    port = rest[0]
    if operation and by_operand:
        bound = [*operation.inputs, *(result.port for result in operation.outputs)]
        if not 1 <= int(rest[1]) <= len(bound):
            raise SourceError(f"{term}: {operation.name} has operands 1 to {len(bound)}.")
        port = bound[int(rest[1]) - 1]
    if not unit.port(port):
        raise SourceError(
            f"{term}: the ports of {unit.name} are {_listed(port.name for port in unit.ports)}."
        )
    return Terminal(unit.name, port, operation=operation.name if operation else None)


def _connected(machine: Machine, bus: Bus, term: str, writes: bool) -> list[Terminal]:
    options = []
    reachable: list[str] = []
    for terminal in _terminals(machine, term):
        port = terminal.port_in(machine)
        socket = port.input if writes else port.output
        reachable += socket.buses if socket else ()
        if not socket or bus.name not in socket.buses:
            continue
        operation = terminal.operation if writes and port.triggers else None
        if writes and port.triggers and operation is None:
            operations = machine.units[terminal.unit].operations
            if len(operations) != 1:
                raise SourceError(f"{term} is a trigger port. Name an operation, as in {term}.OPERATION.")
            operation = operations[0].name
        options.append(Terminal(terminal.unit, terminal.port, terminal.index, operation))
    if not options:
        verb = "write" if writes else "read"
        raise SourceError(
            f"bus {bus.name} cannot {verb} {term}. Buses that can: {_listed(dict.fromkeys(reachable))}."
        )
    return options


def _guard(machine: Machine, bus: Bus, slot: MoveText) -> Guard:
    watched = _terminals(machine, slot.guard) if slot.guard else []
    guard = Guard(watched[0].cell, slot.inverted) if watched else ALWAYS
    if guard not in (bus.guards or (ALWAYS,)):
        raise SourceError(f"bus {bus.name} lacks the guard {guard}. It has {_listed(bus.guards)}.")
    return guard


def _choose_ports(ends: list[_End]) -> list[Terminal]:
    """A port serves one register a cycle, but moves with opposite guards may share it."""
    chosen: list[Terminal] = []
    trials, deepest = 0, 0

    def clashes(end: _End, option: Terminal) -> bool:
        return option.index is not None and any(
            (taken.unit, taken.port) == (option.unit, option.port)
            and taken.index is not None
            and (taken != option or end.writes or other.writes)
            and other.guard != Guard(end.guard.watches, not end.guard.inverted)
            for other, taken in zip(ends, chosen, strict=False)
        )

    def extend() -> bool:
        nonlocal trials, deepest
        if len(chosen) == len(ends):
            return True
        deepest = max(deepest, len(chosen))
        end = ends[len(chosen)]
        for option in end.options:
            trials += 1
            if trials < MAX_PORT_TRIALS and not clashes(end, option):
                chosen.append(option)
                if extend():
                    return True
                chosen.pop()
        return False

    if not extend():
        file, side = ends[deepest].options[0].unit, "write" if ends[deepest].writes else "read"
        raise SourceError(f"these moves need more {side} ports of {file} than their buses reach.")
    return chosen


def _kept(value: int, bits: int, signed: bool, width: int, place: str, notes: list[str]) -> int:
    kept = cut(value, bits, signed)
    if (kept - value) % (1 << width):
        notes.append(f"an immediate is cut to {kept}, since {place} carries {bits} bits.")
    return kept


def _short(bus: Bus, value: int, notes: list[str]) -> int:
    if not bus.immediate_width:
        raise SourceError(f"bus {bus.name} carries no immediates. Use another bus, or a long immediate.")
    return _kept(value, bus.immediate_width, bus.immediate_signed, bus.width, f"bus {bus.name}", notes)


def _immediate_register(machine: Machine, term: str) -> Register:
    units = [unit.name for unit in machine.immediate_units]
    name, *_, index = term.split(".")
    if name not in units or not index.isdigit() or int(index) >= machine.files[name].size:
        raise SourceError(
            f"{term} is not a register of an immediate unit. Those units are: {_listed(units)}."
        )
    return Register(name, int(index))


def _template(
    machine: Machine, values: list[tuple[Register, int]], busy: set[str], notes: list[str]
) -> tuple[str, tuple[tuple[Register, int], ...]]:
    """The first template that writes these units, leaves the moves their buses, and cuts the fewest values."""
    units = {unit.name: unit for unit in machine.immediate_units}
    wanted = sorted(register.file for register, _ in values)
    candidates = []
    for name, written in machine.templates.items():
        if sorted(written) != wanted or any(
            slot in busy for form in written.values() for slot, _ in form.slots
        ):
            continue
        cuts: list[str] = []
        kept = []
        for register, value in values:
            unit, bits = units[register.file], written[register.file].width
            kept.append((register, _kept(value, bits, unit.signed, unit.width, f"template {name}", cuts)))
        candidates.append((cuts, name, tuple(kept)))
    if not candidates:
        raise SourceError(
            f"no template writes just these immediate units ({_listed(wanted)}) and leaves these buses free."
        )
    cuts, name, immediates = min(candidates, key=lambda candidate: len(candidate[0]))
    notes += cuts
    return name, immediates
