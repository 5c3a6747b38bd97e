"""Generations: a decoder's answer to a prompt or a recording."""

from typing import Annotated, Any

from fastapi import Form, UploadFile
from sqlalchemy.orm import Session

from edgesmith.generation import GenerationOptions, require_decoder
from edgesmith.report.models import Report
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.filenames import safe_name
from edgesmith_backend.options import from_form, stored
from edgesmith_backend.removal import remove_jobs
from edgesmith_backend.routers.common import ListingDep, ServicesDep, SessionDep, Text, find
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.generations import (
    GenerationDetail,
    GenerationItem,
    GenerationPage,
    GenerationRequest,
)
from edgesmith_backend.tables import Build, Generation

router = guarded_router("generations")


def _new_generation(session: Session, build_id: str, request: dict[str, Any]) -> Generation:
    build = find(session, Build, build_id, with_report=True)
    if build.report and not build.report.get("decoder"):
        require_decoder(Report.model_validate(build.report))
    return Generation(
        project_id=build.project_id, queue=build.target, build_id=build.id, request=request, needs=[build]
    )


@router.post("/builds/{build_id}/generations", status_code=201)
def create_generation(
    writer: WriterDep, session: SessionDep, build_id: str, body: GenerationRequest
) -> GenerationItem:
    """Queues what `edgesmith generate` does. It waits for the build.

    `GET /jobs/{job_id}/events` gives the text as it comes.
    """
    generation = _new_generation(session, build_id, stored(body))
    return GenerationItem.model_validate(writer.store(generation, generation.request))


@router.post("/builds/{build_id}/transcriptions", status_code=201)
def create_transcription(
    services: ServicesDep,
    writer: WriterDep,
    session: SessionDep,
    build_id: str,
    file: UploadFile,
    options: Annotated[str, Form(description="A generation's options as JSON.")] = "{}",
) -> GenerationItem:
    """Queues a generation from a recording, for a speech model."""
    generation = _new_generation(session, build_id, stored(from_form(GenerationOptions, options)))
    name, digest = safe_name(file.filename, "recording"), services.blobs.put(file.file).digest
    generation.audio_name, generation.audio_blob = name, digest
    return GenerationItem.model_validate(writer.store(generation, name, digest, generation.request))


@router.get("/generations")
def list_generations(listing: ListingDep, build_id: Text = None) -> GenerationPage:
    filters = listing.id_filter(Generation.build_id, Build, build_id)
    return GenerationPage.model_validate(listing.jobs(Generation, *filters))


@router.get("/generations/{generation_id}")
def get_generation(session: SessionDep, generation_id: str) -> GenerationDetail:
    return GenerationDetail.model_validate(find(session, Generation, generation_id, with_report=True))


@router.delete("/generations/{generation_id}", status_code=204)
def delete_generation(session: SessionDep, generation_id: str) -> None:
    remove_jobs(session, [generation_id])
    session.commit()
