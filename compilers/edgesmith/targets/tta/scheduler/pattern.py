"""A modulo schedule laid out flat, as prologue, kernel and epilogue: a rigid pattern for the enclosing block."""

from dataclasses import dataclass, field

from edgesmith.targets.tta.scheduler.code import Operand
from edgesmith.targets.tta.scheduler.reservation_table import Transport
from edgesmith.targets.tta.scheduler.resource_graph import Cell

Range = tuple[int, int]  # the first and the last cycle


@dataclass(eq=False)
class Pattern:
    """Times are those of a run of `stages` iterations, in which the kernel passes once."""

    interval: int
    stages: int
    uncounted: int  # iterations that the loop's counter does not see
    length: int  # until every operation has finished
    transports: list[tuple[int, Transport]] = field(default_factory=list)
    taken: dict[Cell | str, Range] = field(default_factory=dict)  # cells and resources; not homes or pins
    pins: list[tuple[Cell, Operand, Range]] = field(default_factory=list)
    home_reads: dict[Cell, Range] = field(default_factory=dict)
    home_writes: dict[Cell, Range] = field(default_factory=dict)
    state: dict[str, tuple[int, int, bool]] = field(default_factory=dict)  # first access, settled, written

    @property
    def kernel(self) -> range:
        return range((self.stages - 1) * self.interval, self.stages * self.interval)

    @property
    def first(self) -> int:
        return min([self.kernel.start, *(time for time, _ in self.transports)])
