"""Uploaded data for runs, accuracy and calibration. A data set's job checks that it can be read."""

from contextlib import nullcontext
from typing import Annotated, cast

from fastapi import File, Form, HTTPException, UploadFile
from sqlalchemy import func, select

from edgesmith.options import DataOptions
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.filenames import safe_name
from edgesmith_backend.options import from_form, stored
from edgesmith_backend.removal import remove_dataset
from edgesmith_backend.routers.common import (
    CallerDep,
    ListingDep,
    ServicesDep,
    SessionDep,
    Text,
    containing,
    find,
    upload_project,
)
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.routers.models import ProjectField
from edgesmith_backend.schemas.common import JobKind
from edgesmith_backend.schemas.resources import DatasetChange, DatasetDetail, DatasetItem, DatasetPage
from edgesmith_backend.tables import Dataset, Job, dependencies
from edgesmith_backend.tokenized import with_tokenizer

router = guarded_router("datasets")


@router.post("/datasets", status_code=201)
def upload_dataset(
    services: ServicesDep,
    session: SessionDep,
    caller: CallerDep,
    writer: WriterDep,
    file: UploadFile,
    options: Annotated[
        str, Form(description='Data options as JSON: `{"mean": 127.5, "scale": 0.5}`.')
    ] = "{}",
    project_id: ProjectField = None,
    tokenizer: Annotated[
        UploadFile | None,
        File(description="For a file of text: the tokenizer.json, unless the model has one."),
    ] = None,
) -> DatasetItem:
    """Stores an `.npz`, an `.npy`, CSV, audio, text or a zip of class folders, and queues its reading."""
    stated = stored(from_form(DataOptions, options))
    owner = upload_project(session, caller, project_id)
    name = safe_name(file.filename, "data")
    with with_tokenizer(file.file, name, tokenizer.file) if tokenizer else nullcontext(file.file) as content:
        blob = services.blobs.put(content)
    dataset = Dataset(
        project_id=owner, name=name, title=name, size_bytes=blob.size, sha256=blob.digest, options=stated
    )
    return DatasetItem.model_validate(writer.store(dataset, name, blob.digest, stated, owner))


@router.get("/datasets")
def list_datasets(listing: ListingDep, q: Text = None) -> DatasetPage:
    return DatasetPage.model_validate(listing.jobs(Dataset, *containing(q, Dataset.title, Dataset.name)))


@router.patch("/datasets/{dataset_id}")
def change_dataset(session: SessionDep, dataset_id: str, body: DatasetChange) -> DatasetItem:
    dataset = find(session, Dataset, dataset_id)
    dataset.title = body.title
    session.commit()
    return DatasetItem.model_validate(dataset)


@router.get("/datasets/{dataset_id}")
def get_dataset(session: SessionDep, dataset_id: str) -> DatasetDetail:
    return DatasetDetail.model_validate(find(session, Dataset, dataset_id, with_report=True))


@router.get("/datasets/{dataset_id}/uses")
def get_dataset_uses(session: SessionDep, dataset_id: str) -> dict[JobKind, int]:
    """How many jobs of each kind were made with it. None of them can be made again once it is deleted."""
    users = select(dependencies.c.job_id).where(dependencies.c.needs_id == dataset_id)
    counts = session.execute(select(Job.kind, func.count()).where(Job.id.in_(users)).group_by(Job.kind))
    return {cast(JobKind, kind): count for kind, count in counts}


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(session: SessionDep, dataset_id: str) -> None:
    """Deletes a data set that no unfinished job needs. Builds and runs that have ended keep their results."""
    if not remove_dataset(session, dataset_id):
        raise HTTPException(409, "Builds or runs still need this data set. Wait for them, or cancel them.")
    session.commit()
