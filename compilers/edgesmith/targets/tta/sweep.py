"""What a sweep of the hardware is asked to try, and the Pareto front of what it finds."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, WrapValidator, model_validator

from edgesmith.options import Options, Size
from edgesmith.report.tta import SweepPoint
from edgesmith.targets.tta.hardware import TtaHardware

MOST_POINTS = 256
PARAMETERS = [
    name for name in TtaHardware.model_fields if name not in ("name", "summary", "connections", "adf")
]

# Written like a size, but a latency or a count may be 0.
Value = Annotated[Size, WrapValidator(lambda value, as_size: 0 if value in (0, "0") else as_size(value))]
Values = Annotated[list[Value], Field(min_length=1, max_length=MOST_POINTS)]


class SweepRequest(Options):
    vary: dict[str, Values] = Field(
        default={"lanes": [16, 64, 256], "image_bytes": [16384, 131072], "weight_bytes": [16384, 114688]},
        min_length=1,
        description="Fields of the hardware description, each with its values. Every combination is tried.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.vary:
            if name not in PARAMETERS:
                raise ValueError(f'"{name}" cannot be swept; choose from {", ".join(PARAMETERS)}')
        count = math.prod(len(set(values)) for values in self.vary.values())
        if count > MOST_POINTS:
            raise ValueError(f"that is {count} machines, and a sweep takes at most {MOST_POINTS}")
        return self

    def combinations(self) -> list[dict[str, int]]:
        choices = (dict.fromkeys(values) for values in self.vary.values())
        return [dict(zip(self.vary, values, strict=True)) for values in itertools.product(*choices)]


def changed(base: TtaHardware, changes: dict[str, int]) -> dict[str, Any]:
    """Unless it is swept too, the requantiser keeps its share of the lanes, as nearly as it can."""
    values = base.model_dump(exclude={"name", "summary"}) | changes
    if "lanes" in changes and "requant_lanes" not in changes:
        half, share = changes["lanes"] // 2, changes["lanes"] * base.requant_lanes // base.lanes
        values["requant_lanes"] = max((n for n in range(1, min(share, 128) + 1) if half % n == 0), default=1)
    return values


def pareto_front(points: Sequence[SweepPoint]) -> list[int]:
    """Indices, fastest first. A machine that leaves more to the host has fewer cycles, but is no better."""
    most = max((point.offloaded_share or 0 for point in points), default=0)
    costs = {
        at: (point.cycles, point.lanes, point.memory_bytes)
        for at, point in enumerate(points)
        if point.cycles and point.offloaded_share == most
    }

    def beaten(own: tuple[int, ...]) -> bool:
        return any(
            other != own and all(a <= b for a, b in zip(other, own, strict=True)) for other in costs.values()
        )

    return sorted((at for at, cost in costs.items() if not beaten(cost)), key=costs.__getitem__)
