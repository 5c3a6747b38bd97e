"""The parts of a transport-triggered machine. Widths are in bits and times in cycles."""

from dataclasses import dataclass
from functools import cached_property

from edgesmith.errors import EdgesmithError


class MachineError(EdgesmithError):
    """A machine is inconsistent, or lacks what a program needs."""


@dataclass(frozen=True)
class Register:
    """One register of a register file or of an immediate unit."""

    file: str
    index: int

    def __str__(self) -> str:
        return f"{self.file}.{self.index}"


@dataclass(frozen=True)
class UnitPort:
    unit: str
    port: str

    def __str__(self) -> str:
        return f"{self.unit}.{self.port}"


@dataclass(frozen=True)
class Guard:
    """True when bit 0 of its register or port is set. A guard that has neither is a constant."""

    watches: Register | UnitPort | None = None
    inverted: bool = False

    def __str__(self) -> str:
        return f"{'!' if self.inverted else '?'}{self.watches or 'always'}"


ALWAYS = Guard()
NEVER = Guard(inverted=True)


@dataclass(frozen=True)
class Bus:
    name: str
    width: int
    immediate_width: int = 0
    immediate_signed: bool = False
    guards: tuple[Guard, ...] = (ALWAYS,)


@dataclass(frozen=True)
class Socket:
    """Joins ports to buses. Ports that share one can be reached one at a time."""

    name: str
    buses: tuple[str, ...]


@dataclass(frozen=True)
class Bridge:
    """Makes readable on one bus the value that another carried in the previous cycle."""

    name: str
    source: str
    destination: str


@dataclass(frozen=True)
class Port:
    """Moves write it through `input` and read it through `output`."""

    name: str
    width: int
    input: Socket | None = None
    output: Socket | None = None
    triggers: bool = False


@dataclass(frozen=True)
class Result:
    """Triggered in cycle c, it can be read on its port from c + latency until the next one lands."""

    port: str
    latency: int = 1


@dataclass(frozen=True)
class Hold:
    """A pipeline resource of the unit, taken for some cycles after the trigger."""

    resource: str
    start: int
    cycles: int


@dataclass(frozen=True)
class Operation:
    """`inputs` names the port of each operand; one of them is the unit's trigger port.

    `reads` and `writes` name the state that it touches, in one name space for the whole machine. The scheduler
    keeps a write in program order with every other access, and leaves `settles` cycles after it. An operation
    of a unit with a `kind` that names no state stays in order with all such operations of its unit.
    """

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[Result, ...] = ()
    holds: tuple[Hold, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    settles: int = 1


@dataclass(frozen=True)
class FunctionUnit:
    """`kind` names the simulator plug-in that gives its operations their behaviour, and takes `parameters`."""

    name: str
    ports: tuple[Port, ...]
    operations: tuple[Operation, ...]
    address_space: str | None = None
    kind: str = ""
    parameters: tuple[int, ...] = ()

    def port(self, name: str) -> Port | None:
        return next((port for port in self.ports if port.name == name), None)

    def operation(self, name: str) -> Operation | None:
        return next((operation for operation in self.operations if operation.name == name), None)

    @property
    def trigger(self) -> Port | None:
        return next((port for port in self.ports if port.triggers), None)


@dataclass(frozen=True)
class ControlUnit(FunctionUnit):
    """Runs `jump`, `call` and `hwloop`. Its address space holds the instructions."""

    delay_slots: int = 0
    guard_latency: int = 1
    return_address: str | None = None  # a port
    loop_depth: int = 1  # hardware loops that can be open at once


@dataclass(frozen=True)
class RegisterFile:
    name: str
    size: int
    width: int
    ports: tuple[Port, ...]
    guard_latency: int = 0
    zero_register: bool = False  # register 0 stays 0
    reserved: bool = False  # the scheduler leaves it alone


@dataclass(frozen=True)
class Template:
    """An instruction form in which these slots, highest bits first, carry a long immediate."""

    name: str
    slots: tuple[tuple[str, int], ...] = ()  # a bus or an immediate slot, and its bits

    @property
    def width(self) -> int:
        return sum(bits for _, bits in self.slots)


@dataclass(frozen=True)
class ImmediateUnit(RegisterFile):
    """Registers that the decoder writes. List `Template("plain")` too, for instructions without a long immediate."""

    signed: bool = False
    templates: tuple[Template, ...] = ()


@dataclass(frozen=True)
class AddressSpace:
    """`width` is that of one addressable unit. `ports` limits the accesses in one cycle; 0 sets no limit."""

    name: str
    width: int
    min_address: int
    max_address: int
    ports: int = 0


@dataclass(frozen=True)
class Machine:
    buses: tuple[Bus, ...]
    function_units: tuple[FunctionUnit, ...]
    register_files: tuple[RegisterFile, ...]
    address_spaces: tuple[AddressSpace, ...]
    control: ControlUnit
    immediate_units: tuple[ImmediateUnit, ...] = ()
    immediate_slots: tuple[str, ...] = ()
    bridges: tuple[Bridge, ...] = ()
    little_endian: bool = True
    spare_sockets: tuple[tuple[Socket, bool], ...] = ()  # without a port; True for one that drives its buses
    clock_mhz: float | None = None

    @cached_property
    def units(self) -> dict[str, FunctionUnit]:
        """The function units by name, then the control unit."""
        return {unit.name: unit for unit in (*self.function_units, self.control)}

    @cached_property
    def files(self) -> dict[str, RegisterFile]:
        """The register files by name, then the immediate units."""
        return {file.name: file for file in (*self.register_files, *self.immediate_units)}

    @cached_property
    def spaces(self) -> dict[str, AddressSpace]:
        return {space.name: space for space in self.address_spaces}

    @cached_property
    def templates(self) -> dict[str, dict[str, Template]]:
        """For each instruction template, the immediate units that it writes and how."""
        found: dict[str, dict[str, Template]] = {}
        for unit in self.immediate_units:
            for template in unit.templates:
                written = found.setdefault(template.name, {})
                if template.slots:
                    written[unit.name] = template
        return found or {"plain": {}}

    def guard_delay(self, watched: Register | UnitPort) -> int:
        """The cycles by which a guard sees a new value later than a move does."""
        own = self.files[watched.file].guard_latency if isinstance(watched, Register) else 0
        return max(self.control.guard_latency + own - 1, 0)
