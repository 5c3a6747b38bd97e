"""Uploaded models and their versions. A model's job is its inspection."""

import json
from typing import Annotated, BinaryIO

from fastapi import Depends, Form, HTTPException, Response, UploadFile
from fastapi.responses import FileResponse
from sqlalchemy import ColumnElement, Select, String, cast, exists, func, select, update

from edgesmith.options import ImportOptions
from edgesmith_backend.access.caller import not_found
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.figures import figures, leading_runs
from edgesmith_backend.filenames import safe_name
from edgesmith_backend.options import from_form, stored
from edgesmith_backend.removal import remove_models
from edgesmith_backend.routers.common import (
    BYTES,
    CallerDep,
    ListingDep,
    ServicesDep,
    SessionDep,
    Text,
    containing,
    equal,
    file_response,
    find,
    send_blob,
    upload_project,
)
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.resources import ModelChange, ModelDetail, ModelItem, ModelPage
from edgesmith_backend.schemas.studio import VersionFigures
from edgesmith_backend.tables import Build, Model, Role, Status, new_id

HISTORY_VERSIONS = 50

router = guarded_router("models")

ProjectField = Annotated[str | None, Form(description="By default, the caller's own project.")]


def is_latest() -> ColumnElement[bool]:
    later = Model.__table__.alias()
    return ~exists().where(later.c.series_id == Model.series_id, later.c.version > Model.version)


class Uploader:
    def __init__(
        self, services: ServicesDep, session: SessionDep, caller: CallerDep, writer: WriterDep
    ) -> None:
        self._services, self._session, self._caller, self._writer = services, session, caller, writer

    def add(
        self,
        name: str | None,
        content: BinaryIO,
        options: ImportOptions | None,
        project_id: str | None,
        version_of: str | None = None,
    ) -> ModelItem:
        if version_of is None:
            owner = upload_project(self._session, self._caller, project_id)
        else:
            self._caller.require(self._session, Model, version_of, Role.editor)
            owner = find(self._session, Model, version_of).project_id
            if project_id not in (None, owner):
                raise HTTPException(422, "A new version goes to its model's project. Leave out project_id.")
        blob, name = self._services.blobs.put(content), safe_name(name, "model")
        model = Model(
            id=new_id(),
            project_id=owner,
            name=name,
            size_bytes=blob.size,
            sha256=blob.digest,
            options=stored(options or ImportOptions()),
        )
        model.title, model.series_id, model.version = name, model.id, 1
        if version_of is not None:
            earlier = find(self._session, Model, version_of)
            model.title, model.series_id = earlier.title, earlier.series_id
            model.version = model.last_version = self._next_version(earlier)
            if options is None:
                model.options, model.inherits = earlier.options, True
        return ModelItem.model_validate(
            self._writer.store(model, name, blob.digest, options, owner, version_of)
        )

    def _next_version(self, earlier: Model) -> int:
        """One update, which also makes simultaneous uploads take turns."""
        series = update(Model).where(Model.series_id == earlier.series_id)
        counted = series.values(last_version=Model.last_version + 1).returning(Model.last_version)
        numbers = self._session.connection().scalars(counted).all()
        if not numbers:
            raise not_found(Model, earlier.id)
        return max(numbers)


UploaderDep = Annotated[Uploader, Depends()]


@router.post("/models", status_code=201)
def upload_model(
    uploader: UploaderDep,
    file: UploadFile,
    options: Annotated[
        str | None, Form(description='Import options as JSON: `{"dims": {"height": 224}}`.')
    ] = None,
    project_id: ProjectField = None,
    version_of: Annotated[str | None, Form(description="A model that this is a new version of.")] = None,
) -> ModelItem:
    """Stores a model and queues its inspection. Without options, a new version has those of `version_of`."""
    stated = None if options is None else from_form(ImportOptions, options)
    return uploader.add(file.filename, file.file, stated, project_id, version_of)


@router.get("/models")
def list_models(
    listing: ListingDep, q: Text = None, series_id: Text = None, latest: bool = False
) -> ModelPage:
    """`q` holds words to find in titles, file names and notes. `latest` leaves out earlier versions."""
    filters = [*containing(q, Model.title, Model.name, Model.note), *equal((Model.series_id, series_id))]
    return ModelPage.model_validate(listing.jobs(Model, *filters, *([is_latest()] if latest else [])))


