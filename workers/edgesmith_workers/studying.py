"""The work of support tables and sweeps."""

import edgesmith
from edgesmith.errors import EdgesmithError
from edgesmith.exploration import explore
from edgesmith.options import CompileOptions, ImportOptions
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.report.graph import graph_info
from edgesmith.targets.survey import survey
from edgesmith.targets.tta.sweep import SweepRequest
from edgesmith_workers.orders import JobFolder, Result, SupportOrder, SweepOrder


def support(order: SupportOrder, folder: JobFolder) -> Result:
    folder.announce("Reading the model")
    importing = {name: value for name, value in order.options.items() if name in ImportOptions.model_fields}
    graph = run_passes(edgesmith.load(order.model, **importing).graph, CANONICAL)
    answers, faults = [], []
    for candidate in order.candidates:
        target = candidate["target"]
        folder.announce(f"Asking {target}")
        try:
            options = CompileOptions.parse(order.options | {"hardware": candidate["hardware"]})
            answers.append(survey(graph, target, options).model_dump(mode="json"))
        except EdgesmithError as error:
            faults.append({"target": target, "error": str(error)})
    described = graph_info(graph).model_dump(mode="json")
    return Result(report={"graph": described, "targets": answers, "faults": faults})


def sweep(order: SweepOrder, folder: JobFolder) -> Result:
    folder.announce("Reading the model")
    request = SweepRequest.parse({"vary": order.vary})
    report = explore(order.model, request, calibration=order.calibration, **order.options)
    return Result(report=report.model_dump(mode="json"))
