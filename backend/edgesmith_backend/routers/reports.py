"""Views of a build's report: its figures, its exports, its difference from another, its commands."""

import json
from typing import Literal
from urllib.parse import quote

from fastapi import Request, Response
from pydantic_core import to_jsonable_python
from sqlalchemy.orm import Session

from edgesmith.report.difference import Difference, LabelledData, Result, difference
from edgesmith.report.export import Document, build_document, difference_document
from edgesmith.report.models import Report, RunReport
from edgesmith.report.roofline import RooflineChart, roofline
from edgesmith.targets import get_target
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.build_commands import cli_command, curl_command
from edgesmith_backend.figures import LeadingRuns, figures, leading_runs
from edgesmith_backend.routers.bundles import build_stem
from edgesmith_backend.routers.common import JSON, SessionDep, file_response, find, require_success
from edgesmith_backend.schemas.studio import Commands, Figures
from edgesmith_backend.tables import Build, Dataset, Model, Run

ExportFormat = Literal["csv", "json", "html"]
MEDIA_TYPES = {"csv": "text/csv", "json": JSON, "html": "text/html"}
EXPORT_RESPONSE = file_response(*MEDIA_TYPES.values())

router = guarded_router("builds")


def exported(format: ExportFormat, stem: str, document: Document, data: object) -> Response:
    if format == "json":
        content = json.dumps(to_jsonable_python(data), indent=1).encode()
    else:
        content = document.csv() if format == "csv" else document.html()
    disposition = f"attachment; filename*=utf-8''{quote(f'{stem}.{format}', safe='')}"
    return Response(content, media_type=MEDIA_TYPES[format], headers={"Content-Disposition": disposition})


def _figures(session: Session, build: Build) -> tuple[Figures, LeadingRuns]:
    runs = leading_runs(session, [build])[build.id]
    return figures(find(session, Model, build.model_id), build, runs), runs


def _result(session: Session, build: Build, row: Figures, runs: LeadingRuns) -> Result:
    require_success(build)
    validated_on = build.validation_id if build.validation_name else build.calibration_id
    data_id = runs.accuracy.dataset_id if runs.accuracy else validated_on
    dataset = session.get(Dataset, data_id) if data_id else None
    return Result(
        Report.model_validate(build.report),
        RunReport.model_validate(runs.time.report) if runs.time else None,
        row.accuracy,
        LabelledData(row.accuracy_data, dataset.sha256 if dataset else None) if row.accuracy_data else None,
        row.score,
    )


@router.get("/builds/{build_id}/figures")
def get_build_figures(session: SessionDep, build_id: str) -> Figures:
    """With its leading runs: one for time and one for accuracy."""
    return _figures(session, find(session, Build, build_id))[0]


@router.get("/runs/{run_id}/roofline", tags=["runs"])
def get_roofline(session: SessionDep, run_id: str) -> RooflineChart:
    """Each step's rate against its arithmetic intensity, under the roof of the build's hardware."""
    run = find(session, Run, run_id, with_report=True)
    require_success(run)
    report = Report.model_validate(find(session, Build, run.build_id, with_report=True).report)
    target = get_target(report.target)
    peak = target.peak_rates(report, target.hardware(report.hardware))
    return roofline(report, RunReport.model_validate(run.report), peak)


@router.get("/builds/{build_id}/commands")
def get_build_commands(request: Request, session: SessionDep, build_id: str) -> Commands:
    """The command and the curl call that make it again."""
    build = find(session, Build, build_id)
    model = find(session, Model, build.model_id)
    url = str(request.url_for("create_build", model_id=model.id))
    return Commands(cli=cli_command(build, model), curl=curl_command(build, url))


@router.get("/builds/{build_id}/export", response_class=Response, responses=EXPORT_RESPONSE)
def export_build(session: SessionDep, build_id: str, format: ExportFormat) -> Response:
    """The build with its leading runs. The CSV file has a row for each step, launch and transfer."""
    build = find(session, Build, build_id, with_report=True)
    row, runs = _figures(session, build)
    document = build_document(_result(session, build, row, runs))
    data = {
        "figures": row,
        "build": build.report,
        "run": runs.time.report if runs.time else None,
        "accuracy_run": runs.accuracy.report if runs.accuracy else None,
    }
    return exported(format, build_stem(session, build), document, data)


@router.get("/builds/{build_id}/difference/{other_build_id}")
def get_difference(session: SessionDep, build_id: str, other_build_id: str) -> Difference:
    """Changes in totals, options and layers from this build to the other, each with its leading runs.

    Layers are matched by their source nodes. No change is given across bases or data sets.
    """
    builds = [find(session, Build, each, with_report=True) for each in (build_id, other_build_id)]
    return difference(*(_result(session, build, *_figures(session, build)) for build in builds))


@router.get(
    "/builds/{build_id}/difference/{other_build_id}/export",
    response_class=Response,
    responses=EXPORT_RESPONSE,
)
def export_difference(
    session: SessionDep, build_id: str, other_build_id: str, format: ExportFormat
) -> Response:
    change = get_difference(session, build_id, other_build_id)
    before, after = (build_stem(session, find(session, Build, each)) for each in (build_id, other_build_id))
    return exported(
        format, f"{before}-difference", difference_document(f"From {before} to {after}", change), change
    )
