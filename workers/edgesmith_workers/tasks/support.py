"""A support table: what each candidate target would do with each node of a model."""

from pathlib import Path
from typing import Any

import edgesmith
from edgesmith.errors import EdgesmithError
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.report.graph import graph_info
from edgesmith.targets.options import parse_options, without_foreign
from edgesmith.targets.survey import survey
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result


def survey_support(
    folder: JobFolder,
    model: Path,
    candidates: list[dict[str, Any]],
    options: dict[str, Any],
    import_options: dict[str, Any],
) -> Result:
    folder.log_stage("Reading the model")
    graph = run_passes(edgesmith.load(model, **import_options).graph, CANONICAL)
    answers, faults = [], []
    for candidate in candidates:
        target = candidate["target"]
        folder.log_stage(f"Asking {target}")
        try:
            parsed = parse_options(
                target, without_foreign(target, options) | {"hardware": candidate["hardware"]}
            )
            answers.append(survey(graph, target, parsed).model_dump(mode="json"))
        except EdgesmithError as error:
            faults.append({"target": target, "error": str(error)})
    described = graph_info(graph).model_dump(mode="json")
    return Result(report={"graph": described, "targets": answers, "faults": faults})
