"""Takes an OpenASIP machine as the hardware. It must have the neural units, under their names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from edgesmith.targets.tta.core.build import build_machine
from edgesmith.targets.tta.core.units import (
    MAILBOX_BYTES,
    MEMORIES,
    OPTIONAL,
    PARAMETER_FIELDS,
    WORD_PORTS,
    Unit,
    parameters,
    units,
)
from edgesmith.targets.tta.hardware import WORD_BITS, TtaHardware
from edgesmith.targets.tta.machine import FunctionUnit, Machine, MachineError, parse_adf, validate

_ADVICE = "Start from the machine.adf of any tta bundle."
# The operation whose latency each field of the description gives.
_TIMED = {
    "alu": "add", "load": "image_next", "mac": "mac_step", "pool": "pool_sum", "requant": "requant_narrow",
    "table": "table_map",
}  # fmt: skip


def _require_parts(machine: Machine) -> None:
    catalogue = units(TtaHardware())
    if missing := [unit.name for unit in catalogue if unit.name not in machine.units]:
        raise MachineError(f"The ADF lacks these function units: {', '.join(missing)}. {_ADVICE}")
    for name in MEMORIES:
        space = machine.spaces.get(name)
        if not space or space.width != 8 or space.min_address:
            raise MachineError(f'The ADF needs an address space "{name}" of bytes, from address 0. {_ADVICE}')
    if machine.spaces["mailbox"].max_address < MAILBOX_BYTES - 1:
        raise MachineError(f'The ADF\'s address space "mailbox" needs at least {MAILBOX_BYTES} bytes.')
    for unit in catalogue:
        for signature in unit.operations:
            found = machine.units[unit.name].operation(signature.name)
            if not found and signature.name in OPTIONAL.get(unit.name, ()):
                continue
            inputs, outputs = len(signature.inputs), len(signature.outputs)
            if not found or (len(found.inputs), len(found.outputs)) != (inputs, outputs):
                raise MachineError(
                    f"The ADF's unit {unit.name} needs the operation {signature.name}, with {inputs} operands "
                    f"and {outputs} results. {_ADVICE}"
                )


def _result_bits(unit: FunctionUnit, name: str) -> int:
    operation = unit.operation(name)
    port = operation and unit.port(operation.outputs[0].port)
    return port.width if port else 0


def _parsed(adf: str) -> Machine:
    try:
        machine = parse_adf(adf.encode(errors="replace"))
    except MachineError as error:
        raise MachineError(f"The ADF cannot be used. {error}") from None
    _require_parts(machine)
    return machine


def described_by(adf: str, stated: Mapping[str, Any]) -> dict[str, Any]:
    """The description of an ADF's machine. Of the fields in `BESIDE_ADF`, a stated value goes before the ADF's."""
    machine = _parsed(adf)
    recorded: dict[str, Any] = dict(zip(PARAMETER_FIELDS, machine.units["dma"].parameters, strict=False))
    if machine.clock_mhz is not None:
        recorded["clock_mhz"] = machine.clock_mhz
    return recorded | dict(stated) | _decided(machine)


def _within(name: str, value: int) -> int:
    """For a field that only shows the ADF, which may go past the range of a described machine."""
    least, most = TtaHardware.model_fields[name].metadata
    return int(min(max(value, least.ge), most.le))


def _decided(machine: Machine) -> dict[str, Any]:
    files = [file for file in machine.register_files if file.width == WORD_BITS]
    lanes = _result_bits(machine.units["image"], "image_next") // 8
    values: dict[str, Any] = {
        "lanes": lanes,
        "requant_lanes": _result_bits(machine.units["mac"], "mac_step") // WORD_BITS,
        "buses": len(machine.buses),
        "vector_buses": max(sum(bus.width >= 8 * lanes for bus in machine.buses), 1),
        "connections": {},
        "register_files": len(files),
        "registers": max((file.size for file in files), default=0),
        "vector_registers": sum(file.size for file in machine.register_files if file.width > WORD_BITS),
        "hardware_loops": machine.control.operation("hwloop") is not None,
        "delay_slots": machine.control.delay_slots,
    }
    shown = {
        "immediate_bits": min(
            (bus.immediate_width for bus in machine.buses if bus.immediate_width), default=0
        ),
        "read_ports": max((sum(bool(port.output) for port in file.ports) for file in files), default=0),
        "write_ports": max((sum(bool(port.input) for port in file.ports) for file in files), default=0),
    }
    values |= {name: _within(name, value) for name, value in shown.items()}
    latencies = {
        op.name: op.outputs[0].latency
        for unit in machine.function_units
        for op in unit.operations
        if op.outputs
    }
    values |= {f"{field}_latency": latencies[name] for field, name in _TIMED.items()}
    spaces = {name: machine.spaces[name] for name in MEMORIES[:-1]}
    if machine.control.address_space:
        spaces["instruction"] = machine.spaces[machine.control.address_space]
    return values | {f"{name}_bytes": space.max_address + 1 for name, space in spaces.items()}


def _with_behaviour(given: FunctionUnit, unit: Unit, told: tuple[int, ...]) -> FunctionUnit:
    signatures = {signature.name: signature for signature in unit.operations}
    if unit.memory and given.address_space != unit.memory:
        raise MachineError(f'The ADF\'s unit {unit.name} must have the address space "{unit.memory}".')
    operations = []
    for operation in given.operations:
        if signature := signatures.get(operation.name):
            bound = (*operation.inputs, *(result.port for result in operation.outputs))
            for name, role in zip(bound, (*signature.inputs, *signature.outputs), strict=True):
                port, least = given.port(name), unit.widths.get(role, WORD_BITS)
                if role == "y" and unit.name in WORD_PORTS and signature.name != "store_load":
                    least //= 2
                if port and port.width < least:
                    raise MachineError(
                        f"The ADF's port {unit.name}.{name} has {port.width} bits: {least} is the least that would do."
                    )
            operations.append(replace(operation, reads=signature.reads, writes=signature.writes))
        else:
            operations.append(operation)
    return replace(given, operations=tuple(operations), kind=unit.name, parameters=told)


def machine_of(hardware: TtaHardware) -> Machine:
    """For an ADF, the description must agree with `described_by`."""
    if hardware.adf is None:
        return validate(build_machine(hardware))
    machine = parse_adf(hardware.adf.encode(errors="replace"))
    catalogue: dict[str, Unit] = {unit.name: unit for unit in units(hardware)}
    told = parameters(hardware, list(machine.spaces))
    adopted = tuple(
        _with_behaviour(unit, catalogue[unit.name], told) if unit.name in catalogue else unit
        for unit in machine.function_units
    )
    return validate(replace(machine, function_units=adopted, clock_mhz=hardware.clock_mhz))
