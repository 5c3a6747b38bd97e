"""Fills the shared build cache, which jobs may read but not write, before the first job that needs it."""

import contextlib
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgesmith.targets import get_target
from edgesmith.targets.c import toolchain
from edgesmith_backend.reuse import compiler_version, fingerprint
from edgesmith_workers.isolation import Children
from edgesmith_workers.orders import JobFolder, WarmOrder
from edgesmith_workers.supervise import ChildError, Limits

log = logging.getLogger(__name__)

# The cache drops what has not been used for longest, and a job's reading does not count as a use.
FRESH_SECONDS = 24 * 3600


def nearest_preset(target_name: str, hardware: str | dict[str, Any] | None) -> str:
    """A user's own description is never passed on. Its words, such as an instruction set, decide the libraries."""
    target = get_target(target_name)
    wanted = target.hardware(hardware).model_dump()
    if not isinstance(hardware, dict):
        return (hardware or target.default_hardware).lower()

    def likeness(name: str) -> int:
        values = target.presets()[name].model_dump()
        return sum(isinstance(value, str) and value == values.get(key) for key, value in wanted.items())

    return max(target.presets(), key=likeness)


class Warmer:
    def __init__(self, children: Children, scratch: Path, limits: Limits) -> None:
        self._children, self._scratch, self._limits = children, scratch, limits

    def _mark(self, order: WarmOrder) -> Path:
        hardware = get_target(order.target).hardware(order.preset)
        name = fingerprint(compiler_version(), toolchain.installation(), order.target, hardware)
        return self._children.cache / "warm" / name

    def is_needed(self, order: WarmOrder) -> bool:
        if not self._children.isolation.files:
            return False
        with contextlib.suppress(OSError):
            return time.time() - self._mark(order).stat().st_mtime > FRESH_SECONDS
        return True

    def warm(self, order: WarmOrder, should_stop: Callable[[], bool]) -> None:
        """If it fails, the job builds what it needs for itself, or meets the same error."""
        try:
            with tempfile.TemporaryDirectory(dir=self._scratch, prefix="warm-") as root:
                error = self._children.run(order, JobFolder(Path(root)), self._limits, should_stop).error
            if error is None:
                self._mark(order).parent.mkdir(exist_ok=True)
                self._mark(order).touch()
        except (ChildError, OSError) as fault:
            error = str(fault)
        if error is not None:
            log.warning("The cache could not be filled for %s on %s: %s", order.target, order.preset, error)
