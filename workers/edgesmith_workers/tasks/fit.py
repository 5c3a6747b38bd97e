"""A search for what fits a budget."""

from pathlib import Path
from typing import Any

from edgesmith.fit_search import Choice, FitOptions, find_parts, search
from edgesmith.gate import Limits
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result


def find_what_fits(
    folder: JobFolder,
    model: Path,
    limits: dict[str, Any],
    choices: list[Choice],
    options: dict[str, Any],
    data: Path | None,
    calibration: Path | None,
    exhaustive: bool,
) -> Result:
    folder.log_stage("Reading the model")
    parts = find_parts(choices)
    report = search(
        model, Limits.parse(limits), parts, FitOptions.parse(options), data, calibration, exhaustive
    )
    return Result(report=report.model_dump(mode="json"))
