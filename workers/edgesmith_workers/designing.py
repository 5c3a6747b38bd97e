"""The work of the editors' checks."""

from typing import Any

from pydantic import ValidationError

from edgesmith.errors import EdgesmithError
from edgesmith.formats.nnl.checking import SourceError, check
from edgesmith.options import ImportOptions
from edgesmith.report.graph import model_report
from edgesmith.targets import get_target
from edgesmith.targets.tta.diagram import diagram
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith_workers.orders import HardwareOrder, JobFolder, NnlOrder, Result


def check_nnl(order: NnlOrder, folder: JobFolder) -> Result:
    found = check(order.source, folder.temporary, ImportOptions.parse(order.options))
    if isinstance(found, SourceError):
        return Result(report={"errors": [found.model_dump()], "report": None})
    return Result(report={"errors": [], "report": model_report("", "nnl", found).model_dump(mode="json")})


def check_hardware(order: HardwareOrder) -> Result:
    try:
        hardware = get_target(order.target).hardware(order.description)
        report: dict[str, Any] = {"values": hardware.model_dump(mode="json"), "fields": []}
        if isinstance(hardware, TtaHardware):
            report["machine"] = diagram(hardware).model_dump(mode="json")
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
