"""A machine's buses and units, as data to draw."""

from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine import ImmediateUnit
from edgesmith.targets.tta.report import TtaBus, TtaMachine, TtaUnit


def diagram(hardware: TtaHardware) -> TtaMachine:
    machine = machine_of(hardware)
    ports = {name: owner.ports for owners in (machine.units, machine.files) for name, owner in owners.items()}

    def attached(bus: str, writes: bool) -> list[str]:
        sockets = {
            name: [port.output if writes else port.input for port in own] for name, own in ports.items()
        }
        return [
            name for name, own in sockets.items() if any(socket and bus in socket.buses for socket in own)
        ]

    units = [
        TtaUnit(
            name=unit.name,
            kind="control" if unit is machine.control else "function",
            operations={
                op.name: max((result.latency for result in op.outputs), default=0) for op in unit.operations
            },
            memory=unit.address_space,
        )
        for unit in machine.units.values()
    ]
    units += [
        TtaUnit(
            name=file.name,
            kind="immediate" if isinstance(file, ImmediateUnit) else "registers",
            operations={},
        )
        for file in machine.files.values()
    ]
    buses = [
        TtaBus(
            name=bus.name, bits=bus.width, writers=attached(bus.name, True), readers=attached(bus.name, False)
        )
        for bus in machine.buses
    ]
    return TtaMachine(buses=buses, units=units)
