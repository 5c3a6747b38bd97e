"""Validates NNL source and hardware descriptions as a user types them. These tasks are not jobs."""

from typing import Any

from pydantic import ValidationError

from edgesmith.errors import EdgesmithError
from edgesmith.formats.nnl.checking import SourceError, check
from edgesmith.options import ImportOptions
from edgesmith.report.graph import model_report
from edgesmith.targets import get_target
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result


def validate_nnl(folder: JobFolder, source: str, options: dict[str, Any]) -> Result:
    found = check(source, folder.temporary, ImportOptions.parse(options))
    if isinstance(found, SourceError):
        return Result(report={"errors": [found.model_dump()], "report": None})
    return Result(report={"errors": [], "report": model_report("", "nnl", found).model_dump(mode="json")})


def validate_hardware(_folder: JobFolder, target: str, description: dict[str, Any]) -> Result:
    try:
        chosen = get_target(target)
        hardware = chosen.hardware(description)
        report: dict[str, Any] = {"values": hardware.model_dump(mode="json"), "fields": []}
        if diagram := chosen.diagram(hardware):
            report["machine"] = diagram.model_dump(mode="json")
    except EdgesmithError as error:
        return Result(report={"values": None, "fields": _faults(error)})
    return Result(report=report)


def _faults(error: EdgesmithError) -> list[dict[str, str]]:
    if not isinstance(error.__context__, ValidationError):
        return [{"path": "", "message": str(error)}]
    return [
        {"path": ".".join(map(str, item["loc"])), "message": item["msg"].removeprefix("Value error, ")}
        for item in error.__context__.errors()
    ]
