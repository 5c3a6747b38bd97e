"""Gives a register, its home, to each variable that lives across blocks or through a pipelined loop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from edgesmith.targets.tta.assembly import ProgramError
from edgesmith.targets.tta.machine import MachineError, UnitPort
from edgesmith.targets.tta.scheduler import operations
from edgesmith.targets.tta.scheduler.basic_blocks import (
    BasicBlock,
    ControlTransfer,
    Lowering,
    ModuloLoop,
    Step,
)
from edgesmith.targets.tta.scheduler.code import WORD, Apply, Assign, Variable
from edgesmith.targets.tta.scheduler.resource_graph import Cell, Place, ResourceGraph, bits_of


class OutOfRegisters(MachineError):
    """No register is free for a value of so many bits."""

    def __init__(self, bits: int) -> None:
        super().__init__(f"The machine has too few registers of {bits} bits or more.")
        self.bits = bits


@dataclass
class Allocation:
    widths: dict[Variable, int]
    homes: dict[Variable, Cell]
    # The home registers in use, with a bit for each step. The others hold a block's temporaries.
    taken: dict[BasicBlock, dict[Cell, int]]


def used_by(step: Step) -> list[Variable]:
    """The variables whose earlier values the step reads."""
    if isinstance(step, ModuloLoop):
        inside = [variable for variable in exposed(step.body) if variable is not step.counter]
        return [*inside, step.loop.count] if isinstance(step.loop.count, Variable) else inside
    operands = [step.source] if isinstance(step, Assign) else list(step.operands)
    if isinstance(step, ControlTransfer) and step.condition:
        operands.append(step.condition)
    return [operand for operand in operands if isinstance(operand, Variable)]


def defined_by(step: Step) -> list[Variable]:
    if isinstance(step, ModuloLoop):
        return [variable for inner in step.body for variable in defined_by(inner)]
    return [step.target] if isinstance(step, Assign) else list(step.results)


def exposed(steps: Sequence[Step]) -> list[Variable]:
    """The upward-exposed variables: those that are read before they are written."""
    found: dict[Variable, None] = {}
    written: set[Variable] = set()
    for step in steps:
        found |= {variable: None for variable in used_by(step) if variable not in written}
        written.update(defined_by(step))
    return list(found)


def result_bits(resources: ResourceGraph, apply: Apply, at: int) -> int:
    port = max(binding.outputs[at][0].place.width for binding in resources.candidates(apply))
    if apply.name in operations.COMPARISONS:
        return 1
    return min(port, WORD) if apply.name in operations.PURE | operations.LOADS else port


def _flat(blocks: Iterable[BasicBlock]) -> Iterator[Apply | Assign]:
    for block in blocks:
        for step in block.steps:
            yield from step.body if isinstance(step, ModuloLoop) else [step]


def _widths(resources: ResourceGraph, lowering: Lowering) -> dict[Variable, int]:
    """Each variable's width, in a fixed order, so that the same code always gives the same program."""
    widths = {lowering.return_address: WORD}
    changed = True
    while changed:
        changed = False
        for step in _flat(lowering.blocks):
            for at, variable in enumerate(defined_by(step)):
                if isinstance(step, Apply):
                    bits = result_bits(resources, step, at)
                else:
                    bits = (
                        widths.get(step.source, 1)
                        if isinstance(step.source, Variable)
                        else bits_of(step.source)
                    )
                if (variable.bits or bits) > widths.get(variable, 0):
                    widths[variable], changed = variable.bits or bits, True
    for block in lowering.blocks:
        if any(variable not in widths for variable in exposed(block.steps)):
            raise ProgramError("The program reads a variable that it never writes.")
    return widths


def _liveness(lowering: Lowering) -> dict[BasicBlock, tuple[set[Variable], set[Variable]]]:
    """What is live into and out of each block."""
    by_label = {block.label: block for block in lowering.blocks}
    reads = {block: set(exposed(block.steps)) - {lowering.return_address} for block in lowering.blocks}
    writes = {block: {v for step in block.steps for v in defined_by(step)} for block in lowering.blocks}
    own = defaultdict(list)
    for block in lowering.blocks:
        own[block.procedure].append(block)
    needs: dict[str | None, set[Variable]] = {None: set()}
    live: dict[BasicBlock, tuple[set[Variable], set[Variable]]] = {}

    def after(block: BasicBlock) -> set[Variable]:
        return set().union(*(live[by_label[label]][0] for label in block.successors))

    def solve(blocks: list[BasicBlock], at_exit: set[Variable]) -> None:
        live.update({block: (set(), set()) for block in blocks})
        changed = True
        while changed:
            changed = False
            for block in reversed(blocks):
                leaving = after(block) | needs[block.calls] if block.successors else at_exit
                both = (reads[block] | (leaving - writes[block]), leaving)
                changed |= both != live[block]
                live[block] = both

    for name in lowering.procedures:
        solve(own[name], set())
        needs[name] = live[own[name][0]][0]
    for name in reversed(lowering.procedures):
        solve(own[name], set().union(*(after(block) for block in lowering.blocks if block.calls == name)))
    return live


