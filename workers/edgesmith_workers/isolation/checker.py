"""Runs the editors' NNL and hardware checks for the API: in a child process like a job, but without queueing."""

import tempfile
import threading
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from pydantic import ByteSize

from edgesmith_backend.data_folder import lock_any
from edgesmith_backend.settings import Settings
from edgesmith_workers.isolation.launcher import ChildLauncher
from edgesmith_workers.isolation.supervisor import ChildError, Limits
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result, TaskMessage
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
        self._launcher = ChildLauncher(settings, LIMITS)
        self._slots = [settings.data / f"check-{index}.lock" for index in range(MAX_RUNNING)]
        self._admitted = threading.Semaphore(MAX_RUNNING + MAX_WAITING)

    def check_nnl(self, source: str, options: dict[str, Any]) -> dict[str, Any]:
        return self._report(TaskMessage.of(validate_nnl, source, options))

    def check_hardware(self, target: str, description: dict[str, Any]) -> dict[str, Any]:
        return self._report(TaskMessage.of(validate_hardware, target, description))

    def _report(self, message: TaskMessage) -> dict[str, Any]:
        if not self._admitted.acquire(blocking=False):
            raise HTTPException(429, "Many checks are waiting. Try again in a moment.", {"Retry-After": "1"})
        try:
            with lock_any(self._slots):
                result = self._run(message)
        except ChildError as error:
            cause = (
                "needs more time or memory than a check has" if error.code == "limit" else "stopped the check"
            )
            raise HTTPException(422, f"This {cause}. Upload it, and a job will say more.") from None
        finally:
            self._admitted.release()
        if result.report is None:
            is_internal = (result.error_details or {}).get("code") == "internal"
            raise HTTPException(500 if is_internal else 422, result.error)
        return result.report

    def _run(self, message: TaskMessage) -> Result:
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="check-") as root:
            return self._launcher.run(message, JobFolder(Path(root)))

    def close(self) -> None:
        self._launcher.close()
