"""The dimensions whose size each run chooses."""

from pydantic import Field

from edgesmith.report.record import Basis, Record


class TimeAtSize(Record):
    size: int
    cycles: int
    latency_ms: float | None = Field(description="Absent if the hardware states no clock.")


class RangeInfo(Record):
    name: str
    low: int
    high: int
    parts: list[str] = Field(default=[], description="If it is a sum: the ranges that it adds to `offset`.")
    offset: int = 0
    state_offset: int | None = Field(
        default=None,
        description="If its size is part of the state, as a cache's length is: where that int32 lies.",
    )
    times: list[TimeAtSize] = Field(
        default=[], description="Of one run, with the other ranges at their least. A sum has none."
    )
    time_basis: Basis = "estimated"

    @property
    def is_given(self) -> bool:
        """Whether a run's inputs set its size."""
        return not self.parts and self.state_offset is None
