"""Rows of a run's report for time that belongs to no layer. They follow the rows of the build's steps."""

from collections.abc import Collection, Sequence

from edgesmith.report.models import Report, RunReport, StepTime
from edgesmith.report.placement import OffloadInfo

LAUNCH, TRANSFERS, PARTITION = "Launch", "Transfers", "Partition"
_NAMES = {LAUNCH: "Launch of partition", TRANSFERS: "Transfers of partition", PARTITION: "All of partition"}


def overhead_row(op: str, partition: int, latency_ms: float) -> StepTime:
    """`partition` is an index into the placement's offloads."""
    return StepTime(
        name=f"{_NAMES[op]} {partition}", op=op, latency_ms=latency_ms, counters={}, partition=partition
    )


def launch_gaps(kernels: Sequence[StepTime], whole_ms: float) -> list[StepTime]:
    """A row for the time between kernels, unless their own times already add up to the whole."""
    rest = whole_ms - sum(kernel.latency_ms for kernel in kernels)
    return (
        [StepTime(name="Launch of the kernels", op=LAUNCH, latency_ms=rest, counters={})] if rest > 0 else []
    )


def overheads(report: Report, run: RunReport | None) -> list[StepTime]:
    return run.steps[len(report.steps) :] if run else []


def live_during(report: Report, row: StepTime, live: Sequence[int]) -> int:
    """Out of each step's live bytes: those of the row's partition, or else the most in the run."""
    return max(live, default=0) if row.partition is None else live[_offloads(report)[row.partition].steps[0]]


def untimed_steps(report: Report, run: RunReport) -> set[int]:
    """The steps whose partition was timed only as a whole."""
    if not any(row.op == PARTITION for row in overheads(report, run)):
        return set()
    return {step for offload in _offloads(report) for step in offload.steps}


def split_launches(report: Report, steps: Sequence[StepTime], on_host: Collection[int]) -> list[StepTime]:
    """Takes each partition's estimated launch and cuts out of its first step, unless it is `on_host`."""
    rows = list(steps)
    for number, offload in enumerate(_offloads(report)):
        if number not in on_host:
            first = offload.steps[0]
            own_ms = max(0.0, rows[first].latency_ms - offload.launch_ms - offload.cuts_ms)
            rows[first] = rows[first].model_copy(update={"latency_ms": own_ms})
            rows.append(overhead_row(LAUNCH, number, offload.launch_ms))
            rows.append(overhead_row(TRANSFERS, number, offload.cuts_ms))
    return rows


def split_partitions(report: Report, steps: Sequence[StepTime]) -> list[StepTime]:
    """Takes each partition's whole time out of its first step."""
    rows = list(steps)
    for number, offload in enumerate(_offloads(report)):
        first = offload.steps[0]
        rows.append(overhead_row(PARTITION, number, rows[first].latency_ms))
        rows[first] = rows[first].model_copy(update={"latency_ms": 0.0})
    return rows


def _offloads(report: Report) -> list[OffloadInfo]:
    return report.placement.offloads if report.placement else []
