"""`edgesmith serve`: the API and the UI in this process, and by default an embedded worker."""

import fcntl
import gc
import logging
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from types import FrameType

import uvicorn

from edgesmith.errors import OptionError
from edgesmith_backend.access import tokens
from edgesmith_backend.app import create_app
from edgesmith_backend.data_folder import open_lock
from edgesmith_backend.services import Services
from edgesmith_backend.settings import ENV_PREFIX
from edgesmith_workers.isolation.checker import IsolatedChecker
from edgesmith_workers.logs import configure_logging
from edgesmith_workers.startup import check_isolation, connected, prepare, read_settings
from edgesmith_workers.worker.embedded import embedded_worker
from edgesmith_workers.worker.housekeeping import start_housekeeping

log = logging.getLogger(__name__)

# A worker whose server was killed holds the lock briefly, while it requeues its jobs.
LOCK_WAIT_SECONDS = 4
REQUEST_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, closing: threading.Event) -> None:
        super().__init__(config)
        self._closing = closing

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._closing.set()
        super().handle_exit(sig, frame)


def run_studio(
    host: str, port: int, data: Path | None, say: Callable[[str], None], with_worker: bool = True
) -> None:
    """Returns after Ctrl-C or SIGTERM, when every process that it started has ended."""
    settings = read_settings(data)
    configure_logging(settings.log_format)
    check_isolation(settings)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        services = stack.enter_context(connected(settings))
        lock = stack.enter_context(_lock_data_folder(settings.data)) if with_worker else None
        prepare(services)
        # Uploads are spooled to temporary files, and the system's folder for those may be in memory.
        tempfile.tempdir = str(settings.scratch)

        checker = stack.enter_context(closing(IsolatedChecker(settings)))
        config = uvicorn.Config(
            create_app(services, checker), log_config=None, timeout_graceful_shutdown=REQUEST_GRACE_SECONDS
        )
        server = _Server(config, services.closing)
        # Uvicorn raises a signal again once it has stopped; by default that would skip our clean-up.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        if lock is None:
            start_housekeeping(services, services.closing)
        else:
            stack.enter_context(embedded_worker(settings, lock))
        (log.info if settings.log_format == "json" else say)(_welcome(services, _url(listener)))
        # A full garbage collection would otherwise scan every imported object, and stall all requests.
        gc.freeze()
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OptionError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port."
        ) from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _lock_data_folder(data: Path) -> Iterator[int]:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    with open_lock(data / "serve.lock") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise OptionError(
                        f"Another Edgesmith server is using {data}. Stop it, or choose another --data."
                    ) from None
                time.sleep(0.1)
        yield file.fileno()


def _welcome(services: Services, url: str) -> str:
    chosen = services.settings.token
    with services.sessions.begin() as session:
        if chosen is None:
            if ends := tokens.phase_out(session):
                log.warning(
                    "Tokens from earlier starts (%d) work until %s UTC. "
                    "Give scripts a token from the studio's account page, or set %sTOKEN.",
                    len(ends), f"{min(ends):%Y-%m-%d %H:%M}", ENV_PREFIX,
                )  # fmt: skip
            secret = tokens.issue_link(session, timedelta(days=services.settings.session_days))
            sign_in = f"Sign in: {url}/#token={secret}"
        else:
            tokens.replace_all(session, chosen.get_secret_value())
            sign_in = f"Sign in with the token in {ENV_PREFIX}TOKEN."
    return f"Edgesmith is at {url}, with its data in {services.settings.data}. Ctrl-C stops it.\n{sign_in}"
