"""Views of a build's report: its figures, its exports, its difference from another, its commands."""

import json
from typing import Literal
from urllib.parse import quote

from fastapi import Request, Response
from pydantic_core import to_jsonable_python
from sqlalchemy.orm import Session

from edgesmith.report.difference import Difference, Result, difference
from edgesmith.report.export import Document, build_document, difference_document
from edgesmith.report.models import Report, RunReport
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.commands import cli_command, curl_command
from edgesmith_backend.figures import figures, leading_runs
from edgesmith_backend.routers.bundles import build_stem
from edgesmith_backend.routers.common import JSON, SessionDep, file_response, find, require_success
from edgesmith_backend.schemas.studio import Commands, Figures
from edgesmith_backend.tables import Build, Model, Run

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


def _leading_run(session: Session, build: Build) -> Run | None:
    return leading_runs(session, [build]).get(build.id)


def _result(session: Session, build_id: str) -> tuple[Build, Run | None, Result]:
    build = find(session, Build, build_id, with_report=True)
    require_success(build)
    run = _leading_run(session, build)
    timing = RunReport.model_validate(run.report) if run and run.report else None
    return build, run, Result(Report.model_validate(build.report), timing, figures(build, run).accuracy)


@router.get("/builds/{build_id}/figures")
def get_build_figures(session: SessionDep, build_id: str) -> Figures:
    """With its leading run: the newest good one with an accuracy, or else the newest good one."""
    build = find(session, Build, build_id)
    return figures(build, _leading_run(session, build))


@router.get("/builds/{build_id}/commands")
def get_build_commands(request: Request, session: SessionDep, build_id: str) -> Commands:
    build = find(session, Build, build_id)
    model = find(session, Model, build.model_id)
    url = str(request.url_for("create_build", model_id=model.id))
    return Commands(cli=cli_command(build, model), curl=curl_command(build, url))


@router.get("/builds/{build_id}/export", response_class=Response, responses=EXPORT_RESPONSE)
def export_build(session: SessionDep, build_id: str, format: ExportFormat) -> Response:
    """The build with its leading run. The CSV file has a row for each step."""
    build, run, result = _result(session, build_id)
    data = {"figures": figures(build, run), "build": build.report, "run": run.report if run else None}
    return exported(format, build_stem(session, build), build_document(result), data)


@router.get("/builds/{build_id}/difference/{other_build_id}")
def get_difference(session: SessionDep, build_id: str, other_build_id: str) -> Difference:
    """From this build, "before", to the other, "after", each with its leading run."""
    return difference(_result(session, build_id)[2], _result(session, other_build_id)[2])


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
