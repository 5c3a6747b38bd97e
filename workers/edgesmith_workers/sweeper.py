"""Clears up after workers that died. Every worker runs one; they may overlap."""

import contextlib
import logging
import shutil
import threading
import time
from datetime import timedelta

from sqlalchemy import delete, select

from edgesmith_backend.services import Services
from edgesmith_backend.tables import Job, Receipt, Status, now
from edgesmith_workers.runner import FOLDER_PREFIX

log = logging.getLogger(__name__)

SWEEPS_PER_LEASE = 4
ABANDONED_SECONDS = 24 * 3600
KEY_LIFETIME = timedelta(days=7)


def sweep_until(stopping: threading.Event, services: Services) -> None:
    settings = services.settings
    starting = True
    while not stopping.is_set():
        try:
            if starting:
                # The messages that the last worker had fetched went with it.
                services.jobs.resend(older_than=timedelta(0), limit=None)
                starting = False
            services.jobs.sweep(timedelta(seconds=settings.lease_seconds), settings.job_attempts)
            clear_scratch(services)
            with services.sessions.begin() as session:
                session.execute(delete(Receipt).where(Receipt.created_at < now() - KEY_LIFETIME))
        except Exception:
            log.exception("A sweep failed; the next will try again.")
        stopping.wait(settings.lease_seconds / SWEEPS_PER_LEASE)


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
