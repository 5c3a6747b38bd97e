"""Runs the scheduler's stages, and retries with fewer optimisations where the machine's resources run out."""

from dataclasses import replace

from edgesmith.targets.tta.assembly import Program
from edgesmith.targets.tta.machine import Machine, MachineError, validate
from edgesmith.targets.tta.scheduler.basic_blocks import (
    BasicBlock,
    ControlTransfer,
    Lowering,
    LoweringOptions,
    ModuloLoop,
)
from edgesmith.targets.tta.scheduler.code import Code
from edgesmith.targets.tta.scheduler.connections import MissingConnection, keep_connected
from edgesmith.targets.tta.scheduler.dependence_graph import DependenceGraph
from edgesmith.targets.tta.scheduler.emitting import emit
from edgesmith.targets.tta.scheduler.list_scheduling import length_of, schedule_block
from edgesmith.targets.tta.scheduler.modulo import pipeline
from edgesmith.targets.tta.scheduler.placing import Placer
from edgesmith.targets.tta.scheduler.register_allocation import Allocation, OutOfRegisters, allocate
from edgesmith.targets.tta.scheduler.resource_graph import Cell, Place, ResourceGraph

MOST_ADDED_REGISTERS = 128


def schedule(machine: Machine, code: Code) -> Program:
    """Raises a MachineError that names what the machine lacks."""
    resources = ResourceGraph(validate(machine))
    try:
        program = _schedule(resources, code, frugal=False)
    except OutOfRegisters:
        try:
            program = _schedule(resources, code, frugal=True)
        except OutOfRegisters as shortage:
            raise _explained(resources, code, shortage) from None
    _check_size(machine, program)
    return program


def _schedule(resources: ResourceGraph, code: Code, frugal: bool) -> Program:
    choices = LoweringOptions(max(min(resources.short_bits, 16), 1), frugal=frugal)
    while True:
        lowering = Lowering(resources, code, choices)
        allocation = allocate(resources, lowering)
        try:
            placers = {block: _block(resources, allocation, block, choices) for block in lowering.blocks}
        except MissingConnection as gap:
            if not (others := [file for file in gap.files if file not in choices.avoided]):
                raise
            choices.avoided.add(others[-1])
            continue
        placed = {block: placer for block, placer in placers.items() if placer}
        if len(placed) < len(placers):
            continue
        program = emit(resources.machine, placed, lowering.regions)
        needed = len(program.instructions).bit_length()
        if needed <= choices.address_bits or not _has_addresses(lowering):
            return program
        choices.address_bits = needed


def _has_addresses(lowering: Lowering) -> bool:
    steps = (step for block in lowering.blocks for step in block.steps)
    return any(
        isinstance(step, ControlTransfer) or (isinstance(step, ModuloLoop) and step.counter) for step in steps
    )


def _block(
    resources: ResourceGraph, allocation: Allocation, block: BasicBlock, choices: LoweringOptions
) -> Placer | None:
    """Schedules a block. None if one of its loops cannot be pipelined, which is then noted in `choices`."""
    free = {
        file: [cell for cell in file.cells if cell not in allocation.taken[block]] for file in resources.files
    }
    kernels = [step for step in block.steps if isinstance(step, ModuloLoop)]
    patterns = {}
    for kernel in kernels:
        plain = keep_connected(DependenceGraph(resources, allocation, kernel.body, kernel.kept, patterns={}))
        body = keep_connected(DependenceGraph(resources, allocation, kernel.body, kernel.kept))
        if pattern := pipeline(body, kernel, free, _length(plain, free)):
            patterns[kernel] = pattern
        else:
            choices.unpipelined.add(kernel.loop)
    if len(patterns) < len(kernels):
        return None
    graph = keep_connected(DependenceGraph(resources, allocation, block.steps, block.live_out, patterns))
    try:
        # Loops took their registers from the start of each file, so the block takes them from the end.
        return schedule_block(graph, {file: cells[::-1] for file, cells in free.items()})
    except OutOfRegisters:
        if not kernels:
            raise
        choices.unpipelined.add(min(kernels, key=lambda kernel: kernel.loop.at_least).loop)
        return None


def _length(graph: DependenceGraph, registers: dict[Place, list[Cell]]) -> int:
    try:
        return length_of(schedule_block(graph, registers))
    except OutOfRegisters:
        return 0


def _explained(resources: ResourceGraph, code: Code, shortage: OutOfRegisters) -> MachineError:
    """The error for a shortage of registers, with a size of register file that trials show to be enough."""
    machine = resources.machine

    def fits(name: str, added: int) -> bool:
        files = tuple(
            replace(f, size=f.size + added) if f.name == name else f for f in machine.register_files
        )
        try:
            _schedule(ResourceGraph(replace(machine, register_files=files)), code, frugal=True)
        except OutOfRegisters:
            return False
        return True

    for file in sorted(resources.files, key=lambda place: (place.width < shortage.bits, -len(place.cells))):
        if file.width >= shortage.bits and fits(file.owner, MOST_ADDED_REGISTERS):
            size = machine.files[file.owner].size
            least = size + next(
                added for added in range(1, MOST_ADDED_REGISTERS + 1) if fits(file.owner, added)
            )
            return MachineError(
                f"Register file {file.owner} has {size} registers, too few for the program; {least} would do.",
                least=least,
            )
    return MachineError(
        f"A value of {shortage.bits} bits must wait in a register, and no register file of that width is "
        "connected to its writer and its readers. Add one, or connect it."
    )


def _check_size(machine: Machine, program: Program) -> None:
    control, count = machine.control, len(program.instructions)
    space = machine.spaces.get(control.address_space or "")
    if space and count > space.max_address + 1:
        raise MachineError(
            f"The instruction memory {space.name} holds {space.max_address + 1} instructions; {count} would do.",
            least=count,
        )
    moves = [move for instruction in program.instructions for move in instruction.moves if move]
    for name in {move.destination.port for move in moves if move.destination.unit == control.name}:
        if (port := control.port(name)) and port.width < count.bit_length():
            raise MachineError(
                f"Port {control.name}.{name} has {port.width} bits, too few for the program's addresses; "
                f"{count.bit_length()} would do."
            )
