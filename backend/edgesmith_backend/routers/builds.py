"""Builds: a model compiled for one target."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith.errors import OptionError
from edgesmith.options import CompileOptions
from edgesmith.targets.options import parse_options, without_foreign
from edgesmith_backend import machines
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.options import merge_data_options, merge_model_options
from edgesmith_backend.removal import remove_builds
from edgesmith_backend.routers.common import (
    ListingDep,
    SessionDep,
    Text,
    equal,
    find,
    find_dataset,
)
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.resources import (
    BuildChange,
    BuildDetail,
    BuildItem,
    BuildPage,
    BuildRequest,
    Compilation,
)
from edgesmith_backend.tables import Build, Dataset, Model

router = guarded_router("builds")


def _datasets(session: Session, body: Compilation, project_id: str) -> dict[str, Dataset]:
    """The calibration and validation data sets, keyed by the request's field."""
    named = body.model_dump(include={"calibration_id", "validation_id"}, exclude_none=True)
    if body.options.quantize and body.calibration_id is None:
        raise OptionError(
            "calibration_id is missing: quantising needs samples of the model's input. "
            'Upload them with POST /datasets, and give the id as "calibration_id", beside "target".'
        )
    if named and not body.options.quantize:
        raise OptionError(
            f"options.quantize is missing: {' and '.join(named)} can only serve quantising. "
            'Add "quantize": "int8" to the options.'
        )
    return {field: find_dataset(session, field, value, project_id) for field, value in named.items()}


def check_target(target: str, options: CompileOptions) -> None:
    """Refuses an unknown target or another target's option now, and not by a failed job."""
    parse_options(target, dict(options))


def new_build(session: Session, model: Model, target: str, body: Compilation) -> Build:
    """Leaves out the options of other targets, since a comparison gives one set to all its candidates."""
    named = _datasets(session, body, model.project_id)
    datasets = list(dict.fromkeys(named.values()))
    options = without_foreign(target, merge_model_options(model, body.options))
    if data_options := merge_data_options(datasets, body.options.data_options):
        options["data_options"] = data_options
    hardware = machines.resolve(session, model.project_id, target, body.options.hardware)
    if hardware is not None:
        options["hardware"] = hardware
    names = {field: dataset.name for field, dataset in named.items()}
    return Build(
        project_id=model.project_id,
        model_id=model.id,
        target=target,
        queue=target,
        options=options,
        machine_version=machines.version_of(session, model.project_id, target, body.options.hardware),
        calibration_id=body.calibration_id,
        calibration_name=names.get("calibration_id"),
        validation_id=body.validation_id,
        validation_name=names.get("validation_id"),
        needs=datasets,
    )


@router.post("/models/{model_id}/builds", status_code=201)
def create_build(session: SessionDep, writer: WriterDep, model_id: str, body: BuildRequest) -> BuildItem:
    """Queues a build. It waits for its data sets, but reads the model's file itself."""
    check_target(body.target, body.options)
    build = new_build(session, find(session, Model, model_id), body.target, body)
    build.label, build.fresh = body.label, body.fresh
    return BuildItem.model_validate(writer.store(build, body))


@router.get("/builds")
def list_builds(
    listing: ListingDep,
    model_id: Text = None,
    model_name: Text = None,
    target: Text = None,
    label: Text = None,
) -> BuildPage:
    """`model_name` is that of the uploaded file."""
    filters = [
        *listing.id_filter(Build.model_id, Model, model_id),
        *equal((Build.target, target), (Build.label, label)),
    ]
    if model_name is not None:
        models = Model.__table__.c
        filters.append(Build.model_id.in_(select(models.id).where(models.name == model_name)))
    return BuildPage.model_validate(listing.jobs(Build, *filters))


@router.get("/builds/{build_id}")
def get_build(session: SessionDep, build_id: str) -> BuildDetail:
    return BuildDetail.model_validate(find(session, Build, build_id, with_report=True))


@router.patch("/builds/{build_id}")
def change_build(session: SessionDep, build_id: str, body: BuildChange) -> BuildItem:
    build = find(session, Build, build_id)
    build.label = body.label
    session.commit()
    return BuildItem.model_validate(build)


@router.delete("/builds/{build_id}", status_code=204)
def delete_build(session: SessionDep, build_id: str) -> None:
    """Deletes the build with its runs, and stops any that are under way."""
    remove_builds(session, [build_id])
    session.commit()
