"""A sweep: compiles and runs a model on each variant of a machine."""

from pathlib import Path
from typing import Any

from edgesmith.exploration import SweepRequest, explore
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result


def sweep_hardware(
    folder: JobFolder,
    model: Path,
    target: str,
    vary: dict[str, Any],
    options: dict[str, Any],
    calibration: Path | None,
) -> Result:
    folder.log_stage("Reading the model")
    request = SweepRequest.parse({"target": target, "vary": vary})
    report = explore(model, request, calibration=calibration, **options)
    return Result(report=report.model_dump(mode="json"))
