"""Builds the machine from a hardware description."""

from edgesmith.targets.tta.core.units import MAILBOX_BYTES, MEMORIES, TRIGGER, Unit, parameters, units
from edgesmith.targets.tta.hardware import WORD_BITS, TtaHardware, UnitName
from edgesmith.targets.tta.machine.model import (
    ALWAYS,
    AddressSpace,
    Bus,
    ControlUnit,
    FunctionUnit,
    Guard,
    Machine,
    MachineError,
    Operation,
    Port,
    Register,
    RegisterFile,
    Result,
    Socket,
)

INSTRUCTIONS = "instruction"
_FLAGS = "flag"

# The vectors that pass from unit to unit. Each pair must share a bus.
_VECTOR_LINKS: tuple[tuple[UnitName, UnitName], ...] = (
    ("image", "mac"), ("weights", "mac"), ("mac", "requant"), ("image", "pool"), ("pool", "requant"),
    ("image", "requant"), ("bias", "requant"), ("requant", "store"), ("image", "table"), ("bias", "table"),
    ("table", "store"),
)  # fmt: skip


class _Wiring:
    def __init__(self, hardware: TtaHardware) -> None:
        self.hardware = hardware
        self.wide = range(min(hardware.vector_buses, hardware.buses))

    def buses(self, unit: UnitName, vector: bool = False) -> list[int]:
        attached = self.hardware.connections.get(unit, range(self.hardware.buses))
        return sorted(bus for bus in set(attached) if bus in self.wide or not vector)

    def socket(self, unit: UnitName, name: str, vector: bool = False) -> Socket:
        return Socket(name, tuple(f"b{bus}" for bus in self.buses(unit, vector)))

    def check(self, names: list[UnitName]) -> None:
        for source, destination in _VECTOR_LINKS:
            self._require_shared(source, destination, vector=True)
        for name in [*names, "control"]:
            self._require_shared("registers", name, vector=False)

    def _require_shared(self, one: UnitName, other: UnitName, vector: bool) -> None:
        first, second = self.buses(one, vector), self.buses(other, vector)
        if set(first) & set(second):
            return
        bus = min(first or second or [0])
        lacking = " and ".join(unit for unit, buses in ((one, first), (other, second)) if bus not in buses)
        raise MachineError(
            f"The machine is wrongly connected: {one} and {other} share no {'vector ' * vector}bus. "
            f"Adding bus {bus} to the connections of {lacking} would join them."
        )


def _function_unit(unit: Unit, wiring: _Wiring, told: tuple[int, ...]) -> FunctionUnit:
    inputs = dict.fromkeys(port for operation in unit.operations for port in operation.inputs)
    outputs = dict.fromkeys(port for operation in unit.operations for port in operation.outputs)
    ports = []
    for name in (*inputs, *outputs):
        socket = wiring.socket(unit.name, f"{unit.name}_{name}", vector=name in unit.widths)
        width = unit.widths.get(name, WORD_BITS)
        ports.append(
            Port(name, width, socket, triggers=name == TRIGGER)
            if name in inputs
            else Port(name, width, output=socket)
        )
    operations = tuple(
        Operation(
            signature.name,
            signature.inputs,
            tuple(Result(port, signature.latency) for port in signature.outputs),
            reads=signature.reads,
            writes=signature.writes,
        )
        for signature in unit.operations
    )
    return FunctionUnit(unit.name, tuple(ports), operations, unit.memory, unit.name, told)


def _register_files(hardware: TtaHardware, wiring: _Wiring) -> tuple[RegisterFile, ...]:
    def file(name: str, size: int, width: int, reads: int = 1, writes: int = 1) -> RegisterFile:
        def socket(port: str) -> Socket:
            return wiring.socket("registers", f"{name}_{port}", vector=width > WORD_BITS)

        ports = [Port(f"r{n}", width, output=socket(f"r{n}")) for n in range(reads)]
        ports += [Port(f"w{n}", width, input=socket(f"w{n}")) for n in range(writes)]
        return RegisterFile(name, size, width, tuple(ports))

    files = [
        file(f"r{n}", hardware.registers, WORD_BITS, hardware.read_ports, hardware.write_ports)
        for n in range(hardware.register_files)
    ]
    if hardware.vector_registers and wiring.buses("registers", vector=True):
        files.append(file("vector", hardware.vector_registers, hardware.vector_bits))
    return (*files, file(_FLAGS, 1, 1))


def _control(hardware: TtaHardware, wiring: _Wiring) -> ControlUnit:
    def socket(name: str) -> Socket:
        return wiring.socket("control", f"control_{name}")

    ports = [
        Port("pc", WORD_BITS, socket("pc"), triggers=True),
        Port("ra", WORD_BITS, socket("ra_in"), socket("ra_out")),
    ]
    operations = [Operation("jump", ("pc",)), Operation("call", ("pc",))]
    if hardware.hardware_loops:
        ports.append(Port("length", WORD_BITS, socket("length")))
        operations.append(Operation("hwloop", ("pc", "length")))
    return ControlUnit(
        "control",
        tuple(ports),
        tuple(operations),
        INSTRUCTIONS,
        delay_slots=hardware.delay_slots,
        return_address="ra",
    )


def _buses(hardware: TtaHardware, wiring: _Wiring) -> tuple[Bus, ...]:
    """One bus, the last that joins the registers and the control unit, has guards and long immediates."""
    scalar = max(set(wiring.buses("control")) & set(wiring.buses("registers")))
    flag = Register(_FLAGS, 0)
    return tuple(
        Bus(
            f"b{index}",
            hardware.vector_bits if index in wiring.wide else WORD_BITS,
            WORD_BITS if index == scalar else hardware.immediate_bits,
            guards=(ALWAYS, Guard(flag), Guard(flag, inverted=True)) if index == scalar else (ALWAYS,),
        )
        for index in range(hardware.buses)
    )


def build_machine(hardware: TtaHardware) -> Machine:
    wiring, catalogue = _Wiring(hardware), units(hardware)
    wiring.check([unit.name for unit in catalogue])
    sizes = (hardware.image_bytes, hardware.weight_bytes, hardware.bias_bytes, hardware.config_bytes)
    spaces = [
        AddressSpace(name, 8, 0, size - 1)
        for name, size in zip(
            (*MEMORIES, INSTRUCTIONS), (*sizes, MAILBOX_BYTES, hardware.instruction_bytes), strict=True
        )
    ]
    told = parameters(hardware, [space.name for space in spaces])
    return Machine(
        _buses(hardware, wiring),
        tuple(_function_unit(unit, wiring, told) for unit in catalogue),
        _register_files(hardware, wiring),
        tuple(spaces),
        _control(hardware, wiring),
        clock_mhz=hardware.clock_mhz,
    )
