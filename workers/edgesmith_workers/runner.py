"""One attempt at one job, from the claim to the stored result."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from edgesmith_backend.jobs import Lease, Outcome
from edgesmith_backend.services import Services
from edgesmith_backend.tables import Job, Status
from edgesmith_workers import staging
from edgesmith_workers.orders import JobFolder, Result, describe_fault
from edgesmith_workers.supervise import ChildError, Limits, Nursery, StoppedError

log = logging.getLogger(__name__)

FOLDER_PREFIX = "job-"
HEARTBEAT_SECONDS = 0.3


class JobRunner:
    def __init__(self, services: Services, nursery: Nursery, stopping: threading.Event) -> None:
        self._nursery = nursery
        self._services = services
        self._stopping = stopping
        self._limits = Limits(services.settings.job_seconds, services.settings.job_memory_limit)

    def run(self, job_id: str) -> None:
        jobs = self._services.jobs
        lease = None if self._stopping.is_set() else jobs.claim(job_id)
        if lease is None:
            return
        folder = JobFolder(self._services.settings.scratch / f"{FOLDER_PREFIX}{lease.key}")
        try:
            with self._heartbeat(lease, folder) as unwanted:
                outcome = self._attempt(lease, folder, unwanted)
        except StoppedError:
            log.info("Job %s was stopped.", job_id)
            jobs.release(lease)
            return
        except ChildError as error:
            outcome = Outcome(Status.failed, str(error))
        except Exception as error:
            log.exception("Job %s met a fault.", job_id)
            outcome = Outcome(Status.failed, describe_fault(error))
        finally:
            shutil.rmtree(folder.root, ignore_errors=True)
        jobs.finish(lease, outcome)
        log.info("Job %s %s%s", job_id, outcome.status, f": {outcome.error}" if outcome.error else ".")

    def _attempt(self, lease: Lease, folder: JobFolder, unwanted: threading.Event) -> Outcome:
        blobs = self._services.blobs
        folder.temporary.mkdir(parents=True)
        with self._services.sessions() as session:
            job = session.get(Job, lease.job_id)
            if job is None:
                raise StoppedError
            if reason := staging.unmet_need(job):
                return Outcome(Status.failed, reason)
            order = staging.prepare(job, session, blobs, folder)
        folder.order.write_text(order.model_dump_json(), encoding="utf-8")

        self._nursery.supervise(
            str(folder.root), self._limits, should_stop=lambda: unwanted.is_set() or self._stopping.is_set()
        )

        result = Result.model_validate_json(folder.result.read_bytes())
        if result.error is not None:
            return Outcome(Status.failed, result.error)
        stored = staging.store_products(order, blobs, folder)
        return Outcome(Status.succeeded, report=result.report, summary=result.summary, blobs=stored)

    @contextmanager
    def _heartbeat(self, lease: Lease, folder: JobFolder) -> Iterator[threading.Event]:
        """Keeps the lease alive. The event is set when the job is no longer wanted from us."""
        done, unwanted = threading.Event(), threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                try:
                    if not self._services.jobs.heartbeat(lease, folder.stage()):
                        unwanted.set()
                except SQLAlchemyError as error:
                    log.warning("Job %s missed a heartbeat: %s", lease.job_id, error)

        thread = threading.Thread(target=beat, name="heartbeat")
        thread.start()
        try:
            yield unwanted
        finally:
            done.set()
            thread.join()
