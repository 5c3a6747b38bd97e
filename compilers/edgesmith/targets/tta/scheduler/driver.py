"""Runs the scheduler's stages, and retreats to plainer code where the machine has no room for the best."""

from dataclasses import replace

from edgesmith.targets.tta.assembly import Program
from edgesmith.targets.tta.machine import Machine, MachineError, validate
from edgesmith.targets.tta.scheduler.allocation import Allocation, Shortage, allocate
from edgesmith.targets.tta.scheduler.blocks import Block, Choices, Kernel, Lowering, Transfer
from edgesmith.targets.tta.scheduler.code import Code
from edgesmith.targets.tta.scheduler.connections import Gap, keep_connected
from edgesmith.targets.tta.scheduler.emitting import emit
from edgesmith.targets.tta.scheduler.fabric import Cell, Fabric, Place
from edgesmith.targets.tta.scheduler.graph import Graph
from edgesmith.targets.tta.scheduler.modulo import pipeline
from edgesmith.targets.tta.scheduler.placing import Placer
from edgesmith.targets.tta.scheduler.straight import length_of, schedule_block

MOST_ADDED_REGISTERS = 128


def schedule(machine: Machine, code: Code) -> Program:
    """Raises a MachineError that names what the machine lacks."""
    fabric = Fabric(validate(machine))
    try:
        program = _schedule(fabric, code, frugal=False)
    except Shortage:
        try:
            program = _schedule(fabric, code, frugal=True)
        except Shortage as shortage:
            raise _explained(fabric, code, shortage) from None
    _check_size(machine, program)
    return program


def _schedule(fabric: Fabric, code: Code, frugal: bool) -> Program:
    choices = Choices(max(min(fabric.short_bits, 16), 1), frugal=frugal)
    while True:
        lowering = Lowering(fabric, code, choices)
        allocation = allocate(fabric, lowering)
        try:
            placers = {block: _block(fabric, allocation, block, choices) for block in lowering.blocks}
        except Gap as gap:
            if not (others := [file for file in gap.files if file not in choices.avoided]):
                raise
            choices.avoided.add(others[-1])
            continue
        placed = {block: placer for block, placer in placers.items() if placer}
        if len(placed) < len(placers):
            continue
        program = emit(fabric.machine, placed, lowering.regions)
        needed = len(program.instructions).bit_length()
        if needed <= choices.address_bits or not _has_addresses(lowering):
            return program
        choices.address_bits = needed


def _has_addresses(lowering: Lowering) -> bool:
    steps = (step for block in lowering.blocks for step in block.steps)
    return any(isinstance(step, Transfer) or (isinstance(step, Kernel) and step.counter) for step in steps)


def _block(fabric: Fabric, allocation: Allocation, block: Block, choices: Choices) -> Placer | None:
    """None if a loop of it cannot be pipelined after all, which is then noted in the choices."""
    free = {
        file: [cell for cell in file.cells if cell not in allocation.taken[block]] for file in fabric.files
    }
    kernels = [step for step in block.steps if isinstance(step, Kernel)]
    patterns = {}
    for kernel in kernels:
        plain = keep_connected(Graph(fabric, allocation, kernel.body, kernel.kept, patterns={}))
        body = keep_connected(Graph(fabric, allocation, kernel.body, kernel.kept))
        if pattern := pipeline(body, kernel, free, _length(plain, free)):
            patterns[kernel] = pattern
        else:
            choices.unpipelined.add(kernel.loop)
    if len(patterns) < len(kernels):
        return None
    graph = keep_connected(Graph(fabric, allocation, block.steps, block.live_out, patterns))
    try:
        # Loops took their registers from the front.
        return schedule_block(graph, {file: cells[::-1] for file, cells in free.items()})
    except Shortage:
        if not kernels:
            raise
        choices.unpipelined.add(min(kernels, key=lambda kernel: kernel.loop.at_least).loop)
        return None


def _length(graph: Graph, registers: dict[Place, list[Cell]]) -> int:
    try:
        return length_of(schedule_block(graph, registers))
    except Shortage:
        return 0


def _explained(fabric: Fabric, code: Code, shortage: Shortage) -> MachineError:
    """Finds by trial how large a register file would do."""
    machine = fabric.machine

    def fits(name: str, added: int) -> bool:
        files = tuple(
            replace(f, size=f.size + added) if f.name == name else f for f in machine.register_files
        )
        try:
            _schedule(Fabric(replace(machine, register_files=files)), code, frugal=True)
        except Shortage:
            return False
        return True

    for file in sorted(fabric.files, key=lambda place: (place.width < shortage.bits, -len(place.cells))):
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
