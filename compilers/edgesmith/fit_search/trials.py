"""Builds and times one precision on one part, in the RAM and the flash that the budget allows."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from edgesmith.api import compile_prepared
from edgesmith.bundle import Bundle
from edgesmith.errors import (
    BoundError,
    BudgetError,
    EdgesmithError,
    ToolchainError,
    UnavailableError,
    UnsupportedError,
)
from edgesmith.fit_search.parts import Part
from edgesmith.fit_search.precisions import Precision, Scoring
from edgesmith.fit_search.report import FitRow, Skipped
from edgesmith.gate import Figures, Limits, hold
from edgesmith.report.limits import flash_bytes, offloaded_share, ram_bytes
from edgesmith.report.models import Report
from edgesmith.targets import get_target
from edgesmith.targets.sweep import get_sweep

log = logging.getLogger(__name__)

# With a sweep's own, these say that one part cannot take the model. Any other error ends the search.
_REFUSALS: tuple[type[EdgesmithError], ...] = (UnsupportedError, UnavailableError)


@dataclass(frozen=True)
class _Trial:
    row: FitRow
    plans: list[int]  # the RAM of each plan on its curve, from the fastest
    weights_bytes: int


class Trials:
    """The builds of one search. None is made twice."""

    def __init__(self, parts: Sequence[Part], limits: Limits, scoring: Scoring | None) -> None:
        self._parts, self._limits, self._scoring = parts, limits, scoring
        self._made: dict[tuple[Part, Precision, int | None, int | None], _Trial | BudgetError | None] = {}
        self._by_size: dict[tuple[Part, Precision, int, int], _Trial] = {}
        self._skipped: dict[tuple[Part, Precision], str] = {}

    @property
    def rows(self) -> list[FitRow]:
        return [trial.row for trial in self._by_size.values()]

    @property
    def skipped(self) -> list[Skipped]:
        """Grouped by reason."""
        tried = {key[:2] for key in self._by_size}
        precisions: dict[tuple[str, Part], list[str]] = defaultdict(list)
        for (part, precision), reason in self._skipped.items():
            if (part, precision) not in tried:
                precisions[reason, part].append(precision.name)
        parts: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
        for (reason, part), names in precisions.items():
            parts[reason, tuple(names)].append(str(part))
        return [
            Skipped(parts=x, precisions=list(names), reason=reason) for (reason, names), x in parts.items()
        ]

    def skip(self, part: Part, precision: Precision, reason: str) -> None:
        self._skipped[part, precision] = reason

    def nearest(self, part: Part, precision: Precision) -> FitRow | None:
        """The fastest build within the budget's RAM and flash, or else the smallest."""
        ram = self._limits.ram
        found = self._trial(part, precision, ram)
        if isinstance(found, BudgetError):
            ram = _advice(found, "smallest_ram_bytes")
            if ram and any(key[0] is part and key[2] <= ram for key in self._by_size):
                self.skip(part, precision, "No plan fits the RAM, and another precision comes nearer.")
                return None
            found = self._trial(part, precision, ram) if ram else found
        if isinstance(found, BudgetError):
            self.skip(part, precision, str(found))
            return None
        return self._in_flash(part, precision, ram, found).row if found else None

    def vary_ram(self, part: Part, precision: Precision, whole_curve: bool) -> None:
        """Tries the fastest plan, the smallest, and one or all of those between."""
        fastest = self._trial(part, precision, None)
        if not isinstance(fastest, _Trial):
            return
        plans = fastest.plans[1:]
        if fastest.plans[:1] != [fastest.row.ram_bytes]:
            # The curve leaves out an accelerator's own memories, but a refusal counts them.
            refusal = self._trial(part, precision, 1)
            least = _advice(refusal, "smallest_ram_bytes") if isinstance(refusal, BudgetError) else None
            plans = [least] if least else []
        for ram in plans if whole_curve or not plans else (plans[(len(plans) - 1) // 2], plans[-1]):
            self._trial(part, precision, ram)

    def _in_flash(self, part: Part, precision: Precision, ram: int | None, trial: _Trial) -> _Trial:
        """Smaller code is slower and takes several builds to find, so it is sought only if it would be enough."""
        flash = self._limits.flash
        if not flash or [finding.check for finding in trial.row.misses] != ["flash"]:
            return trial
        constants = {x for node in precision.prepared.graph.nodes for x in node.inputs if x.is_constant}
        if min(trial.weights_bytes, sum(x.nbytes for x in constants)) > flash:
            return trial
        found = self._trial(part, precision, ram, flash)
        if isinstance(found, BudgetError) and (least := _advice(found, "smallest_flash_bytes")):
            found = self._trial(part, precision, ram, least)
        return found if isinstance(found, _Trial) else trial

    def _trial(
        self, part: Part, precision: Precision, ram: int | None, flash: int | None = None
    ) -> _Trial | BudgetError | None:
        key = part, precision, ram, flash
        if key not in self._made:
            sizes = {name: size for name, size in (("ram", ram), ("flash", flash)) if size}
            self._made[key] = self._make(part, precision, sizes)
        return self._made[key]

    def _make(self, part: Part, precision: Precision, sizes: dict[str, int]) -> _Trial | BudgetError | None:
        changes = {"hardware": part.hardware, **sizes}
        log.info(
            "Trying %s, %s%s",
            part,
            precision.name,
            "".join(f", {key} {size:,}" for key, size in sizes.items()),
        )
        refusals = _REFUSALS + get_sweep(part.target).refusals
        try:
            bundle = Bundle(compile_prepared(precision.prepared, part.target, **changes))
        except BudgetError as error:
            return error
        except refusals as error:
            self.skip(part, precision, str(error))
            return None
        report = bundle.report
        if offloaded_share(report) == 0 and not part.is_named:
            self.skip(part, precision, "The host would do all the work.")
            return None
        key = part, precision, ram_bytes(report), flash_bytes(report)
        if key not in self._by_size:
            row = self._row(part, precision, bundle, precision.options | changes)
            self._by_size[key] = _Trial(row, _plans(report), report.memory.weights_bytes)
        return self._by_size[key]

    def _row(self, part: Part, precision: Precision, bundle: Bundle, options: dict[str, object]) -> FitRow:
        figures = Figures.of(bundle.report)
        counted = precision.evaluation if get_target(part.target).is_exact else None
        try:
            figures = Figures.of(
                bundle.report, bundle.measure(precision.inputs or bundle.seeded_inputs()).report
            )
            if self._scoring and not counted:
                counted = self._scoring.score(bundle, precision.prepared)
        except (UnavailableError, ToolchainError, BoundError) as error:
            figures.problem = str(error)
        if counted:
            figures = figures.scored(counted.accuracy, counted.samples, counted.score, counted.notes)
        findings, timing = hold(f"{part}, {precision.name}", self._limits, figures), figures.timing
        return FitRow(
            **figures.model_dump(
                include={"target", "ram_bytes", "flash_bytes", "accuracy", "offloaded", "problem"}
            ),
            hardware=part.name,
            part_class=part.size.part_class,
            part=self._parts.index(part),
            precision=precision.name,
            options=options,
            latency_ms=timing.latency_ms if timing else None,
            basis=timing.basis if timing else None,
            counters=timing.counters if timing else {},
            score=counted.score if counted else None,
            meets=all(finding.passed for finding in findings),
            findings=findings,
            fidelity=figures.fidelity,
        )


def _plans(report: Report) -> list[int]:
    return [point.arena_bytes for point in report.trade_off]


def _advice(error: BudgetError, name: str) -> int | None:
    size = error.details.get(name)
    return size if isinstance(size, int) and "region" not in error.details else None
