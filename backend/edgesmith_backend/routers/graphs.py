"""A model's graphs: its file's own, and the compiler's. They are passed on as stored, without being parsed."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import IO, Annotated, Literal

from fastapi import HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.file_graphs import start_file_graph
from edgesmith_backend.routers.common import (
    JSON,
    ServicesDep,
    SessionDep,
    find,
    output_digest,
    require_success,
)
from edgesmith_backend.routers.design import CheckerDep
from edgesmith_backend.schemas.graphs import ModelGraphs
from edgesmith_backend.storage import CHUNK_BYTES
from edgesmith_backend.tables import UNFINISHED, Model, Status

# How long the compiled graphs wait for a file's that is not yet stored. Clients often give up after 5 s.
PATIENCE_SECONDS = 3.5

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
    own = None if part == "compiled" else model.file_graph_blob
    if own is None and part != "compiled":
        session.close()  # frees the connection while the file is read
        making = start_file_graph(services, checker, model)
        with suppress(HTTPException, TimeoutError) if compiled else nullcontext():
            own = making.result(PATIENCE_SECONDS if compiled else None)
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
