"""Makes a file's own graph for a model that lacks it: one of an earlier release, or whose import was stopped."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from sqlalchemy import exists, select, update

from edgesmith_backend.blobs import BlobStore
from edgesmith_backend.services import Services
from edgesmith_backend.tables import Model


class FileReader(Protocol):
    def file_graph(self, blobs: BlobStore, model: Model) -> str:
        """Reads the model's file in another process, stores its graph, and returns that digest."""


def any_model_lacks_it(services: Services) -> bool:
    """Among those that were imported."""
    lacks = exists().where(Model.file_graph_blob.is_(None), Model.graphs_blob.is_not(None))
    with services.sessions() as session:
        return bool(session.scalar(select(lacks)))


def start_file_graph(services: Services, reader: FileReader, model: Model) -> Future[str]:
    """The digest is stored with the model, even if the caller stops waiting for it."""

    def make() -> str:
        digest = reader.file_graph(services.blobs, model)
        # The model may have been imported again meanwhile.
        this = (Model.id == model.id) & Model.file_graph_blob.is_(None)
        with services.engine.begin() as connection:
            connection.execute(update(Model).where(this).values(file_graph_blob=digest))
        return digest

    pool = ThreadPoolExecutor(1)
    future = pool.submit(make)
    pool.shutdown(wait=False)
    return future
