"""Answers the editors' checks at once, past the queue, but still in a child process."""

import tempfile
import threading
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from pydantic import ByteSize

from edgesmith_workers.isolation import job_nursery
from edgesmith_workers.orders import ORDER, JobFolder, Result
from edgesmith_workers.supervise import ChildError, Limits

LIMITS = Limits(seconds=20, memory=ByteSize(2 << 30))
AT_ONCE = 2
# More would hold the threads that other requests need.
WAITING = 8


class Checker:
    """Its nursery starts with the first check."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._nursery = job_nursery()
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
            is_ours = (result.error_details or {}).get("code") in ("internal", "disk_full")
            raise HTTPException(500 if is_ours else 422, result.error)
        return result.report

    def _run(self, order: dict[str, Any]) -> Result:
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="check-") as root:
            folder = JobFolder(Path(root))
            folder.temporary.mkdir()
            folder.order.write_text(ORDER.validate_python(order).model_dump_json(), encoding="utf-8")
            self._nursery.supervise(root, LIMITS, should_stop=lambda: False)
            return Result.model_validate_json(folder.result.read_bytes())

    def close(self) -> None:
        self._nursery.close()
