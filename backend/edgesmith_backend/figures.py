"""Summarises a build as one row of figures, and chooses the runs that supply them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith import gate
from edgesmith.gate.figures import Timing
from edgesmith.gate.limits import Latency
from edgesmith.report.record import Basis
from edgesmith.report.score import is_nearness
from edgesmith.targets.options import tuned_option_names
from edgesmith_backend.schemas.studio import Figures
from edgesmith_backend.tables import UNFINISHED, Build, ComparisonEntry, Model, Run, Status

_BEST_FIRST = get_args(Basis)


@dataclass(frozen=True)
class LeadingRuns:
    """The runs whose time and accuracy represent a build in every page, comparison and export."""

    time: Run | None
    accuracy: Run | None
    newest: Run | None
    estimate: Run | None
    good: Sequence[Run]  # newest first

    @classmethod
    def among(cls, runs: Iterable[Run]) -> "LeadingRuns":
        # On a tie, min and max return the first, which is the newest.
        newest_first = sorted(runs, key=lambda run: run.created_at, reverse=True)
        good = [run for run in newest_first if run.status == Status.succeeded]
        return cls(
            time=min(good, key=_time_rank, default=None),
            accuracy=max(filter(has_accuracy, good), key=_accuracy_rank, default=None),
            newest=next(iter(newest_first), None),
            estimate=next((run for run in good if _basis(run) == "estimated"), None),
            good=good,
        )

    def on_device(self, name: str) -> "LeadingRuns":
        own = [run for run in self.good if run.device == name.lower()]
        return replace(self, time=min(own, key=_time_rank, default=None), good=own)

    def for_entry(self, entry: ComparisonEntry) -> "LeadingRuns":
        """A device's row in a comparison never shows a time from elsewhere."""
        run = entry.run
        return replace(self.on_device(run.device), newest=run) if run and run.device else self

    def for_limit(self, latency: Latency) -> "LeadingRuns":
        """The time is from the device that the limit names, or else has the limit's basis, if there is such a run."""
        alike = [run for run in self.good if latency.ms and _basis(run) == latency.basis]
        named = self.on_device(latency.hardware).time
        return replace(self, time=named or min(alike, key=_time_rank, default=self.time))


def _basis(run: Run) -> str:
    return str((run.summary or {})["basis"])


def _time_rank(run: Run) -> tuple[int, bool]:
    """The best basis first. Among measured times, one from the user's own board beats one from the server."""
    is_own = run.imported or (run.device is not None and _basis(run) == "measured")
    return _BEST_FIRST.index(_basis(run)), not is_own


def has_accuracy(run: Run) -> bool:
    return _is_scored(run.summary or {})


def _is_scored(summary: dict[str, Any]) -> bool:
    return summary.get("accuracy") is not None or summary.get("score") is not None


def _accuracy_rank(run: Run) -> tuple[bool, bool]:
    """Unless it is picked, nearness to the float model does not displace a figure from labels."""
    score = (run.summary or {}).get("score")
    return run.picked, not (score and is_nearness(score["metric"]))


def leading_runs(session: Session, builds: Sequence[Build]) -> dict[str, LeadingRuns]:
    """Each build's leading runs, keyed by its id."""
    runs: dict[str, list[Run]] = defaultdict(list)
    for run in session.scalars(select(Run).where(Run.build_id.in_([build.id for build in builds]))):
        runs[run.build_id].append(run)
    return {build.id: LeadingRuns.among(runs[build.id]) for build in builds}


def figures(model: Model, build: Build, runs: LeadingRuns, awaited: Run | None = None) -> Figures:
    """While `awaited` is unfinished, the row shows its status, whatever other runs there are."""
    run = awaited if awaited and awaited.status in UNFINISHED else runs.time or runs.newest
    job = run if run and build.status == Status.succeeded else build
    built, timed = build.summary or {}, (runs.time.summary if runs.time else None) or {}
    estimated = (runs.estimate.summary if runs.estimate else None) or {}
    scored = (runs.accuracy or build).summary or {}
    data = runs.accuracy.dataset_name if runs.accuracy else build.validation_name or build.calibration_name
    asked = build.options.get("hardware")
    return Figures.model_validate(
        {
            **{name: getattr(job, name) for name in ("status", "stage", "error", "error_details")},
            **{name: timed.get(name) for name in ("latency_ms", "basis")},
            **{name: built.get(name) for name in ("flash_bytes", "offloaded", "fidelity")},
            "ram_bytes": built.get("ram_bytes", built.get("arena_bytes")),
            "build_id": build.id,
            "run_id": run.id if run else None,
            "target": build.target,
            "hardware": built.get("hardware") or (asked.get("name") if isinstance(asked, dict) else asked),
            "machine_version": build.machine_version,
            "label": build.label,
            "quantize": build.options.get("quantize"),
            "weights": build.options.get("weights"),
            "threads": build.options.get("threads", 1),
            "tuned": any(map(build.options.get, ["tune", *tuned_option_names()])),
            "import_options": build.import_options,
            "current": build.matches(model),
            "device": run.device if run else None,
            "estimated_ms": estimated.get("latency_ms") if timed.get("basis") == "measured" else None,
            "counters": timed.get("counters", {}),
            "accuracy": scored.get("accuracy"),
            "accuracy_run_id": runs.accuracy.id if runs.accuracy else None,
            "accuracy_data": data if _is_scored(scored) else None,
            "score": scored.get("score"),
            "limit": timed.get("limit") or built.get("limit"),
        }
    )


def gate_figures(model: Model, build: Build, runs: LeadingRuns) -> gate.Figures:
    """The same row, as the gate judges it. It reads the report of the run that gives the time."""
    row = figures(model, build, runs)
    waiting = f"Its {'run' if build.status == Status.succeeded else 'build'} has not ended."
    return gate.Figures(
        **{name: getattr(row, name) for name in gate.Figures.model_fields.keys() & Figures.model_fields},
        timing=Timing.model_validate(runs.time.report) if runs.time else None,
        problem=row.error or (waiting if row.status in UNFINISHED else None),
    )
