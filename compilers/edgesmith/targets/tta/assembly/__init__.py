"""Programs of moves, and their text form: OpenASIP's parallel assembly."""

from edgesmith.targets.tta.assembly.program import (
    Data,
    Instruction,
    Move,
    PipelinedLoop,
    Program,
    ProgramError,
    Terminal,
)
from edgesmith.targets.tta.assembly.reader import assemble, read_assembly
from edgesmith.targets.tta.assembly.writer import write_assembly

__all__ = [
    "Data", "Instruction", "Move", "PipelinedLoop", "Program", "ProgramError", "Terminal", "assemble",
    "read_assembly", "write_assembly",
]  # fmt: skip
