"""Writes a program as parallel assembly."""

from collections import defaultdict
from collections.abc import Sequence

from edgesmith.targets.tta.assembly.program import Instruction, Move, Program
from edgesmith.targets.tta.machine import ALWAYS, Machine

VALUES_PER_LINE = 16


def write_assembly(
    machine: Machine, program: Program, addresses: bool = False, words: Sequence[str] = ()
) -> str:
    """A listing has each instruction's address, and its encoded word if given, in a comment; it still assembles."""
    above = defaultdict(list)
    for label, address in program.labels.items():
        above[address].append(f":procedure {label[1:]};" if label.startswith(":") else f"{label}:")
    for loop in program.loops:
        above[loop.address].append(
            f"# loop {_comment(loop.name)}: interval {loop.interval}, {loop.stages} stages"
        )
    lines = [f"# Buses: {', '.join(bus.name for bus in machine.buses)}", f"CODE {program.entry};"]
    region = None
    for address, instruction in enumerate(program.instructions[program.entry :], program.entry):
        if instruction.region not in (None, region):
            region = instruction.region
            lines.append(f"# {_comment(program.regions[region or 0])}")
        lines += above[address]
        remark = f"  # {address}{f': {words[address]}' if words else ''}" if addresses else ""
        lines.append(f"    {_instruction(instruction)};{remark}")
    for data in program.data:
        lines.append(f"DATA {data.space} {data.address};")
        for at in range(0, len(data.values), VALUES_PER_LINE):
            row = data.values[at : at + VALUES_PER_LINE]
            lines.append(f"    DA {len(row)} {' '.join(map(str, row))};")
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    return "".join(letter if letter.isascii() and letter.isprintable() else "?" for letter in text)


def _move(move: Move | None) -> str:
    if move is None:
        return "..."
    return f"{'' if move.guard == ALWAYS else f'{move.guard} '}{move.source} -> {move.destination}"


def _instruction(instruction: Instruction) -> str:
    moves = list(instruction.moves)
    while len(moves) > 1 and moves[-1] is None:
        moves.pop()
    return ", ".join(map(_move, moves)) + "".join(
        f" [{register}={value}]" for register, value in instruction.immediates
    )
