"""The machine and its encoding as the data that c/tta_load.c reads: 64-bit words, in the order written here."""

import struct

from edgesmith.targets.tta.assembly import Program
from edgesmith.targets.tta.encoding import Encoding
from edgesmith.targets.tta.encoding.layout import Field
from edgesmith.targets.tta.machine import Machine, Register, UnitPort
from edgesmith.targets.tta.machine.validation import sockets

MAGIC = b"EDGETTA1"
CHOICES = ("empty", "immediate", "terminals", "bridge")
NONE = -1


def cell_widths(machine: Machine) -> dict[Register | UnitPort, int]:
    """Everything that holds a value, in the order of the simulator's cell numbers."""
    cells: dict[Register | UnitPort, int] = {}
    for file in machine.files.values():
        cells |= {Register(file.name, index): file.width for index in range(file.size)}
    for unit in machine.units.values():
        cells |= {UnitPort(unit.name, port.name): port.width for port in unit.ports}
    return cells


def describe(machine: Machine, encoding: Encoding, program: Program) -> bytes:
    """The simulator's input. Of the program it holds only the length, entry, exit and starts of regions."""
    writer = _Writer(machine)
    writer.storage()
    writer.units()
    writer.slots(encoding)
    writer.templates(encoding)
    count = len(program.instructions)
    writer.put(len(program.regions), count, program.entry, program.labels.get(":_exit", count))
    marks = [(at, each.region) for at, each in enumerate(program.instructions) if each.region is not None]
    writer.put(len(marks), *(number for mark in marks for number in mark))
    return bytes(writer.data)


class _Writer:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.data = bytearray(MAGIC)
        self.cells = {cell: at for at, cell in enumerate(cell_widths(machine))}
        self.sockets = {socket: at for at, (socket, _) in enumerate(sockets(machine))}
        pairs = [
            (unit.name, operation.name) for unit in machine.units.values() for operation in unit.operations
        ]
        self.operations = {pair: at for at, pair in enumerate(pairs)}

    def put(self, *items: int | str) -> None:
        for item in items:
            if isinstance(item, str):
                text = item.encode()
                self.put(len(text))
                self.data += text + bytes(-len(text) % 8)
            else:
                self.data += struct.pack("<Q", item % 2**64)

    def storage(self) -> None:
        machine = self.machine
        self.put(len(machine.address_spaces))
        for space in machine.address_spaces:
            self.put(space.name, space.width, space.min_address, space.max_address, space.ports)
        self.put(len(self.cells))
        for cell, width in cell_widths(machine).items():
            self.put(str(cell), width)
        watched = dict.fromkeys(guard.watches for bus in machine.buses for guard in bus.guards)
        lagging = [self.cells[cell] for cell in watched if cell and machine.guard_delay(cell)]
        self.put(len(lagging), *lagging)
        self.put(len(self.sockets), *(socket.name for socket in self.sockets))

    def units(self) -> None:
        units = self.machine.units.values()
        resources = {
            unit.name: sorted({hold.resource for operation in unit.operations for hold in operation.holds})
            for unit in units
        }
        self.put(len(units))
        for unit in units:
            space = list(self.machine.spaces).index(unit.address_space) if unit.address_space else NONE
            self.put(
                unit.name, unit.kind, space, len(unit.parameters), *unit.parameters, len(resources[unit.name])
            )
        self.put(len(self.operations))
        for at, unit in enumerate(units):
            for operation in unit.operations:
                self.put(operation.name, at, len(operation.inputs))
                self.put(*(self.cells[UnitPort(unit.name, port)] for port in operation.inputs))
                self.put(len(operation.outputs))
                for result in operation.outputs:
                    self.put(self.cells[UnitPort(unit.name, result.port)], result.latency)
                self.put(len(operation.holds))
                for hold in operation.holds:
                    self.put(resources[unit.name].index(hold.resource), hold.start, hold.cycles)
        control = self.machine.control
        returns = (
            self.cells[UnitPort(control.name, control.return_address)] if control.return_address else NONE
        )
        self.put(control.delay_slots, control.loop_depth, returns)

    def slots(self, encoding: Encoding) -> None:
        self.put(len(encoding.slots_from_top), len(encoding.buses))
        for bus, slot in zip(self.machine.buses, encoding.buses, strict=True):
            self.put(slot.name, slot.width, bus.width, slot.guard_bits, len(slot.guards))
            for guard in slot.guards:
                watched = guard.watches
                self.put(
                    *((self.cells[watched], self.machine.guard_delay(watched)) if watched else (NONE, 0))
                )
                self.put(guard.inverted)
            self._field(slot.source, writes=False)
            self._field(slot.destination, writes=True)
        for slot in encoding.immediate_slots:
            self.put(slot.name, slot.width)

    def _field(self, field: Field, writes: bool) -> None:
        self.put(field.width, len(field.choices))
        for choice in field.choices:
            self.put(CHOICES.index(choice.kind), len(choice.head), int("0" + choice.head, 2))
            self.put(len(choice.body), choice.body_at, int("0" + choice.body, 2))
            self.put(choice.index_bits, choice.signed, len(choice.terminals))
            for terminal in choice.terminals:
                port = terminal.port_in(self.machine)
                socket = port.input if writes else port.output
                assert socket is not None
                operation = self.operations[terminal.unit, terminal.operation] if terminal.operation else NONE
                discards = terminal.index == 0 and self.machine.files[terminal.unit].zero_register
                self.put(self.cells[terminal.cell], self.sockets[socket], operation, discards)

    def templates(self, encoding: Encoding) -> None:
        slots = [slot.name for slot in (*encoding.buses, *encoding.immediate_slots)]
        signed = {unit.name: unit.signed for unit in self.machine.immediate_units}
        self.put(encoding.sparse, encoding.start_bits, encoding.selector_bits)
        self.put(len(encoding.index_fields), *encoding.index_fields)
        self.put(len(encoding.templates))
        for name, written in encoding.templates.items():
            indexed = encoding.indexed_units(name)
            self.put(len(written))
            for unit, template in written.items():
                self.put(self.cells[Register(unit, 0)], self.machine.files[unit].size, signed[unit])
                self.put(indexed.index(unit) if unit in indexed else NONE, len(template.slots))
                for slot, bits in template.slots:
                    self.put(slots.index(slot), bits)
