"""A model's graphs: its file's own, and the compiler's. They are passed on as stored, without being parsed."""

from collections.abc import Iterator
from typing import IO, Annotated, Literal

from fastapi import HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import update
from sqlalchemy.orm import Session

from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.routers.common import (
    JSON,
    ServicesDep,
    SessionDep,
    find,
    output_digest,
    require_success,
)
from edgesmith_backend.routers.design import Checker, CheckerDep
from edgesmith_backend.schemas.graphs import ModelGraphs
from edgesmith_backend.services import Services
from edgesmith_backend.storage import CHUNK_BYTES
from edgesmith_backend.tables import UNFINISHED, Model, Status

router = guarded_router("models")

Part = Annotated[
    Literal["file", "compiled"] | None,
    Query(description="Only the file's own graph, or only the imported and the optimised one."),
]


@router.get("/models/{model_id}/graphs", response_model=ModelGraphs)
def get_model_graphs(
    services: ServicesDep, session: SessionDep, checker: CheckerDep, model_id: str, part: Part = None
) -> Response:
    """The file's own graph, and the compiler's before and after optimisation. A refused model has only the first."""
    model = find(session, Model, model_id)
    if model.status in UNFINISHED or part == "compiled":
        require_success(model)
    has_compiled = model.status == Status.succeeded and part != "file"
    compiled = output_digest(model, model.graphs_blob) if has_compiled else None
    own = None
    try:
        own = None if part == "compiled" else _file_graph(services, session, checker, model)
    except HTTPException as error:
        if error.status_code != 409 or compiled is None:
            raise
    # Opened now, so that a missing blob is an error and not an answer that is cut short.
    files = [services.blobs.storage.open(digest) if digest else None for digest in (own, compiled)]
    return StreamingResponse(_joined(*files), media_type=JSON)


def _joined(own: IO[bytes] | None, compiled: IO[bytes] | None) -> Iterator[bytes]:
    """The compiled graphs are one JSON object: its members follow `file`, and its brace ends the answer."""
    yield b'{"file":'
    yield from _chunks(own, 0) if own else [b"null"]
    yield b","
    yield from _chunks(compiled, 1) if compiled else [b'"imported":null,"optimised":null}']


def _chunks(file: IO[bytes], start: int) -> Iterator[bytes]:
    with file:
        file.seek(start)
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _file_graph(services: Services, session: Session, checker: Checker, model: Model) -> str:
    """Its digest. It is made now for a model of an earlier release, or one whose import was stopped."""
    if model.file_graph_blob:
        return model.file_graph_blob
    session.commit()  # frees the connection while the child runs
    digest = checker.file_graph(services.blobs, model)
    # The model may have been imported again meanwhile.
    this = (Model.id == model.id) & Model.file_graph_blob.is_(None)
    session.connection().execute(update(Model).where(this).values(file_graph_blob=digest))
    session.commit()
    return digest
