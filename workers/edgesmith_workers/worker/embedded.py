"""The worker that `edgesmith serve` keeps running beside the API."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from edgesmith_backend.settings import ENV_PREFIX, Settings

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
RESTART_SECONDS = 1
STOP_SECONDS = 10


@contextmanager
def embedded_worker(settings: Settings, lock: int) -> Iterator[None]:
    """`lock` is a descriptor that the worker inherits, so that it stays locked while the worker lives."""
    stopping = threading.Event()
    restarter = threading.Thread(
        target=_keep_running, args=(settings, lock, stopping), name="worker restarter"
    )
    restarter.start()
    try:
        yield
    finally:
        stopping.set()
        restarter.join()


def _keep_running(settings: Settings, lock: int, stopping: threading.Event) -> None:
    while not stopping.is_set():
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "edgesmith_workers"],
            env=os.environ | {f"{ENV_PREFIX}DATA": str(settings.data)},
            stdin=subprocess.PIPE,
            pass_fds=[lock],
            # Ctrl-C then reaches only the server, which shuts the worker down cleanly.
            start_new_session=True,
        )
        while worker.poll() is None and not stopping.is_set():
            stopping.wait(POLL_SECONDS)
        _stop(worker)
        if not stopping.is_set():
            log.warning("The worker ended with status %s. Starting another.", worker.returncode)
            stopping.wait(RESTART_SECONDS)


def _stop(worker: subprocess.Popen[bytes]) -> None:
    # `communicate` closes the worker's standard input, which tells it to stop.
    with suppress(subprocess.TimeoutExpired):
        worker.communicate(timeout=STOP_SECONDS)
    worker.kill()
    worker.wait()
