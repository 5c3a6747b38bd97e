"""Support tables: what each target would do with each node of a model."""

from sqlalchemy import select

from edgesmith_backend import machines
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.options import merge_model_options
from edgesmith_backend.reuse import compiler_version, fingerprint
from edgesmith_backend.routers.common import ListingDep, SessionDep, Text, find
from edgesmith_backend.routers.comparisons import candidates_of
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.studio import (
    StudyItem,
    StudyPage,
    SupportDetail,
    SupportRequest,
)
from edgesmith_backend.tables import UNFINISHED, Model, Status, Support

router = guarded_router("studies")


@router.post("/models/{model_id}/supports", status_code=201)
def create_support(
    session: SessionDep, writer: WriterDep, model_id: str, body: SupportRequest | None = None
) -> StudyItem:
    """Asks each candidate what it would do with each node. If that was asked before, this gives that job."""
    body = body or SupportRequest()
    model = find(session, Model, model_id)
    candidates = [
        {
            "target": each.target,
            "hardware": machines.resolve(session, model.project_id, each.target, each.hardware),
        }
        for each in candidates_of(body, body.options)
    ]
    request = {"candidates": candidates}
    options = merge_model_options(model, body.options)
    digest = fingerprint(request, options, compiler_version())
    same = select(Support).where(
        Support.model_id == model.id,
        Support.fingerprint == digest,
        Support.has_status(*UNFINISHED, Status.succeeded),
    )
    if earlier := session.scalar(same.limit(1)):
        return StudyItem.model_validate(earlier)
    support = Support(
        project_id=model.project_id, model_id=model.id, request=request, options=options, fingerprint=digest
    )
    return StudyItem.model_validate(writer.store(support, body))


@router.get("/supports")
def list_supports(listing: ListingDep, model_id: Text = None) -> StudyPage:
    return StudyPage.model_validate(
        listing.jobs(Support, *listing.id_filter(Support.model_id, Model, model_id))
    )


@router.get("/supports/{support_id}")
def get_support(session: SessionDep, support_id: str) -> SupportDetail:
    return SupportDetail.model_validate(find(session, Support, support_id, with_report=True))
