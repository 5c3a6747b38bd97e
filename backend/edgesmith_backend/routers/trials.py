"""Trials: one sample given to a bundle and to the model that it came from."""

from typing import Annotated

from fastapi import Form, UploadFile

from edgesmith.options import TOKENIZER, DataOptions
from edgesmith.report.models import Report
from edgesmith.trials import sample_kind
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.filenames import safe_name
from edgesmith_backend.options import CSV_DIALECT, from_form, stored
from edgesmith_backend.routers.common import ListingDep, ServicesDep, SessionDep, Text, find, require_success
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.resources import TrialDetail, TrialItem, TrialPage, TrialSample
from edgesmith_backend.tables import Build, Trial

router = guarded_router("trials")


@router.post("/builds/{build_id}/trials", status_code=201)
def create_trial(
    services: ServicesDep,
    session: SessionDep,
    writer: WriterDep,
    build_id: str,
    file: UploadFile,
    options: Annotated[str, Form(description="Data options as JSON, over the build's.")] = "{}",
) -> TrialItem:
    """Runs an image, or the first sample of any kind of data set, through the bundle and the source model.

    Data `options` override the build's, whose CSV dialect is not inherited.
    """
    build = find(session, Build, build_id)
    asked = from_form(DataOptions, options).model_dump(mode="json", exclude_unset=True)
    built_with = build.options.get("data_options", {})
    inherited = {name: value for name, value in built_with.items() if name not in CSV_DIALECT}
    merged = stored(DataOptions.parse(inherited | asked))
    blob, name = services.blobs.put(file.file), safe_name(file.filename, "sample")
    trial = Trial(
        project_id=build.project_id,
        queue=build.target,
        build_id=build.id,
        name=name,
        title=name,
        size_bytes=blob.size,
        sha256=blob.digest,
        options=merged,
        needs=[build],
    )
    return TrialItem.model_validate(writer.store(trial, name, blob.digest, asked))


@router.get("/builds/{build_id}/sample")
def get_trial_sample(session: SessionDep, build_id: str) -> TrialSample:
    """The kind of sample to offer for a trial."""
    build = find(session, Build, build_id, with_report=True)
    require_success(build)
    report = Report.model_validate(build.report)
    kind = sample_kind(report)
    return TrialSample(kind=kind, needs_tokenizer=kind == "text" and TOKENIZER not in report.files)


@router.get("/trials")
def list_trials(listing: ListingDep, build_id: Text = None) -> TrialPage:
    return TrialPage.model_validate(listing.jobs(Trial, *listing.id_filter(Trial.build_id, Build, build_id)))


@router.get("/trials/{trial_id}")
def get_trial(session: SessionDep, trial_id: str) -> TrialDetail:
    return TrialDetail.model_validate(find(session, Trial, trial_id, with_report=True))