def _residents(block: BasicBlock, entering: set[Variable], leaving: set[Variable]) -> dict[Variable, int]:
    """A bit for each step during which a variable needs its home. Also notes what each loop must keep.

    A home is written just before a loop that reads it, and else at the end, beside the block's transfer.
    """
    end = len(block.steps) - (bool(block.steps) and isinstance(block.steps[-1], ControlTransfer))
    first = dict.fromkeys(leaving, end)
    last = dict(first)
    live = set(leaving)
    for at, step in reversed(list(enumerate(block.steps))):
        needed = []
        if isinstance(step, ModuloLoop):
            carried = exposed(step.body)
            step.kept = [v for v in dict.fromkeys(defined_by(step)) if v in live or v in carried]
            needed = [*carried, *step.kept]
            first |= dict.fromkeys(needed, at)
        for variable in (*needed, *used_by(step)):
            last.setdefault(variable, at)
        live.difference_update(defined_by(step))
        live.update(used_by(step))
    first |= dict.fromkeys(entering, 0)
    return {variable: (2 << last.get(variable, end)) - (1 << start) for variable, start in first.items()}


def _suitable_files(
    resources: ResourceGraph, variable: Variable, bits: int, steps: list[Apply]
) -> list[Place]:
    """The register files that are connected to every writer and reader of the variable."""
    files = [file for file in resources.files if file.width >= bits]
    if not files:
        raise MachineError(
            f"A value of {bits} bits must be kept in a register, and no register file is that wide."
        )
    for step in steps:
        bindings = resources.candidates(step)
        for at in (at for at, result in enumerate(step.results) if result is variable):
            ports = [binding.outputs[at][0].place for binding in bindings]
            files = [file for file in files if any(resources.connects(port, file, bits) for port in ports)]
            if not files:
                raise MachineError(
                    f"No bus of {bits} bits or more joins {ports[0]} to a register file. Connect them."
                )
        for at in (at for at, operand in enumerate(step.operands) if operand is variable):
            ports = [binding.inputs[at].place for binding in bindings]
            files = [file for file in files if any(resources.connects(file, port, bits) for port in ports)]
            if not files:
                raise MachineError(
                    f"No bus of {bits} bits or more joins a register file to {ports[0]}. Connect them."
                )
    return files


def allocate(resources: ResourceGraph, lowering: Lowering) -> Allocation:
    widths = _widths(resources, lowering)
    rank = {variable: at for at, variable in enumerate(widths)}
    present: dict[Variable, dict[BasicBlock, int]] = defaultdict(dict)
    for block, (entering, leaving) in _liveness(lowering).items():
        block.live_out = sorted(leaving, key=rank.__getitem__)
        for variable, steps in _residents(block, entering, leaving).items():
            present[variable][block] = steps
    touching = defaultdict(list)
    for step in _flat(lowering.blocks):
        if isinstance(step, Apply):
            for variable in {*used_by(step), *step.results}:
                touching[variable].append(step)

    # One guard register of each sense stays free for branches.
    for_guards = {
        option.guard.inverted: option.cell
        for option in reversed(resources.guards)
        if option.cell.place.is_file
    }
    homes: dict[Variable, Cell] = {}
    taken: dict[BasicBlock, dict[Cell, int]] = {block: {} for block in lowering.blocks}
    for variable in sorted(present, key=lambda each: (-widths[each], -len(present[each]), rank[each])):
        spans = present[variable].items()
        busy = {cell for block, steps in spans for cell, others in taken[block].items() if steps & others}
        busy.update(for_guards.values())
        files = _suitable_files(resources, variable, widths[variable], touching[variable])
        files = [file for file in files if file not in lowering.choices.avoided] or files
        free = [cells for file in files if (cells := [cell for cell in file.cells if cell not in busy])]
        if not free:
            raise OutOfRegisters(widths[variable])
        homes[variable] = min(free, key=lambda cells: (cells[0].place.width, -len(cells)))[0]
        for block, steps in spans:
            taken[block][homes[variable]] = taken[block].get(homes[variable], 0) | steps
    control = resources.machine.control
    if control.return_address:
        homes[lowering.return_address] = resources.cells[UnitPort(control.name, control.return_address)]
    return Allocation(widths, homes, taken)
