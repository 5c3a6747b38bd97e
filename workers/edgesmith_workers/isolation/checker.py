"""Runs what a request waits for, such as the editors' checks: in a child process like a job, but without queueing."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from pydantic import ByteSize

from edgesmith_backend.blobs import BlobStore
from edgesmith_backend.data_folder import lock_any
from edgesmith_backend.settings import Settings
from edgesmith_backend.tables import Model
from edgesmith_workers.isolation.launcher import ChildLauncher
from edgesmith_workers.isolation.supervisor import ChildError, Limits
from edgesmith_workers.job_folder import JobFolder, open_written
from edgesmith_workers.messages import TaskMessage
from edgesmith_workers.tasks.file_graph import write_file_graph
from edgesmith_workers.tasks.validate import validate_hardware, validate_nnl

LIMITS = Limits(seconds=20, memory=ByteSize(2 << 30))
# Over all the API's processes.
MAX_RUNNING = 2
# In each process. A waiting check blocks a thread of its pool, which other requests need.
MAX_WAITING = 8


class IsolatedChecker:
    """Has its own fork server, which starts with the first check."""

    def __init__(self, settings: Settings) -> None:
        self._scratch = settings.scratch
        self._launcher = ChildLauncher(settings, LIMITS, preloads_templates=False)
        self._slots = [settings.data / f"check-{index}.lock" for index in range(MAX_RUNNING)]
        self._admitted = threading.Semaphore(MAX_RUNNING + MAX_WAITING)

    def start(self) -> None:
        """Spares the first check the seconds that the fork server takes to load."""
        self._launcher.forkserver.start()

    def check_nnl(self, source: str, options: dict[str, Any]) -> dict[str, Any]:
        return self._report(TaskMessage.of(validate_nnl, source, options))

    def check_hardware(self, target: str, description: dict[str, Any]) -> dict[str, Any]:
        return self._report(TaskMessage.of(validate_hardware, target, description))

    def file_graph(self, blobs: BlobStore, model: Model) -> str:
        with self._turn() as folder:
            path, graph_file = folder.uploads / model.id / model.name, folder.root / "graph.json"
            path.parent.mkdir(parents=True)
            message = TaskMessage.of(
                write_file_graph, blobs.fetch(model.sha256, path), model.options, graph_file
            )
            try:
                error = self._launcher.run(message, folder).error
            except ChildError:
                error = "It needs more time or memory than a request has. Import the model again to get it."
            if error is not None:
                raise HTTPException(409, f"The file's graph cannot be drawn. {error}")
            with open_written(graph_file) as file:
                return blobs.put(file).digest

    def _report(self, message: TaskMessage) -> dict[str, Any]:
        try:
            with self._turn() as folder:
                result = self._launcher.run(message, folder)
        except ChildError as error:
            cause = (
                "needs more time or memory than a check has" if error.code == "limit" else "stopped the check"
            )
            raise HTTPException(422, f"This {cause}. Upload it, and a job will say more.") from None
        if result.report is None:
            is_internal = (result.error_details or {}).get("code") == "internal"
            raise HTTPException(500 if is_internal else 422, result.error)
        return result.report

    @contextmanager
    def _turn(self) -> Iterator[JobFolder]:
        if not self._admitted.acquire(blocking=False):
            raise HTTPException(429, "Many checks are waiting. Try again in a moment.", {"Retry-After": "1"})
        try:
            with (
                lock_any(self._slots),
                tempfile.TemporaryDirectory(dir=self._scratch, prefix="check-") as root,
            ):
                yield JobFolder(Path(root))
        finally:
            self._admitted.release()

    def close(self) -> None:
        self._launcher.close()
