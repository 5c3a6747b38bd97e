"""Writes a machine as an OpenASIP architecture definition file. The schema fixes the order of elements."""

from xml.etree.ElementTree import Element, ProcessingInstruction, SubElement, indent, tostring

from edgesmith.targets.tta.machine.adf_extension import TARGET, extension_of
from edgesmith.targets.tta.machine.model import (
    Bus,
    ControlUnit,
    FunctionUnit,
    ImmediateUnit,
    Machine,
    Operation,
    Port,
    Register,
    RegisterFile,
)
from edgesmith.targets.tta.machine.validation import sockets

SEGMENT = "seg1"


def write_adf(machine: Machine) -> str:
    root = Element("adf", version="1.8")
    if extension := extension_of(machine):
        root.append(ProcessingInstruction(TARGET, extension))
    if machine.little_endian:
        SubElement(root, "little-endian")
    for bus in machine.buses:
        _bus(root, bus)
    for socket, drives in sockets(machine):
        element = SubElement(root, "socket", name=socket.name)
        for name in socket.buses:
            _fill(SubElement(element, "writes-to" if drives else "reads-from"), bus=name, segment=SEGMENT)
    for bridge in machine.bridges:
        _fill(
            SubElement(root, "bridge", name=bridge.name),
            reads_from=bridge.source,
            writes_to=bridge.destination,
        )
    for unit in machine.function_units:
        _function_unit(root, unit)
    for file in machine.register_files:
        _file(root, file)
    for space in machine.address_spaces:
        element = SubElement(root, "address-space", name=space.name)
        _fill(element, width=space.width, min_address=space.min_address, max_address=space.max_address)
    _control_unit(root, machine.control)
    for file in machine.immediate_units:
        _file(root, file)
    for name in machine.immediate_slots:
        SubElement(root, "immediate-slot", name=name)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fill(element: Element, **children: str | int | None) -> None:
    for tag, value in children.items():
        SubElement(element, tag.replace("_", "-")).text = None if value is None else str(value)


def _extension(signed: bool) -> str:
    return "sign" if signed else "zero"


def _bus(root: Element, bus: Bus) -> None:
    element = SubElement(root, "bus", name=bus.name)
    _fill(element, width=bus.width)
    for guard in bus.guards:
        holder = SubElement(element, "guard")
        if guard.watches is None:
            SubElement(holder, "always-false" if guard.inverted else "always-true")
            continue
        expression = SubElement(holder, "inverted-expr" if guard.inverted else "simple-expr")
        if isinstance(guard.watches, Register):
            _fill(SubElement(expression, "bool"), name=guard.watches.file, index=guard.watches.index)
        else:
            _fill(SubElement(expression, "unit"), name=guard.watches.unit, port=guard.watches.port)
    _fill(SubElement(element, "segment", name=SEGMENT), writes_to=None)
    _fill(
        SubElement(element, "short-immediate"),
        extension=_extension(bus.immediate_signed),
        width=bus.immediate_width,
    )


def _port(parent: Element, tag: str, port: Port) -> Element:
    element = SubElement(parent, tag, name=port.name)
    for socket in filter(None, (port.input, port.output)):
        _fill(element, connects_to=socket.name)
    return element


def _unit_port(parent: Element, tag: str, port: Port) -> None:
    element = _port(parent, tag, port)
    _fill(element, width=port.width)
    if port.triggers:
        _fill(element, triggers=None, sets_opcode=None)


def _operation(parent: Element, tag: str, operation: Operation) -> None:
    element = SubElement(parent, tag)
    _fill(element, name=operation.name)
    for number, port in enumerate((*operation.inputs, *(result.port for result in operation.outputs)), 1):
        SubElement(element, "bind", name=str(number)).text = port
    pipeline = SubElement(element, "pipeline")
    for hold in operation.holds:
        _fill(
            SubElement(pipeline, "resource", name=hold.resource), start_cycle=hold.start, cycles=hold.cycles
        )
    for number in range(1, len(operation.inputs) + 1):
        _fill(SubElement(pipeline, "reads", name=str(number)), start_cycle=0, cycles=1)
    for number, result in enumerate(operation.outputs, len(operation.inputs) + 1):
        _fill(SubElement(pipeline, "writes", name=str(number)), start_cycle=result.latency - 1, cycles=1)


def _function_unit(root: Element, unit: FunctionUnit) -> None:
    element = SubElement(root, "function-unit", name=unit.name)
    for port in unit.ports:
        _unit_port(element, "port", port)
    for operation in unit.operations:
        _operation(element, "operation", operation)
    _fill(element, address_space=unit.address_space)


def _control_unit(root: Element, unit: ControlUnit) -> None:
    element = SubElement(root, "global-control-unit", name=unit.name)
    for port in sorted(unit.ports, key=lambda port: port.name == unit.return_address):
        _unit_port(element, "special-port" if port.name == unit.return_address else "port", port)
    _fill(element, return_address=unit.return_address)
    for operation in unit.operations:
        _operation(element, "ctrl-operation", operation)
    _fill(
        element,
        address_space=unit.address_space,
        delay_slots=unit.delay_slots,
        guard_latency=unit.guard_latency,
    )


def _file(root: Element, file: RegisterFile) -> None:
    element = SubElement(
        root, "immediate-unit" if isinstance(file, ImmediateUnit) else "register-file", name=file.name
    )
    _fill(element, type="reserved" if file.reserved else "normal", size=file.size, width=file.width)
    reads = sum(port.output is not None for port in file.ports)
    writes = sum(port.input is not None for port in file.ports)
    _fill(element, max_reads=max(reads, 1), max_writes=max(writes, 1))
    if file.guard_latency:
        _fill(element, guard_latency=file.guard_latency)
    if isinstance(file, ImmediateUnit):
        _fill(element, extension=_extension(file.signed))
    for port in file.ports:
        _port(element, "port", port)
    if file.zero_register:
        _fill(element, zero_register=1)
    for template in file.templates if isinstance(file, ImmediateUnit) else ():
        holder = SubElement(element, "template", name=template.name)
        for name, width in template.slots:
            _fill(SubElement(holder, "slot"), name=name, width=width)
