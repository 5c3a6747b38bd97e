"""The job queue: every transition of a job's state.

    queued -> running -> succeeded | failed | cancelled
      ^---------'  its worker stopped or missed its heartbeats, or the storage failed
      ^------------------------------'  a user retried it

Each transition is one UPDATE whose WHERE clause checks the previous state. The loser of a race changes
nothing, so messages may be lost, late or duplicated.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, exists, select, true, update
from sqlalchemy.orm import Session, aliased, sessionmaker

from edgesmith_backend.farm.leases import DeviceLease, is_stranded, no_worker
from edgesmith_backend.queues import served_queues
from edgesmith_backend.tables import (
    UNFINISHED,
    Job,
    LogLine,
    Model,
    OfferedDevice,
    Status,
    dependencies,
    device_of,
    device_queue,
    new_id,
    now,
)

log = logging.getLogger(__name__)

WAITING = "Waiting for a worker"
UNSERVED = 'No worker takes {0} jobs. Start one with "edgesmith serve --only worker --queue {0}"'
RESEND_BATCH = 20


@dataclass(frozen=True)
class Lease:
    """A worker's right to one attempt at a job."""

    job_id: str
    key: str


@dataclass(frozen=True)
class Outcome:
    status: Status
    error: str | None = None
    report: dict[str, Any] | None = None
    summary: dict[str, Any] | None = None
    columns: dict[str, Any] = field(default_factory=dict)  # of the job's own table, such as digests
    error_details: dict[str, Any] | None = None
    # Adds further jobs, in the transaction that ends this one.
    follow_up: Callable[[Session], None] | None = None

    @classmethod
    def failure(cls, error: str, code: str, **details: Any) -> "Outcome":
        return cls(Status.failed, error, error_details={"code": code, **details})


def _ready() -> ColumnElement[bool]:
    """The job is queued and all its dependencies have ended, successfully or not."""
    needed = aliased(Job)
    waits = exists().where(
        dependencies.c.job_id == Job.id, dependencies.c.needs_id == needed.id, needed.status.in_(UNFINISHED)
    )
    return (Job.status == Status.queued) & ~waits


def _held(lease: Lease) -> ColumnElement[bool]:
    return (Job.id == lease.job_id) & (Job.status == Status.running) & (Job.lease == lease.key)


def _ended(status: Status, error: str | None = None) -> dict[str, Any]:
    return {"status": status, "error": error, "stage": "", "lease": None, "finished_at": now()}


def _queued(stage: str) -> dict[str, Any]:
    return {"status": Status.queued, "stage": stage, "lease": None, "sent_at": None, "started_at": None}


def _update(session: Session, condition: ColumnElement[bool], **values: Any) -> bool:
    if values.keys() & {"status", "stage", "cancel_requested"}:
        values["changed_at"] = now()
    return session.connection().execute(update(Job).where(condition).values(values)).rowcount > 0


def _reset(session: Session, condition: ColumnElement[bool]) -> bool:
    cleared = dict.fromkeys(["error", "error_details", "report", "summary", "finished_at"])
    return _update(session, condition, **_queued(WAITING), **cleared, attempts=0, cancel_requested=False)


def _set_columns(session: Session, job_id: str, columns: dict[str, Any]) -> None:
    job = session.get_one(Job, job_id)
    for column, value in columns.items():
        setattr(job, column, value)


def _log(session: Session, job_id: str, lines: Sequence[str]) -> None:
    session.add_all(LogLine(job_id=job_id, text=line) for line in lines)


def _waiting(queue: str) -> str:
    return f"Waiting for the device {name}" if (name := device_of(queue)) else WAITING


def first_stage(needs: Sequence[Job]) -> str:
    # A job that is not yet stored has no status.
    awaited = dict.fromkeys(needed.noun for needed in needs if needed.status in (*UNFINISHED, None))
    return f"Waiting for the {' and the '.join(awaited)}" if awaited else WAITING


