"""Answers the editors' checks at once, past the queue, but still in a child process."""

import tempfile
import threading
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from pydantic import ByteSize

from edgesmith_backend.settings import Settings
from edgesmith_workers.isolation import Children
from edgesmith_workers.orders import ORDER, JobFolder, Result
from edgesmith_workers.supervise import ChildError, Limits

LIMITS = Limits(seconds=20, memory=ByteSize(2 << 30))
AT_ONCE = 2
# More would hold the threads that other requests need.
WAITING = 8


class Checker:
    """Its nursery starts with the first check."""

    def __init__(self, settings: Settings) -> None:
        self._scratch = settings.scratch
        self._children = Children(settings)
        self._running = threading.Semaphore(AT_ONCE)
        self._admitted = threading.Semaphore(AT_ONCE + WAITING)

    def __call__(self, order: dict[str, Any]) -> dict[str, Any]:
        if not self._admitted.acquire(blocking=False):
            raise HTTPException(429, "Many checks are waiting. Try again in a moment.", {"Retry-After": "1"})
        try:
            with self._running:
                result = self._run(order)
        except ChildError as error:
            cause = (
                "needs more time or memory than a check has" if error.code == "limit" else "stopped the check"
            )
            raise HTTPException(422, f"This {cause}. Upload it, and a job will say more.") from None
        finally:
            self._admitted.release()
        if result.report is None:
            is_ours = (result.error_details or {}).get("code") == "internal"
            raise HTTPException(500 if is_ours else 422, result.error)
        return result.report

    def _run(self, order: dict[str, Any]) -> Result:
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="check-") as root:
            return self._children.run(ORDER.validate_python(order), JobFolder(Path(root)), LIMITS)

    def close(self) -> None:
        self._children.close()
