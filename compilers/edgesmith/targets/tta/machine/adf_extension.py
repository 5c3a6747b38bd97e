"""Properties that ADF cannot express, stored as JSON in a processing instruction that other XML readers skip."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from edgesmith.targets.tta.machine.model import FunctionUnit, Machine, MachineError

TARGET = "edgesmith"


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _State(_Record):
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    settles: int = 1


class _Unit(_Record):
    kind: str = ""
    parameters: tuple[int, ...] = ()
    operations: dict[str, _State] = {}


class _Extension(_Record):
    clock_mhz: FiniteFloat | None = None
    loop_depth: int = 1
    memory_ports: dict[str, int] = {}
    units: dict[str, _Unit] = {}


def extension_of(machine: Machine) -> str | None:
    units = {}
    for unit in machine.function_units:
        states = {
            op.name: _State(reads=op.reads, writes=op.writes, settles=op.settles) for op in unit.operations
        }
        stated = {name: state for name, state in states.items() if state != _State()}
        units[unit.name] = _Unit(kind=unit.kind, parameters=unit.parameters, operations=stated)
    extension = _Extension(
        clock_mhz=machine.clock_mhz,
        loop_depth=machine.control.loop_depth,
        memory_ports={space.name: space.ports for space in machine.address_spaces if space.ports},
        units={name: unit for name, unit in units.items() if unit != _Unit()},
    )
    if extension == _Extension():
        return None
    return extension.model_dump_json(exclude_defaults=True).replace(">", r"\u003e")


def apply_extension(machine: Machine, text: str) -> Machine:
    try:
        extension = _Extension.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80]
        raise MachineError(
            f"Its <?{TARGET} ?> instruction is wrong at {place or 'the top'}: {first['msg']}."
        ) from None
    for name in (extension.units.keys() - machine.units.keys()) | (
        extension.memory_ports.keys() - machine.spaces.keys()
    ):
        raise MachineError(
            f"Its <?{TARGET} ?> instruction names {name[:40]!r}, which the machine does not have."
        )

    def extended(unit: FunctionUnit) -> FunctionUnit:
        more = extension.units.get(unit.name, _Unit())
        operations = tuple(
            replace(op, **dict(more.operations.get(op.name, _State()))) for op in unit.operations
        )
        return replace(unit, kind=more.kind, parameters=more.parameters, operations=operations)

    return replace(
        machine,
        clock_mhz=extension.clock_mhz,
        function_units=tuple(map(extended, machine.function_units)),
        control=replace(machine.control, loop_depth=extension.loop_depth),
        address_spaces=tuple(
            replace(space, ports=extension.memory_ports.get(space.name, 0))
            for space in machine.address_spaces
        ),
    )