class JobQueue:
    def __init__(self, sessions: sessionmaker[Session], send: Callable[[str, str], None]) -> None:
        """`send` takes a job's id and its queue."""
        self._sessions = sessions
        self._send = send

    def inspect_again(self, model_id: str, options: dict[str, Any]) -> bool:
        """False if the model's last inspection has not ended."""
        with self._sessions.begin() as session:
            ended = (Job.id == model_id) & Job.status.not_in(UNFINISHED)
            if not _reset(session, ended):
                return False
            model = session.get_one(Model, model_id)
            model.file_graph_blob = None  # its shapes and refusals are those of the earlier options
            model.options, model.inherits = options, model.inherits and options == model.options
        self.dispatch()
        return True

    def retry(self, job_id: str, **columns: Any) -> bool:
        """Requeues a failed or cancelled job, with its unsuccessful dependencies and its failed dependants.

        `columns` are new values for the job's own table.
        """
        unmet = Job.status.in_([Status.failed, Status.cancelled])
        with self._sessions.begin() as session:
            if not _reset(session, (Job.id == job_id) & unmet):
                return False
            _set_columns(session, job_id, columns)
            _log(session, job_id, ["Asked for again"])
            needs = [job_id]
            while needs:
                needs = list(
                    session.scalars(select(dependencies.c.needs_id).where(dependencies.c.job_id.in_(needs)))
                )
                _reset(session, Job.id.in_(needs) & unmet)
            dependants = select(dependencies.c.job_id).where(dependencies.c.needs_id == job_id)
            _reset(session, Job.id.in_(dependants) & (Job.status == Status.failed))
        self.dispatch()
        return True

    def cancel(self, job_id: str) -> None:
        """Ends a queued job now; a running one ends when its worker sees the flag."""
        with self._sessions.begin() as session:
            this = Job.id == job_id
            _update(session, this & Job.status.in_(UNFINISHED), cancel_requested=True)
            _update(session, this & (Job.status == Status.queued), **_ended(Status.cancelled))
        self.dispatch()

    def dispatch(self) -> None:
        """Wakes a worker for each job that has become ready. Call it after the commit that may cause that."""
        self._send_ready(Job.sent_at.is_(None))

    def resend(self, queues: Iterable[str], older_than: timedelta, limit: int | None = RESEND_BATCH) -> None:
        """Resends only the head of each queue, since a lost message cannot be told from one that is still waiting."""
        for queue in queues:
            self._send_ready((Job.queue == queue) & (Job.sent_at <= now() - older_than), limit)

    def _send_ready(self, condition: ColumnElement[bool], limit: int | None = None) -> None:
        with self._sessions() as session:
            due = select(Job.id, Job.queue).where(_ready(), condition).order_by(Job.created_at).limit(limit)
            for job_id, queue in session.execute(due).all():
                still_due = (Job.id == job_id) & (Job.status == Status.queued) & condition
                won = _update(session, still_due, sent_at=now(), stage=_waiting(queue))
                session.commit()
                try:
                    if won and not device_of(queue):
                        self._send(job_id, queue)
                except Exception as error:  # each transport has errors of its own
                    log.warning("The broker did not take job %s, which will be sent again: %s", job_id, error)
                    return

    def claim_for(self, device: DeviceLease) -> Lease | None:
        """The device's oldest ready job, if this worker holds the device and no other job is on it."""
        queue, other = device_queue(device.name), aliased(Job)
        is_free = device.is_held() & ~exists().where(other.status == Status.running, other.queue == queue)
        with self._sessions() as session:
            due = select(Job.id).where(_ready(), Job.queue == queue, is_free).order_by(Job.created_at)
            job_id = session.scalar(due.limit(1))
        return self.claim(job_id, is_free) if job_id else None

    def claim(self, job_id: str, condition: ColumnElement[bool] | None = None) -> Lease | None:
        lease = Lease(job_id, new_id())
        with self._sessions.begin() as session:
            claimed = _update(
                session,
                (Job.id == job_id) & _ready() & (true() if condition is None else condition),
                status=Status.running,
                stage="Starting",
                lease=lease.key,
                attempts=Job.attempts + 1,
                started_at=now(),
                heartbeat_at=now(),
            )
        return lease if claimed else None

    def heartbeat(
        self, lease: Lease, lines: Sequence[str] = (), summary: dict[str, Any] | None = None
    ) -> bool:
        """Renews the lease and appends to the log, whose last line becomes the job's stage. `summary` is that so far.

        False means stop: the job was cancelled, deleted or given to another worker.
        """
        news: dict[str, Any] = {"stage": lines[-1]} if lines else {}
        news |= {"summary": summary} if summary else {}
        with self._sessions.begin() as session:
            wanted = _update(session, _held(lease) & ~Job.cancel_requested, heartbeat_at=now(), **news)
            if wanted:
                _log(session, lease.job_id, lines)
            return wanted

    def finish(self, lease: Lease, outcome: Outcome, lines: Sequence[str] = ()) -> None:
        with self._sessions.begin() as session:
            values = _ended(outcome.status, outcome.error) | {"error_details": outcome.error_details}
            if _update(session, _held(lease), **values, report=outcome.report, summary=outcome.summary):
                _set_columns(session, lease.job_id, outcome.columns)
                _log(
                    session,
                    lease.job_id,
                    [*lines, f"Failed: {outcome.error}" if outcome.error else "Succeeded"],
                )
                if outcome.follow_up:
                    outcome.follow_up(session)
        self.dispatch()

    def release(self, lease: Lease) -> None:
        """Requeues a job that was interrupted, or ends it if it was cancelled. The attempt does not count."""
        with self._sessions.begin() as session:
            _update(session, _held(lease) & Job.cancel_requested, **_ended(Status.cancelled))
            _update(session, _held(lease), **_queued(WAITING), attempts=Job.attempts - 1)
        self.dispatch()

    def requeue(self, lease: Lease, max_attempts: int, reason: str) -> bool:
        """Requeues a job for another attempt. False if it has none left, or was cancelled or reassigned."""
        with self._sessions.begin() as session:
            has_more = _held(lease) & ~Job.cancel_requested & (Job.attempts < max_attempts)
            if requeued := _update(session, has_more, **_queued(WAITING)):
                _log(session, lease.job_id, [reason])
        self.dispatch()
        return requeued

    def recover(self, lease_timeout: timedelta, max_attempts: int) -> None:
        """Recovers the jobs that have lost their worker or their message."""
        lost = (Job.status == Status.running) & (Job.heartbeat_at < now() - lease_timeout)
        message = (
            f"The worker was lost on each of {max_attempts} attempts at this job. "
            "The server may be short of memory; its log may say more."
        )
        with self._sessions.begin() as session:
            _update(session, lost & Job.cancel_requested, **_ended(Status.cancelled))
            spent = lost & (Job.attempts >= max_attempts)
            _update(session, spent, **_ended(Status.failed, message), error_details={"code": "lost"})
            _update(session, lost, **_queued(WAITING))
        self.dispatch()
        self.resend(self._tend_unserved(lease_timeout), older_than=lease_timeout)

    def _tend_unserved(self, lease_timeout: timedelta) -> set[str]:
        """Sets the stage of jobs that no worker can take, and fails those of a device whose worker stays away.

        Returns the queues that have both jobs and workers.
        """
        with self._sessions.begin() as session:
            served = served_queues(session, lease_timeout)
            waiting = set(session.scalars(select(Job.queue).where(Job.status == Status.queued).distinct()))
            for queue in sorted(waiting):
                ready = _ready() & (Job.queue == queue)
                if not (name := device_of(queue)):
                    stage = WAITING if queue in served else UNSERVED.format(queue)
                    _update(session, ready & (Job.stage != stage), stage=stage)
                elif is_stranded(session.get(OfferedDevice, name), lease_timeout):
                    details = {"code": "lost"}
                    _update(session, ready, **_ended(Status.failed, no_worker(name)), error_details=details)
        return waiting & served
