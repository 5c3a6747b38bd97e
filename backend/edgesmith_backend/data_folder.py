"""Creates the data folder, makes the server's files unreadable to the machine's other users, and locks them."""

import fcntl
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sqlalchemy import make_url

from edgesmith.private import make_private, private_folder
from edgesmith_backend.settings import Settings

LOCK_POLL_SECONDS = 0.02


def prepare_data_folder(settings: Settings) -> None:
    """A folder that exists keeps its own mode, since it may hold more than the server's files."""
    settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    private_folder(settings.scratch)
    if settings.s3_bucket is None or settings.blobs.exists():
        private_folder(settings.blobs)
    # The default files may be left from before a move to PostgreSQL or Redis.
    for path in (settings.database_file, settings.broker_file):
        _make_database_private(path)
    for url in map(make_url, (settings.database, settings.broker)):
        if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
            _create(Path(url.database))
            _make_database_private(Path(url.database))


@contextmanager
def lock_any(paths: Sequence[Path], seconds: float = math.inf) -> Iterator[None]:
    """Locks the first file that is free: a semaphore among processes, which one that dies does not keep.

    Raises TimeoutError if none is free within `seconds`.
    """
    deadline = time.monotonic() + seconds
    while True:
        for path in paths:
            with _open_lock(path) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield
                return
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(LOCK_POLL_SECONDS)


def _open_lock(path: Path) -> IO[str]:
    """Opens a private lock file. Anyone who could read it could lock it, and keep the server from starting."""
    _create(path)
    make_private(path)
    return path.open("w")


def _create(path: Path) -> None:
    # Never opens a file that exists: closing it would drop the locks that SQLite holds on it in this process.
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def _make_database_private(path: Path) -> None:
    """SQLite gives a new journal the mode of its database, but those that exist keep theirs."""
    for suffix in ("", "-wal", "-shm", "-journal"):
        make_private(Path(f"{path.resolve()}{suffix}"))
