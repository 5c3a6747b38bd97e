"""What the simulator counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.targets.tta.machine import Machine


@dataclass(frozen=True)
class Use:
    cycles: int  # stalls included
    stalls: int
    bus_moves: dict[str, int]
    unit_triggers: dict[str, int]
    unit_stalls: dict[str, int]
    unit_work: dict[str, int]  # what the unit's plug-in counts, such as MACs


@dataclass(frozen=True)
class Counters:
    total: Use
    regions: dict[str, Use]
    executions: tuple[int, ...]  # of each instruction


def read_counters(machine: Machine, regions: Sequence[str], raw: bytes) -> Counters:
    """From the bytes of `tta_counters`."""
    buses = [bus.name for bus in machine.buses]
    first_unit = 2 + len(buses)
    stride = first_unit + 3 * len(machine.units)
    words = np.frombuffer(raw, "<u8")
    rows = words[: stride * len(regions)].reshape(len(regions), stride)

    def use(row: list[int]) -> Use:
        by_unit = [dict(zip(machine.units, row[first_unit + at :: 3], strict=True)) for at in range(3)]
        return Use(row[0], row[1], dict(zip(buses, row[2:first_unit], strict=True)), *by_unit)

    by_region = {name: use(row) for name, row in zip(regions, rows.tolist(), strict=True)}
    return Counters(use(rows.sum(axis=0).tolist()), by_region, tuple(words[rows.size :].tolist()))
