"""A build and a run as one row of figures. Only their summaries are read."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith_backend.schemas.studio import Figures
from edgesmith_backend.tables import Build, Run, Status


def figures(build: Build, run: Run | None) -> Figures:
    built, ran = build.summary or {}, (run.summary if run else None) or {}
    current = run if run and build.status == Status.succeeded else build
    asked = build.options.get("hardware")
    return Figures.model_validate(
        {
            **{name: getattr(current, name) for name in ("status", "stage", "error", "error_details")},
            **{name: ran.get(name) for name in ("latency_ms", "basis")},
            "build_id": build.id,
            "run_id": run.id if run else None,
            "target": build.target,
            "hardware": built.get("hardware") or (asked if isinstance(asked, str) else None),
            "label": build.label,
            "quantize": build.options.get("quantize"),
            "counters": ran.get("counters", {}),
            "ram_bytes": built.get("arena_bytes"),
            "flash_bytes": built.get("flash_bytes"),
            "accuracy": built.get("accuracy") if ran.get("accuracy") is None else ran["accuracy"],
            "offloaded": built.get("offloaded"),
            "limit": ran.get("limit") or built.get("limit"),
        }
    )


def leading_runs(session: Session, builds: Sequence[Build]) -> dict[str, Run]:
    """By build: its newest good run with an accuracy, or else its newest good one, or else its newest."""
    runs = session.scalars(select(Run).where(Run.build_id.in_([build.id for build in builds])))

    def merit(run: Run) -> tuple[object, ...]:
        return run.status == Status.succeeded, (run.summary or {}).get("accuracy") is not None, run.created_at

    return {run.build_id: run for run in sorted(runs, key=merit)}
