"""Conversions: a model written in another format."""

from fastapi import Response
from fastapi.responses import FileResponse

from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.options import merge_model_options
from edgesmith_backend.removal import remove_jobs
from edgesmith_backend.routers.common import (
    BYTES,
    ZIP,
    ListingDep,
    ServicesDep,
    SessionDep,
    Text,
    download,
    file_response,
    find,
)
from edgesmith_backend.routers.idempotency import WriterDep
from edgesmith_backend.schemas.resources import (
    ConversionDetail,
    ConversionItem,
    ConversionPage,
    ConversionRequest,
)
from edgesmith_backend.tables import Conversion, Model

router = guarded_router("conversions")


@router.post("/models/{model_id}/conversions", status_code=201)
def create_conversion(
    writer: WriterDep, session: SessionDep, model_id: str, body: ConversionRequest
) -> ConversionItem:
    """Queues a conversion to `onnx`, `nnef` or `nnl`. Its report has `filename`, `size_bytes` and `notes`.

    It reads the model's file itself, so it does not wait for the inspection.
    """
    model = find(session, Model, model_id)
    options = merge_model_options(model, body.options)
    conversion = Conversion(
        project_id=model.project_id, model_id=model.id, format=body.format, options=options
    )
    return ConversionItem.model_validate(writer.store(conversion, body))


@router.get("/conversions")
def list_conversions(listing: ListingDep, model_id: Text = None) -> ConversionPage:
    filters = listing.id_filter(Conversion.model_id, Model, model_id)
    return ConversionPage.model_validate(listing.jobs(Conversion, *filters))


@router.get("/conversions/{conversion_id}")
def get_conversion(session: SessionDep, conversion_id: str) -> ConversionDetail:
    return ConversionDetail.model_validate(find(session, Conversion, conversion_id, with_report=True))


@router.get(
    "/conversions/{conversion_id}/file", response_class=FileResponse, responses=file_response(BYTES, ZIP)
)
def download_conversion(services: ServicesDep, session: SessionDep, conversion_id: str) -> Response:
    """The written model: one file, or a zip where it has several. `POST /models` takes either."""
    conversion = find(session, Conversion, conversion_id)
    filename = conversion.summary["filename"] if conversion.summary else ""
    return download(
        services, conversion, conversion.file_blob, filename, ZIP if filename.endswith(".zip") else BYTES
    )


@router.delete("/conversions/{conversion_id}", status_code=204)
def delete_conversion(session: SessionDep, conversion_id: str) -> None:
    remove_jobs(session, [conversion_id])
    session.commit()
