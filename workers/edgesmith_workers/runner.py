"""One attempt at one job, from the claim to the stored result."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import SQLAlchemyError

from edgesmith.errors import EdgesmithError
from edgesmith_backend import reuse
from edgesmith_backend.jobs import Lease, Outcome
from edgesmith_backend.services import Services
from edgesmith_backend.tables import Build, Job, Status
from edgesmith_workers import staging
from edgesmith_workers.orders import JobFolder, Result, describe_fault
from edgesmith_workers.supervise import ChildError, Limits, Nursery, StoppedError

log = logging.getLogger(__name__)

FOLDER_PREFIX = "job-"
HEARTBEAT_SECONDS = 0.3


class _Progress:
    """The lines of a job's log that are not yet in the database."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder = folder
        self.stored = 0

    def unstored(self) -> list[str]:
        return self._folder.log_lines()[self.stored :]


def _failed(result: Result) -> Outcome:
    return Outcome(Status.failed, result.error, error_details=result.error_details)


def _reused(earlier: Build) -> Outcome:
    columns = {name: getattr(earlier, name) for name in ("bundle_blob", "source_map_blob", "fingerprint")}
    columns["reused_from"] = earlier.reused_from or earlier.id
    return Outcome(Status.succeeded, report=earlier.report, summary=earlier.summary, columns=columns)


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
        progress = _Progress(folder)
        try:
            with self._heartbeat(lease, progress) as unwanted:
                outcome = self._attempt(lease, folder, unwanted)
        except StoppedError:
            log.info("Job %s was stopped.", job_id)
            jobs.release(lease)
            return
        except ChildError as error:
            outcome = Outcome.failure(str(error), error.code)
        except EdgesmithError as error:
            outcome = Outcome.failure(str(error), "option")
        except Exception as error:
            log.exception("Job %s met a fault.", job_id)
            outcome = _failed(describe_fault(error))
        finally:
            last_lines = progress.unstored()
            shutil.rmtree(folder.root, ignore_errors=True)
        jobs.finish(lease, outcome, last_lines)
        log.info("Job %s %s%s", job_id, outcome.status, f": {outcome.error}" if outcome.error else ".")

    def _attempt(self, lease: Lease, folder: JobFolder, unwanted: threading.Event) -> Outcome:
        blobs = self._services.blobs
        folder.temporary.mkdir(parents=True)
        with self._services.sessions() as session:
            job = session.get(Job, lease.job_id)
            if job is None:
                raise StoppedError
            if reason := staging.unmet_need(job):
                return Outcome.failure(reason, "needs")
            columns: dict[str, str | None] = {}
            if isinstance(job, Build):
                columns["fingerprint"] = digest = reuse.build_fingerprint(session, job)
                if earlier := reuse.equal_build(session, job, digest):
                    folder.announce("Taking the bundle of an equal build")
                    return _reused(earlier)
            order = staging.prepare(job, session, blobs, folder)
        folder.order.write_text(order.model_dump_json(), encoding="utf-8")

        self._nursery.supervise(
            str(folder.root), self._limits, should_stop=lambda: unwanted.is_set() or self._stopping.is_set()
        )

        result = Result.model_validate_json(folder.result.read_bytes())
        if result.error is not None:
            return _failed(result)
        columns |= staging.store_products(order, blobs, folder)
        return Outcome(Status.succeeded, report=result.report, summary=result.summary, columns=columns)

    @contextmanager
    def _heartbeat(self, lease: Lease, progress: _Progress) -> Iterator[threading.Event]:
        """Keeps the lease alive. The event is set when the job is no longer wanted from us."""
        done, unwanted = threading.Event(), threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                try:
                    lines = progress.unstored()
                    if not self._services.jobs.heartbeat(lease, lines):
                        unwanted.set()
                    progress.stored += len(lines)
                except SQLAlchemyError as error:
                    log.warning("Job %s missed a heartbeat: %s", lease.job_id, error)

        thread = threading.Thread(target=beat, name="heartbeat")
        thread.start()
        try:
            yield unwanted
        finally:
            done.set()
            thread.join()
