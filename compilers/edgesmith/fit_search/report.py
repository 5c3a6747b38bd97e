"""What a search found, and the order in which it is shown."""

import math
from collections.abc import Sequence
from typing import Any, get_args

from pydantic import Field

from edgesmith.exploration import undominated
from edgesmith.gate import Finding, Limits
from edgesmith.report.advice import Fidelity, far_warning
from edgesmith.report.record import Basis, Record
from edgesmith.report.score import MetricScore
from edgesmith.targets.parts import PartClass


class FitRow(Record):
    """One build."""

    target: str
    hardware: str = Field(description="Its name.")
    part_class: PartClass
    part: int = Field(description="Its hardware's place among those searched, from 0 for the smallest.")
    precision: str
    options: dict[str, Any] = Field(description="With which a build for the target gives these figures.")
    latency_ms: float | None
    basis: Basis | None = Field(description="Of the latency. Latencies of different bases cannot be ranked.")
    counters: dict[str, int]
    ram_bytes: int
    flash_bytes: int
    memory_basis: Basis = "counted"
    accuracy: float | None = Field(description="Top-1, from 0 to 1.")
    score: MetricScore | None = Field(description="By the search's metric, with its basis.")
    offloaded: float | None = Field(description="The share of MACs off the CPU. Null on cpu.")
    problem: str | None = Field(description="Why a figure is missing.")
    meets: bool
    findings: list[Finding] = Field(description="The gate's, one for each limit.")
    on_front: bool = False
    fidelity: Fidelity | None = Field(default=None, description="Of a row that the search quantised.")

    @property
    def is_quantised(self) -> bool:
        """Its build needs the calibration data."""
        return "quantize" in self.options

    @property
    def is_mixed(self) -> bool:
        """Its layers' precisions were chosen on the search's data, which its build takes for validation."""
        return "max_accuracy_drop" in self.options

    @property
    def caution(self) -> str | None:
        """That its output is far from the float model's, unless a limit on accuracy judges that."""
        is_judged = any(finding.check == "accuracy" for finding in self.findings)
        return None if is_judged else far_warning(self.fidelity)

    @property
    def misses(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]


class Skipped(Record):
    """Builds that have no row: each of these precisions on each of these parts."""

    parts: list[str] = Field(description='Such as "tta tta16".')
    precisions: list[str]
    reason: str

    def __str__(self) -> str:
        return f"Left out: {', '.join(self.precisions)} on {', '.join(self.parts)}. {self.reason}"


class FitReport(Record):
    model: str
    limits: Limits
    fits: bool = Field(description="Whether the first row meets the budget.")
    headline: str
    rows: list[FitRow] = Field(
        description="Those that meet the budget: the smallest part first, and on one part the least RAM plus "
        "flash; with no limit on accuracy, those far from the float model last. Then the others, the nearest first."
    )
    front: list[int] = Field(
        description="Indices of the rows that no other, timed on the same basis, matches in all of time, RAM, "
        "flash and accuracy and beats in one."
    )
    skipped: list[Skipped]
    notes: list[str]


def rank(row: FitRow) -> tuple[float, ...]:
    unknown = sum(finding.value is None for finding in row.misses)
    # Each miss counts as a share of its limit, so that bytes and milliseconds can be added.
    distance = sum(
        abs(x.value - x.limit) / (x.limit or 1)
        for x in row.misses
        if x.value is not None and x.limit is not None
    )
    return (
        not row.meets,
        unknown,
        distance,
        row.caution is not None,
        row.part,
        row.ram_bytes + row.flash_bytes,
        row.latency_ms or math.inf,
    )


def fit_report(
    model: str, limits: Limits, rows: Sequence[FitRow], skipped: list[Skipped], notes: list[str]
) -> FitReport:
    ranked = sorted(rows, key=rank)
    front = [
        at
        for basis in (*get_args(Basis), None)
        for at in undominated({at: _costs(row) for at, row in enumerate(ranked) if row.basis == basis})
    ]
    cautions = {row.precision: row.caution for row in ranked if row.meets and row.caution}
    warnings = [
        f"Rows in {precision} come last of those that meet the budget. {caution} A limit on accuracy would decide."
        for precision, caution in cautions.items()
        if not ranked[0].caution
    ]
    return FitReport(
        model=model,
        limits=limits,
        fits=ranked[0].meets,
        headline=" ".join(filter(None, [_headline(ranked[0]), ranked[0].caution])),
        rows=[row.model_copy(update={"on_front": at in front}) for at, row in enumerate(ranked)],
        front=front,
        skipped=skipped,
        notes=warnings + notes,
    )


def _costs(row: FitRow) -> tuple[float, ...]:
    return row.latency_ms or 0, row.ram_bytes, row.flash_bytes, -merit(row.score)


def merit(score: MetricScore | None) -> float:
    """Its value, with a sign that makes more better."""
    return 0 if score is None else score.value if score.higher_is_better else -score.value


def _headline(first: FitRow) -> str:
    name = f"{first.target} {first.hardware}, in {first.precision}"
    if first.meets:
        by_estimate = any(finding.basis == "estimated" for finding in first.findings)
        return f"The smallest part that meets the budget{', by estimate,' * by_estimate} is {name}."
    missed = " and ".join("RAM" if each.check == "ram" else each.check for each in first.misses)
    return f"Nothing meets the budget. The nearest is {name}, which misses {missed}."
