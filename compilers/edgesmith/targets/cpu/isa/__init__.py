"""The instruction sets of the cpu target, a folder each. A new one adds its folder and one line here."""

from typing import TYPE_CHECKING, Literal

from edgesmith.targets.cpu.isa import cortex_m, neon, portable, riscv, x86
from edgesmith.targets.cpu.isa.records import InstructionSet

# Each architecture lists its presets from the least capable to the most; `native` is the last that runs here.
INSTRUCTION_SETS: dict[str, InstructionSet] = {
    **portable.PRESETS,
    **x86.PRESETS,
    **neon.PRESETS,
    **cortex_m.PRESETS,
    **riscv.PRESETS,
}

if TYPE_CHECKING:
    Level = str
else:
    Level = Literal[tuple(INSTRUCTION_SETS)]
