"""Encodes a program."""

from dataclasses import dataclass
from itertools import accumulate

from edgesmith.targets.tta.assembly import Instruction, Move, Program, ProgramError
from edgesmith.targets.tta.assembly.program import cut
from edgesmith.targets.tta.encoding.layout import Encoding, Slot
from edgesmith.targets.tta.machine import ALWAYS, NEVER


@dataclass(frozen=True)
class Binary:
    words: tuple[str, ...]  # the bits of each instruction, the top one first
    starts: tuple[str, ...] = ()  # where words differ in length, each one's distance from the first, in bits

    @property
    def bits(self) -> int:
        return sum(map(len, self.starts + self.words))

    @property
    def data(self) -> bytes:
        """The starts and the words back to back, from the top bit of the first byte, with zeros to fill the last."""
        size = -(-self.bits // 8)
        return int("0" + "".join(self.starts + self.words).ljust(size * 8, "0"), 2).to_bytes(size, "big")


def encode(encoding: Encoding, program: Program) -> Binary:
    words = tuple(_word(encoding, instruction, at) for at, instruction in enumerate(program.instructions))
    if not encoding.sparse:
        return Binary(words)
    starts = list(accumulate(map(len, words), initial=0))[:-1]
    return Binary(words, tuple(_bits(start, encoding.start_bits) for start in starts))


def _bits(value: int, width: int) -> str:
    return f"{value & (1 << width) - 1:0{width}b}" if width else ""


def _word(encoding: Encoding, instruction: Instruction, address: int) -> str:
    filled = {}
    for slot, move in zip(encoding.buses, instruction.moves, strict=True):
        if move:
            try:
                filled[slot.name] = _move(slot, move)
            except (KeyError, ValueError):
                raise ProgramError(
                    f"Instruction {address}: bus {slot.name} has no code for {move.source} -> {move.destination}."
                ) from None
    indices = dict.fromkeys(range(len(encoding.index_fields)), 0)
    indexed = encoding.indexed_units(instruction.template)
    for register, value in instruction.immediates:
        if register.file in indexed:
            indices[indexed.index(register.file)] = register.index
        for name, bits in reversed(encoding.templates[instruction.template][register.file].slots):
            if name in filled:
                raise ProgramError(
                    f"Instruction {address}: bus {name} holds both a move and a long immediate."
                )
            filled[name] = cut(value, bits, signed=False)
            value >>= bits

    parts = [_bits(list(encoding.templates).index(instruction.template), encoding.selector_bits)]
    parts += [_bits(indices[at], encoding.index_fields[at]) for at in reversed(indices)]
    if encoding.sparse:
        parts += ["1" if slot.name in filled else "0" for slot in encoding.slots_from_top]
    for slot in encoding.slots_from_top:
        if slot.name in filled or not encoding.sparse:
            parts.append(_bits(filled[slot.name] if slot.name in filled else _empty(slot), slot.width))
    return "".join(parts)


def _joined(slot: Slot, guard: int, source: int, destination: int) -> int:
    return (guard << slot.source.width | source) << slot.destination.width | destination


def _empty(slot: Slot) -> int:
    guard = slot.guards.index(NEVER) if NEVER in slot.guards else 0
    return _joined(slot, guard, slot.source.codes.get("empty", 0), slot.destination.codes.get("empty", 0))


def _move(slot: Slot, move: Move) -> int:
    if isinstance(move.source, int):
        immediate = slot.source.immediate
        if not immediate or cut(move.source, immediate.index_bits, immediate.signed) != move.source:
            raise ValueError
        source = slot.source.codes["immediate"] | cut(move.source, immediate.index_bits, signed=False)
    else:
        source = slot.source.codes[move.source]
    return _joined(
        slot, (slot.guards or (ALWAYS,)).index(move.guard), source, slot.destination.codes[move.destination]
    )
