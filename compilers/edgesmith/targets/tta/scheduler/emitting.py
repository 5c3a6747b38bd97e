"""Lays the scheduled blocks end to end, and fills in the addresses."""

from collections.abc import Mapping

from edgesmith.targets.tta.assembly import Instruction, Move, PipelinedLoop, Program, Terminal
from edgesmith.targets.tta.assembly.program import cut
from edgesmith.targets.tta.machine import Machine, MachineError, Register
from edgesmith.targets.tta.scheduler.basic_blocks import END, BasicBlock
from edgesmith.targets.tta.scheduler.code import Constant, Symbol
from edgesmith.targets.tta.scheduler.dependence_graph import Run
from edgesmith.targets.tta.scheduler.list_scheduling import length_of
from edgesmith.targets.tta.scheduler.placing import Placer


def emit(machine: Machine, blocks: Mapping[BasicBlock, Placer], regions: list[str]) -> Program:
    labels, loops, lengths = {}, [], {}
    address = 0
    for block, placer in blocks.items():
        labels[block.label] = address
        for node, time in placer.times.items():
            if isinstance(node, Run):
                start = labels[node.kernel.label] = address + time + node.pattern.kernel.start
                loops.append(
                    PipelinedLoop(node.kernel.loop.name, start, node.pattern.interval, node.pattern.stages)
                )
        lengths[block] = max(length_of(placer), block.never_empty)
        address += lengths[block]
    labels[END] = address
    instructions = [
        instruction
        for block, placer in blocks.items()
        for instruction in _instructions(machine, placer, lengths[block], block.region, labels)
    ]
    return Program(tuple(instructions), labels, regions=tuple(regions), loops=tuple(loops))


def _instructions(
    machine: Machine, placer: Placer, length: int, region: int | None, labels: dict[str, int]
) -> list[Instruction]:
    def number(constant: Constant) -> int:
        if not isinstance(constant, Symbol):
            return constant
        whole = labels[constant.label] - (labels[constant.since] if constant.since else 0)
        return cut(whole >> constant.shift, constant.bits, signed=False)

    plain = next((name for name, written in machine.templates.items() if not written), None)
    if plain is None:
        raise MachineError("Every instruction template carries a long immediate. Add one without slots.")
    signed = {unit.name: unit.signed for unit in machine.immediate_units}
    long_immediates = {time: each for time, each in placer.table.transports.values() if each.template}
    instructions = []
    for time in range(length):
        moves: list[Move | None] = [None] * len(machine.buses)
        for at, seat in enumerate(placer.table.rows.get(time, ())):
            if seat and isinstance(destination := seat[0].destination, Terminal):
                source, bus = seat[0].source, machine.buses[at]
                if not isinstance(source, Terminal):
                    source = cut(number(source), bus.immediate_width, bus.immediate_signed)
                moves[at] = Move(source, destination, seat[0].guard)
        template = plain
        immediates: tuple[tuple[Register, int], ...] = ()
        if long := long_immediates.get(time):
            assert (
                long.template
                and isinstance(long.destination, Register)
                and not isinstance(long.source, Terminal)
            )
            template, unit = long.template, long.destination.file
            value = cut(number(long.source), machine.templates[template][unit].width, signed[unit])
            immediates = ((long.destination, value),)
        instructions.append(Instruction(tuple(moves), template, immediates, None if time else region))
    return instructions
