"""`edgesmith explore --target systolic`: cycles against the number of cells."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from edgesmith.targets.sweep import Sweep, SweepColumn
from edgesmith_systolic.hardware import SystolicHardware


class SystolicSweep(Sweep[SystolicHardware]):
    defaults: ClassVar[Mapping[str, Sequence[int]]] = {"rows": [4, 16], "columns": [4, 16]}
    # A slow array would otherwise leave its layers to the host, and seem to need no cycles.
    options: ClassVar[Mapping[str, Any]] = {"partitioner": "greedy"}
    columns = (
        SweepColumn(name="cycles", title="Cycles", cost=True),
        SweepColumn(name="cells", title="Cells", cost=True),
    )

    def hardware_figures(self, machine: SystolicHardware) -> dict[str, int | float]:
        return {"cells": machine.cells}
