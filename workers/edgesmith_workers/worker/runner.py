"""One attempt at one job, from the claim to the stored result."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy.exc import OperationalError, SQLAlchemyError

from edgesmith.errors import EdgesmithError
from edgesmith_backend import reuse
from edgesmith_backend.disk import DISK_FULL, is_disk_full, require_room
from edgesmith_backend.farm.fit_runs import queue_device_runs
from edgesmith_backend.jobs import Lease, Outcome
from edgesmith_backend.services import Services
from edgesmith_backend.storage import StorageError, StorageOutageError
from edgesmith_backend.tables import Build, Fit, Job, Model, Status
from edgesmith_workers.isolation.launcher import ChildLauncher
from edgesmith_workers.isolation.supervisor import ChildError, StoppedError
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.logs import log_context
from edgesmith_workers.messages import Result, TaskMessage, describe_fault
from edgesmith_workers.worker.registry import task_for
from edgesmith_workers.worker.staging import DependencyError, Staging, require_dependencies
from edgesmith_workers.worker.warming import Warmer

log = logging.getLogger(__name__)

FOLDER_PREFIX = "job-"
HEARTBEAT_SECONDS = 0.3
# The delay before a job is queued again after a storage outage.
OUTAGE_PAUSE_SECONDS = 3
_BUILD_BLOBS = ("bundle_blob", "source_map_blob", "objects_blob")

# Runs a task in a child, until it ends or the last argument says to stop.
Launch = Callable[[TaskMessage, JobFolder, Callable[[], bool]], Result]


class _Progress:
    """The lines of a job's log that are not yet in the database, and its summary so far."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder = folder
        self.stored = 0

    def unstored(self) -> list[str]:
        return self._folder.log_lines()[self.stored :]

    def summary(self) -> dict[str, Any] | None:
        return self._folder.shown_summary()


def _failed(result: Result) -> Outcome:
    return Outcome(Status.failed, result.error, error_details=result.error_details)


def _outcome_of(error: Exception) -> Outcome:
    if is_disk_full(error):
        return Outcome.failure(DISK_FULL, "disk_full")
    match error:
        case OperationalError():  # a database failure: the job runs again when its lease expires
            raise error
        case ChildError():
            return Outcome.failure(str(error), error.code)
        case DependencyError():
            return Outcome.failure(str(error), "needs")
        case StorageError():
            return Outcome.failure(str(error), "storage")
        case EdgesmithError():
            return Outcome.failure(str(error), "option")
    log.error("A job met a fault.", exc_info=error)
    return _failed(describe_fault(error))


def _reused(earlier: Build) -> Outcome:
    columns = {name: getattr(earlier, name) for name in (*_BUILD_BLOBS, "fingerprint")}
    columns["reused_from"] = earlier.reused_from or earlier.id
    return Outcome(Status.succeeded, report=earlier.report, summary=earlier.summary, columns=columns)


class JobRunner:
    def __init__(self, services: Services, launcher: ChildLauncher, stopping: threading.Event) -> None:
        self._launcher = launcher
        self._services = services
        self._stopping = stopping
        self._warmer = Warmer(launcher, services.settings.scratch)

    def run(self, job_id: str) -> None:
        with log_context(job_id):
            try:
                if not self._stopping.is_set() and (lease := self._services.jobs.claim(job_id)):
                    self._run(lease, self._launcher.run)
            except OperationalError as error:
                log.warning("Job %s is left to be sent again, as the database failed: %s", job_id, error.orig)

    def run_claimed(self, lease: Lease, launch: Launch) -> None:
        with log_context(lease.job_id):
            self._run(lease, launch)

    def _run(self, lease: Lease, launch: Launch) -> None:
        folder = JobFolder(self._services.settings.scratch / f"{FOLDER_PREFIX}{lease.key}")
        progress, started = _Progress(folder), time.monotonic()
        try:
            with self._heartbeat(lease, progress) as revoked:
                outcome = self._attempt(
                    lease, folder, launch, lambda: revoked.is_set() or self._stopping.is_set()
                )
        except StoppedError:
            log.info("Job %s was stopped.", lease.job_id)
            self._services.jobs.release(lease)
            return
        except StorageOutageError as error:
            self._stopping.wait(OUTAGE_PAUSE_SECONDS)
            attempts = self._services.settings.job_attempts
            if self._services.jobs.requeue(lease, attempts, "The storage failed, so the job is queued again"):
                return
            outcome = _outcome_of(error)
        except Exception as error:
            outcome = _outcome_of(error)
        finally:
            last_lines = progress.unstored()
            shutil.rmtree(folder.root, ignore_errors=True)
        self._services.jobs.finish(lease, outcome, last_lines)
        fields = {"status": outcome.status, "seconds": round(time.monotonic() - started, 3)}
        ending = f": {outcome.error}" if outcome.error else "."
        log.info("Job %s %s%s", lease.job_id, outcome.status, ending, extra={"fields": fields})

    def _attempt(
        self, lease: Lease, folder: JobFolder, launch: Launch, should_stop: Callable[[], bool]
    ) -> Outcome:
        blobs = self._services.blobs
        folder.root.mkdir(parents=True)
        require_room(folder.root)
        with self._services.sessions() as session:
            job = session.get(Job, lease.job_id)
            if job is None:
                raise StoppedError
            require_dependencies(job)
            columns: dict[str, Any] = {}
            if isinstance(job, Build):
                columns["fingerprint"] = digest = reuse.build_fingerprint(session, job)
                earlier = reuse.equal_build(session, job, digest)
                if earlier and all(
                    map(blobs.touch, filter(None, (getattr(earlier, name) for name in _BUILD_BLOBS)))
                ):
                    folder.log_stage("Taking the bundle of an equal build")
                    return _reused(earlier)
            staging = Staging(job, session, blobs, folder)
            message = task_for(job, staging)
        if cold := sorted(each for each in staging.warm_presets if self._warmer.is_needed(each)):
            targets = " and ".join(dict.fromkeys(each.target for each in cold))
            folder.log_stage(f"Building the libraries that all {targets} jobs share")
            self._warmer.warm_all(cold, should_stop)

        result = launch(message, folder, should_stop)
        if result.error is not None:
            return replace(_failed(result), columns={**staging.store_outputs(succeeded=False)})
        columns |= staging.store_outputs(succeeded=True)
        if isinstance(job, Model) and job.inherits:
            columns["options"] = result.options
        outcome = Outcome(Status.succeeded, report=result.report, summary=result.summary, columns=columns)
        return (
            replace(outcome, follow_up=partial(queue_device_runs, fit_id=job.id))
            if isinstance(job, Fit)
            else outcome
        )

    @contextmanager
    def _heartbeat(self, lease: Lease, progress: _Progress) -> Iterator[threading.Event]:
        """Renews the lease in a thread. The event is set if the job is cancelled, deleted or reassigned."""
        done, revoked = threading.Event(), threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT_SECONDS):
                try:
                    lines = progress.unstored()
                    if not self._services.jobs.heartbeat(lease, lines, progress.summary()):
                        revoked.set()
                    progress.stored += len(lines)
                except SQLAlchemyError as error:
                    log.warning("Job %s missed a heartbeat: %s", lease.job_id, error)

        thread = threading.Thread(target=beat, name="heartbeat")
        thread.start()
        try:
            yield revoked
        finally:
            done.set()
            thread.join()