@router.get("/models/{model_id}")
def get_model(session: SessionDep, model_id: str, report: bool = True) -> ModelDetail:
    """`report=false` leaves the report out, whose graph may take megabytes."""
    if not report:
        return ModelDetail(**dict(ModelItem.model_validate(find(session, Model, model_id))), report=None)
    return ModelDetail.model_validate(find(session, Model, model_id, with_report=True))


@router.patch("/models/{model_id}")
def change_model(session: SessionDep, model_id: str, body: ModelChange) -> ModelItem:
    model = find(session, Model, model_id)
    if body.title is not None:
        session.connection().execute(
            update(Model).where(Model.series_id == model.series_id).values(title=body.title)
        )
    if body.note is not None:
        model.note = body.note
    session.commit()
    return ModelItem.model_validate(find(session, Model, model_id))


@router.get("/models/{model_id}/file", response_class=FileResponse, responses=file_response(BYTES))
def download_model(services: ServicesDep, session: SessionDep, model_id: str) -> Response:
    """The file as it was uploaded."""
    model = find(session, Model, model_id)
    return send_blob(services, model.sha256, model.name, BYTES)


@router.get("/models/{model_id}/history")
def get_model_history(session: SessionDep, model_id: str) -> list[VersionFigures]:
    """The model's last 50 versions, oldest first, with the figures of their builds."""
    series = select(Model).where(Model.series_id == find(session, Model, model_id).series_id)
    versions = session.scalars(series.order_by(Model.version.desc()).limit(HISTORY_VERSIONS)).all()
    models = {model.id: model for model in versions}
    newest: dict[tuple[str, ...], Build] = {}
    for build in session.scalars(_distinct_builds(list(models))):
        if not _is_superseded(build, models[build.model_id]):
            hardware = (build.summary or {}).get("hardware", "")
            pins = json.dumps(build.import_options, sort_keys=True)
            precision = build.options.get("quantize", ""), build.options.get("weights", "")
            kind = build.model_id, build.target, hardware, *precision, pins
            newest.setdefault(kind, build)
    builds = [newest[key] for key in sorted(newest)]
    runs = leading_runs(session, builds)
    return [
        VersionFigures(
            model=ModelItem.model_validate(model),
            figures=[figures(model, build, runs[build.id]) for build in builds if build.model_id == model.id],
        )
        for model in reversed(versions)
    ]


def _distinct_builds(model_ids: list[str]) -> Select[Build]:
    """The good builds, newest first. Of those that a pipeline repeats, the database keeps the last."""
    same = Build.model_id, Build.target, cast(Build.options, String), cast(Build.summary, String)
    last_first = func.coalesce(Build.started_at, Build.created_at).desc()
    ranked = (
        select(Build.id, func.row_number().over(partition_by=same, order_by=last_first).label("place"))
        .where(Build.model_id.in_(model_ids), Build.has_status(Status.succeeded))
        .subquery()
    )
    last = select(ranked.c.id).where(ranked.c.place == 1)
    return select(Build).where(Build.id.in_(last)).order_by(Build.created_at.desc())


def _is_superseded(build: Build, model: Model) -> bool:
    """True if the model was imported again, with other options, after this build. Later builds may differ freely."""
    is_earlier = model.started_at is None or (build.started_at or build.created_at) < model.started_at
    return is_earlier and not build.matches(model)


@router.post("/models/{model_id}/inspect")
def inspect_model(
    services: ServicesDep, session: SessionDep, model_id: str, options: ImportOptions | None = None
) -> ModelItem:
    """Inspects the model again. Options, if given, replace its own; later builds inherit them."""
    model = find(session, Model, model_id)
    values = model.options if options is None else stored(options)
    if not services.jobs.inspect_again(model.id, values):
        raise HTTPException(409, "The model is being inspected. Wait for that to end, or cancel it.")
    return ModelItem.model_validate(find(session, Model, model_id))


@router.delete("/models/{model_id}", status_code=204)
def delete_model(session: SessionDep, model_id: str, all_versions: bool = False) -> None:
    """Deletes the version, or with `all_versions` every one, and stops and deletes all that was made from it."""
    series = select(Model.id).where(Model.series_id == find(session, Model, model_id).series_id)
    remove_models(session, list(session.scalars(series)) if all_versions else [model_id])
    session.commit()
