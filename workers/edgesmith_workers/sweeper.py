"""Chores that keep the service in order. Each worker does them, as does an API with none; they may overlap."""

import contextlib
import logging
import shutil
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError

from edgesmith_backend.collection import collect
from edgesmith_backend.disk import tend_reserve
from edgesmith_backend.services import Services
from edgesmith_backend.tables import Job, Receipt, Status, Worker, now
from edgesmith_workers.runner import FOLDER_PREFIX

log = logging.getLogger(__name__)

SWEEPS_PER_LEASE = 4
COLLECTION_SECONDS = 15 * 60
ABANDONED_SECONDS = 24 * 3600
KEY_LIFETIME = timedelta(days=7)


def repeat(chore: Callable[[], None], seconds: float, stopping: threading.Event) -> threading.Thread:
    """In a thread of its own, with a wait before each turn."""

    def turns() -> None:
        while not stopping.wait(seconds):
            try:
                chore()
            except OperationalError as error:
                log.warning("The database failed: %s", error.orig)
            except Exception:
                log.exception("A chore failed; its next turn will try again.")

    thread = threading.Thread(target=turns, name="chore", daemon=True)
    thread.start()
    return thread


def start_chores(services: Services, stopping: threading.Event) -> None:
    with contextlib.suppress(OSError):
        tend_reserve(services.settings.data)
    repeat(lambda: _sweep(services), services.settings.lease_seconds / SWEEPS_PER_LEASE, stopping)
    repeat(lambda: _forget(services), COLLECTION_SECONDS, stopping)


def _sweep(services: Services) -> None:
    tend_reserve(services.settings.data)
    services.jobs.sweep(services.settings.silence, services.settings.job_attempts)
    clear_scratch(services)


def _forget(services: Services) -> None:
    with services.sessions.begin() as session:
        session.execute(delete(Receipt).where(Receipt.created_at < now() - KEY_LIFETIME))
        session.execute(delete(Worker).where(Worker.seen_at < now() - services.settings.silence))
    unused_for = timedelta(hours=services.settings.keep_unused_hours)
    removed = collect(services.engine, services.blobs.storage, unused_for)
    if removed.blobs:
        log.info("Removed %d unused blobs, of %d bytes.", removed.blobs, removed.size_bytes)


def clear_scratch(services: Services) -> None:
    # Folders first: a job's is made after its claim, so the lease of each live one is seen below.
    folders = list(services.settings.scratch.iterdir())
    with services.sessions() as session:
        leases = set(session.scalars(select(Job.lease).where(Job.status == Status.running)))
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            if folder.name.startswith(FOLDER_PREFIX):
                abandoned = folder.name.removeprefix(FOLDER_PREFIX) not in leases
            else:
                abandoned = time.time() - folder.stat().st_mtime > ABANDONED_SECONDS
            if abandoned:
                shutil.rmtree(folder, ignore_errors=True)
