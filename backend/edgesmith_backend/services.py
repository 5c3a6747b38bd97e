"""The connections that the API and the workers share: database, blob store, broker and job queue."""

import threading

from sqlalchemy.orm import sessionmaker

from edgesmith_backend.blobs import BlobStore
from edgesmith_backend.broker import RUN_JOB, broker_queue, make_celery
from edgesmith_backend.data_folder import prepare_data_folder
from edgesmith_backend.database import for_reading, make_engine
from edgesmith_backend.jobs import JobQueue
from edgesmith_backend.settings import Settings
from edgesmith_backend.storage import Storage
from edgesmith_backend.storage.folder import FolderStorage


def _storage(settings: Settings) -> Storage:
    if settings.s3_bucket is None:
        return FolderStorage(settings.blobs)
    # boto3 is optional, and slow to import.
    from edgesmith_backend.storage.s3 import S3Storage

    return S3Storage(settings)


class Services:
    def __init__(self, settings: Settings, max_connections: int | None = None) -> None:
        prepare_data_folder(settings)
        self.settings = settings
        self.engine = make_engine(settings.database, max_connections)
        self.sessions = sessionmaker(self.engine, expire_on_commit=False)
        self.read_sessions = sessionmaker(for_reading(self.engine))
        self.blobs = BlobStore(_storage(settings), self.engine, settings.scratch)
        self.celery = make_celery(settings.broker)
        self.jobs = JobQueue(self.sessions, self._send)
        # Set when the server is about to stop, so that event streams end first.
        self.closing = threading.Event()

    def _send(self, job_id: str, queue: str) -> None:
        self.celery.send_task(RUN_JOB, args=[job_id], queue=broker_queue(queue))

    def close(self) -> None:
        self.celery.close()
        self.engine.dispose()
