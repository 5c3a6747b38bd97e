"""One of the processes that answer for the API and the UI. All accept from the same socket."""

import signal
import socket
import tempfile
import threading
from contextlib import closing
from types import FrameType

import uvicorn

from edgesmith_backend.app import create_app
from edgesmith_backend.database import API_CONNECTIONS
from edgesmith_backend.file_graphs import any_model_lacks_it
from edgesmith_backend.request_metrics import RequestMetrics
from edgesmith_backend.services import Services
from edgesmith_backend.settings import Settings
from edgesmith_workers.commands.prefork import STOP_SIGNALS
from edgesmith_workers.isolation.checker import IsolatedChecker
from edgesmith_workers.worker.housekeeping import start_housekeeping

REQUEST_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, closing: threading.Event) -> None:
        super().__init__(config)
        self._closing = closing

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._closing.set()
        super().handle_exit(sig, frame)


def run_api(
    settings: Settings, listener: socket.socket, metrics: RequestMetrics, index: int, keeps_house: bool
) -> None:
    """Returns after SIGTERM. `index` is this process's place among those that share `metrics`."""
    metrics.attach(index)
    # Uploads are spooled to temporary files, and the system's folder for those may be in memory.
    tempfile.tempdir = str(settings.scratch)
    with (
        closing(Services(settings, API_CONNECTIONS)) as services,
        closing(IsolatedChecker(settings)) as checker,
    ):
        if any_model_lacks_it(services):
            checker.start()
        app = create_app(services, checker, metrics)
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=REQUEST_GRACE_SECONDS)
        server = _Server(config, services.closing)
        # Uvicorn raises a signal again once it has stopped; by default that would skip our clean-up.
        for number in STOP_SIGNALS:
            signal.signal(number, server.handle_exit)
        if keeps_house:
            start_housekeeping(services, services.closing)
        server.run([listener])
