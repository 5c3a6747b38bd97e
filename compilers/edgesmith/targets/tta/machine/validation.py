"""What makes a machine valid, and the limits of the tools."""

import re
from collections import Counter
from collections.abc import Iterable

from edgesmith.targets.tta.machine.model import (
    FunctionUnit,
    Machine,
    MachineError,
    Port,
    Register,
    Socket,
)

MAX_WIDTH = 16384
MAX_IMMEDIATE_WIDTH = 64
MAX_LATENCY = 1000
MAX_OPERANDS = 32
MAX_BUSES = 128
MAX_REGISTERS = 8192  # in all files together
MAX_LOOP_DEPTH = 16
NAME = re.compile(r"[a-zA-Z][0-9a-zA-Z_:]{0,199}")


def validate(machine: Machine) -> Machine:
    """Returns the machine, or raises an error that names the part at fault."""
    _within("The number of buses", len(machine.buses), 1, MAX_BUSES)
    _within("The number of registers", sum(file.size for file in machine.files.values()), 0, MAX_REGISTERS)
    _names("bus or immediate slot", [*(bus.name for bus in machine.buses), *machine.immediate_slots])
    _names("unit", (unit.name for unit in (*machine.function_units, machine.control)))
    _names("register file", (file.name for file in (*machine.register_files, *machine.immediate_units)))
    _names("address space", (space.name for space in machine.address_spaces))
    _names("template", list(machine.templates))
    for space in machine.address_spaces:
        _within(f"The width of address space {space.name}", space.width, 1, MAX_WIDTH)
        _within(f"The first address of {space.name}", space.min_address, 0, 2**64 - 1)
        _within(f"The last address of {space.name}", space.max_address, space.min_address, 2**64 - 1)
        _within(f"The number of ports of {space.name}", space.ports, 0, MAX_BUSES)
    for file in machine.files.values():
        _within(f"The size of {file.name}", file.size, 1, MAX_REGISTERS)
        _within(f"The width of {file.name}", file.width, 1, MAX_WIDTH)
        _within(f"The guard latency of {file.name}", file.guard_latency, 0, 16)
        _names(f"port of {file.name}", (port.name for port in file.ports))
    for unit in machine.units.values():
        _check_unit(machine, unit)
    _check_control(machine)
    _check_buses(machine)
    _check_sockets(machine)
    _check_templates(machine)
    return machine


def _within(what: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise MachineError(f"{what} is {value}, and must be {least} to {most}.")


def _names(kind: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if not NAME.fullmatch(name):
            raise MachineError(
                f"{name[:40]!r} cannot name a {kind}. Use a letter, then letters, digits and underscores."
            )
        if count > 1:
            raise MachineError(f"More than one {kind} is named {name}. Rename one.")


def _check_unit(machine: Machine, unit: FunctionUnit) -> None:
    _names(f"port of {unit.name}", (port.name for port in unit.ports))
    _names(f"operation of {unit.name}", (operation.name for operation in unit.operations))
    if unit.address_space is not None and unit.address_space not in machine.spaces:
        raise MachineError(f"Unit {unit.name} uses address space {unit.address_space}, which does not exist.")
    if sum(port.triggers for port in unit.ports) > 1:
        raise MachineError(f"Unit {unit.name} has more than one trigger port. Keep one.")
    for port in unit.ports:
        _within(f"The width of {unit.name}.{port.name}", port.width, 1, MAX_WIDTH)
    for parameter in unit.parameters:
        _within(f"A parameter of {unit.name}", parameter, -(2**63), 2**63 - 1)
    for operation in unit.operations:
        title = f"{operation.name} on {unit.name}"
        for ports in (operation.inputs, [result.port for result in operation.outputs]):
            _within(f"The number of operands of {title}", len(ports), 0, MAX_OPERANDS)
            for name, count in Counter(ports).items():
                if unit.port(name) is None:
                    raise MachineError(f"{title} is bound to port {name}, which the unit does not have.")
                if count > 1:
                    raise MachineError(f"{title} binds two operands to port {name}. Give each its own.")
        for result in operation.outputs:
            _within(f"The latency of {title}", result.latency, 1, MAX_LATENCY)
        for hold in operation.holds:
            _within(f"The start of resource {hold.resource} in {title}", hold.start, 0, MAX_LATENCY)
            _within(
                f"The end of resource {hold.resource} in {title}",
                hold.start + hold.cycles,
                hold.start,
                MAX_LATENCY,
            )
        _within(f"The settling time of {title}", operation.settles, 1, MAX_LATENCY)


def _check_control(machine: Machine) -> None:
    control = machine.control
    _within("The number of delay slots", control.delay_slots, 0, 64)
    _within("The control unit's guard latency", control.guard_latency, 0, 16)
    _within("The depth of hardware loops", control.loop_depth, 0, MAX_LOOP_DEPTH)
    if control.return_address is not None and control.port(control.return_address) is None:
        raise MachineError(
            f"The return address is in port {control.return_address}, which {control.name} lacks."
        )


def _check_buses(machine: Machine) -> None:
    for bus in machine.buses:
        _within(f"The width of bus {bus.name}", bus.width, 1, MAX_WIDTH)
        _within(f"The immediate width of bus {bus.name}", bus.immediate_width, 0, MAX_IMMEDIATE_WIDTH)
        for watched in (guard.watches for guard in bus.guards if guard.watches):
            if isinstance(watched, Register):
                exists = (
                    watched.file in machine.files and 0 <= watched.index < machine.files[watched.file].size
                )
            else:
                exists = watched.unit in machine.units and bool(
                    machine.units[watched.unit].port(watched.port)
                )
            if not exists:
                raise MachineError(f"A guard of bus {bus.name} watches {watched}, which does not exist.")
    names = {bus.name for bus in machine.buses}
    for bridge in machine.bridges:
        for name in {bridge.source, bridge.destination} - names:
            raise MachineError(f"Bridge {bridge.name} joins bus {name}, which does not exist.")


def all_ports(machine: Machine) -> list[Port]:
    return [
        port for units in (machine.units, machine.files) for unit in units.values() for port in unit.ports
    ]


def sockets(machine: Machine) -> list[tuple[Socket, bool]]:
    """Each socket once, and whether it drives its buses."""
    sides = [((port.input, False), (port.output, True)) for port in all_ports(machine)]
    joined = dict.fromkeys((socket, drives) for both in sides for socket, drives in both if socket)
    return [*joined, *machine.spare_sockets]


def _check_sockets(machine: Machine) -> None:
    found = sockets(machine)
    _names("socket", (socket.name for socket, _ in found))
    buses = {bus.name for bus in machine.buses}
    for socket, _ in found:
        for name in set(socket.buses) - buses:
            raise MachineError(f"Socket {socket.name} joins bus {name}, which does not exist.")


def _check_templates(machine: Machine) -> None:
    known = {*(bus.name for bus in machine.buses), *machine.immediate_slots}
    for name, written in machine.templates.items():
        slots = [slot for template in written.values() for slot, _ in template.slots]
        _names(f"slot of template {name}", slots)
        for slot in set(slots) - known:
            raise MachineError(f"Template {name} uses {slot}, which is neither a bus nor an immediate slot.")
        for template in written.values():
            for bits in (template.width, *(bits for _, bits in template.slots)):
                _within(f"The width of template {name}", bits, 1, MAX_IMMEDIATE_WIDTH)
