"""Reads OpenASIP's architecture definition files."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import XMLParser

from edgesmith.targets.tta.machine.adf_extension import TARGET, apply_extension
from edgesmith.targets.tta.machine.model import (
    ALWAYS,
    NEVER,
    AddressSpace,
    Bridge,
    Bus,
    ControlUnit,
    FunctionUnit,
    Guard,
    Hold,
    ImmediateUnit,
    Machine,
    MachineError,
    Operation,
    Port,
    Register,
    RegisterFile,
    Result,
    Socket,
    Template,
    UnitPort,
)
from edgesmith.targets.tta.machine.validation import validate

MAX_BYTES = 8 * 2**20

# By name: the socket and whether it drives its buses, or None for one that joins no bus.
Sockets = dict[str, tuple[Socket, bool] | None]


def read_adf(path: Path) -> Machine:
    try:
        with path.open("rb") as file:
            return parse_adf(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise MachineError(f"{path} cannot be read: {error.strerror}.") from None
    except MachineError as error:
        raise MachineError(f"{path.name}: {error}") from None


class _Builder(TreeBuilder):
    extension: str | None = None

    def pi(self, target: str, text: str | None = None) -> Element:
        if target == TARGET:
            self.extension = text
        return Element(target)


def parse_adf(content: bytes) -> Machine:
    if len(content) > MAX_BYTES:
        raise MachineError(f"It is over the limit of {MAX_BYTES >> 20} MiB for a machine's description.")
    builder = _Builder()
    try:
        parser = XMLParser(target=builder, forbid_dtd=True)
        parser.feed(content.lstrip(b" \t\r\n"))
        root = parser.close()
    except DefusedXmlException:
        raise MachineError("It has a DOCTYPE, which an ADF file never needs. Remove it.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise MachineError(f"It is not well-formed XML ({error}).") from None
    if root.tag != "adf":
        raise MachineError(f"Its root is <{root.tag[:40]}>, and that of an ADF file is <adf>.")
    machine = _machine(root)
    return validate(apply_extension(machine, builder.extension) if builder.extension else machine)


def _machine(root: Element) -> Machine:
    sockets: Sockets = {}
    for element in root.findall("socket"):
        if _name(element) in sockets:
            raise MachineError(f"More than one socket is named {_name(element)}. Rename one.")
        sockets[_name(element)] = _socket(element)
    control = _child(root, "global-control-unit")
    joined = {(connection.text or "").strip() for connection in root.iterfind("*/*/connects-to")}
    return Machine(
        buses=tuple(map(_bus, root.findall("bus"))),
        function_units=tuple(FunctionUnit(**_unit(unit, sockets)) for unit in root.findall("function-unit")),
        register_files=tuple(RegisterFile(**_file(file, sockets)) for file in root.findall("register-file")),
        address_spaces=tuple(
            AddressSpace(
                _name(space), *(_number(space, tag) for tag in ("width", "min-address", "max-address"))
            )
            for space in root.findall("address-space")
        ),
        control=ControlUnit(
            **_unit(control, sockets),
            delay_slots=_number(control, "delay-slots"),
            guard_latency=_number(control, "guard-latency"),
            return_address=_optional(control, "return-address"),
        ),
        immediate_units=tuple(
            ImmediateUnit(
                **_file(unit, sockets),
                signed=_signed(unit),
                templates=tuple(map(_template, unit.findall("template"))),
            )
            for unit in root.findall("immediate-unit")
        ),
        immediate_slots=tuple(map(_name, root.findall("immediate-slot"))),
        bridges=tuple(
            Bridge(_name(bridge), _text(bridge, "reads-from"), _text(bridge, "writes-to"))
            for bridge in root.findall("bridge")
        ),
        little_endian=root.find("little-endian") is not None,
        spare_sockets=tuple(socket for name, socket in sockets.items() if socket and name not in joined),
    )


def _title(element: Element) -> str:
    name = element.get("name")
    return f'<{element.tag} name="{name[:40]}">' if name else f"<{element.tag}>"


def _name(element: Element) -> str:
    if not (name := element.get("name", "").strip()):
        raise MachineError(f"A <{element.tag}> has no name attribute.")
    return name


def _child(element: Element, tag: str) -> Element:
    if (child := element.find(tag)) is None:
        raise MachineError(f"{_title(element)} has no <{tag}>.")
    return child


def _text(element: Element, tag: str) -> str:
    return (_child(element, tag).text or "").strip()


def _optional(element: Element, tag: str) -> str | None:
    return (element.findtext(tag) or "").strip() or None


def _whole(text: str, where: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,20}", text):
        raise MachineError(f"{where} is {text[:40]!r}, and must be a whole number.")
    return int(text)


def _number(element: Element, tag: str) -> int:
    return _whole(_text(element, tag), f"<{tag}> of {_title(element)}")


def _signed(element: Element) -> bool:
    extension = _text(element, "extension").lower()
    if extension not in ("sign", "zero"):
        raise MachineError(
            f"<extension> of {_title(element)} is {extension[:40]!r}, and must be sign or zero."
        )
    return extension == "sign"


def _bus(element: Element) -> Bus:
    immediate = _child(element, "short-immediate")
    guards = tuple(dict.fromkeys(map(_guard, element.findall("guard"))))
    return Bus(
        _name(element), _number(element, "width"), _number(immediate, "width"), _signed(immediate), guards
    )


def _guard(element: Element) -> Guard:
    for child in element:
        if child.tag in ("always-true", "always-false"):
            return ALWAYS if child.tag == "always-true" else NEVER
        if child.tag in ("simple-expr", "inverted-expr"):
            inverted = child.tag == "inverted-expr"
            if (register := child.find("bool")) is not None:
                return Guard(Register(_text(register, "name"), _number(register, "index")), inverted)
            unit = _child(child, "unit")
            return Guard(UnitPort(_text(unit, "name"), _text(unit, "port")), inverted)
    raise MachineError("A <guard> holds none of always-true, always-false, simple-expr and inverted-expr.")


def _socket(element: Element) -> tuple[Socket, bool] | None:
    reads, writes = element.findall("reads-from"), element.findall("writes-to")
    if reads and writes:
        raise MachineError(f"{_title(element)} both reads and writes buses. Split it in two.")
    buses = tuple(dict.fromkeys(_text(connection, "bus") for connection in reads + writes))
    return (Socket(_name(element), buses), bool(writes)) if buses else None


def _port(element: Element, width: int, sockets: Sockets) -> Port:
    sides: dict[bool, Socket] = {}
    for name in ((connection.text or "").strip() for connection in element.findall("connects-to")):
        if name and name not in sockets:
            raise MachineError(f"{_title(element)} connects to socket {name[:40]}, which does not exist.")
        if found := sockets.get(name):
            socket, drives = found
            if sides.setdefault(drives, socket) != socket:
                raise MachineError(f"{_title(element)} connects to two sockets of the same direction.")
    return Port(
        _name(element), width, sides.get(False), sides.get(True), element.find("triggers") is not None
    )


def _unit(element: Element, sockets: Sockets) -> dict[str, Any]:
    ports = tuple(
        _port(port, _number(port, "width"), sockets)
        for port in element
        if port.tag in ("port", "special-port")
    )
    operations = tuple(_operation(child) for child in element if child.tag in ("operation", "ctrl-operation"))
    space = _optional(element, "address-space")
    return {"name": _name(element), "ports": ports, "operations": operations, "address_space": space}


def _operation(element: Element) -> Operation:
    name = _text(element, "name").lower()
    where = f"An operand number of {name[:40]}"
    pipeline = _child(element, "pipeline")
    bound = {_whole(_name(bind), where): (bind.text or "").strip() for bind in element.findall("bind")}
    latencies = {
        _whole(_name(write), where): _number(write, "start-cycle") + _number(write, "cycles")
        for write in pipeline.findall("writes")
    }
    return Operation(
        name,
        inputs=tuple(port for number, port in sorted(bound.items()) if number not in latencies),
        outputs=tuple(
            Result(port, latencies[number]) for number, port in sorted(bound.items()) if number in latencies
        ),
        holds=tuple(
            Hold(_name(resource), _number(resource, "start-cycle"), _number(resource, "cycles"))
            for resource in pipeline.findall("resource")
        ),
    )


def _file(element: Element, sockets: Sockets) -> dict[str, Any]:
    width = _number(element, "width")
    return {
        "name": _name(element),
        "size": _number(element, "size"),
        "width": width,
        "ports": tuple(_port(port, width, sockets) for port in element.findall("port")),
        "guard_latency": _number(element, "guard-latency") if _optional(element, "guard-latency") else 0,
        "zero_register": _optional(element, "zero-register") in ("1", "true"),
        "reserved": _optional(element, "type") == "reserved",
    }


def _template(element: Element) -> Template:
    slots = tuple((_text(slot, "name"), _number(slot, "width")) for slot in element.findall("slot"))
    return Template(_name(element), slots)
