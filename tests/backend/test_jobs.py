from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from edgesmith_backend.access.tokens import FIRST_USER
from edgesmith_backend.jobs import RESEND_BATCH, JobQueue, Outcome, first_stage
from edgesmith_backend.tables import Dataset, Job, Status, Worker, now

AT_ONCE = timedelta(0)
AN_HOUR = timedelta(hours=1)
DONE = Outcome(Status.succeeded, report={"arrays": []})


class Queue(JobQueue):
    """Keeps the messages that it would send."""

    def __init__(self, sessions):
        self.sent = []
        self.broker_is_up = True
        self.sessions = sessions
        super().__init__(sessions, self.send)

    def send(self, job_id, _queue):
        if not self.broker_is_up:
            raise ConnectionError
        self.sent.append(job_id)

    def add(self, *needs, queue="general"):
        with self.sessions() as session:
            needed = [session.get(Job, id) for id in needs]
            job = Dataset(project_id=FIRST_USER, name="d", title="d", size_bytes=0, sha256="0", needs=needed)
            job.queue = queue
            job.stage = first_stage(job.needs)
            session.add(job)
            session.commit()
            self.dispatch()
            return job.id

    def add_worker(self, *queues):
        """A worker that counts as alive however short the lease timeout is."""
        with self.sessions.begin() as session:
            facts = {"name": "w", "version": "1", "concurrency": 1, "targets": [], "isolation": ""}
            session.add(Worker(**facts, queues=queues, seen_at=now() + AN_HOUR))

    def row(self, job_id):
        with self.sessions() as session:
            return session.get(Job, job_id)


@pytest.fixture
def queue(services):
    return Queue(services.sessions)


def test_of_many_workers_one_gets_the_job(queue):
    job = queue.add()
    with ThreadPoolExecutor(8) as pool:
        leases = list(pool.map(queue.claim, [job] * 16))
    assert sum(lease is not None for lease in leases) == 1
    assert queue.row(job).attempts == 1


def test_a_job_waits_for_all_that_it_needs(queue):
    first, second = queue.add(), queue.add()
    last = queue.add(first, second)
    queue.finish(queue.claim(first), DONE)
    assert queue.claim(last) is None
    assert queue.sent == [first, second]
    queue.cancel(second)
    assert queue.sent == [first, second, last]
    assert queue.claim(last) is not None


def test_a_worker_whose_lease_expired_can_no_longer_write(queue):
    job = queue.add()
    lost = queue.claim(job)
    queue.recover(AT_ONCE, max_attempts=3)
    current = queue.claim(job)
    assert not queue.heartbeat(lost, ["late"])
    queue.finish(lost, Outcome(Status.failed, "late"))
    queue.release(lost)
    assert queue.row(job).status == Status.running
    queue.finish(current, DONE)
    assert (queue.row(job).status, queue.row(job).error) == (Status.succeeded, None)


def test_a_job_with_a_heartbeat_is_left_alone(queue):
    job = queue.add()
    assert queue.heartbeat(queue.claim(job), ["Reading", "Compiling"])
    queue.recover(AN_HOUR, max_attempts=1)
    assert (queue.row(job).status, queue.row(job).stage) == (Status.running, "Compiling")
    assert queue.sent == [job]


def test_retries_are_bounded_but_a_clean_stop_costs_none(queue):
    job = queue.add()
    for _ in range(5):
        queue.release(queue.claim(job))
    for _ in range(3):
        assert queue.claim(job) is not None
        queue.recover(AT_ONCE, max_attempts=3)
    assert queue.row(job).status == Status.failed
    assert "3 attempts" in queue.row(job).error


def test_a_message_that_the_broker_lost_is_sent_again(queue):
    queue.add_worker("general")
    queue.broker_is_up = False
    job = queue.add()
    queue.broker_is_up = True
    queue.recover(AT_ONCE, max_attempts=3)
    assert queue.sent == [job]


def test_jobs_that_no_worker_takes_say_so_and_hold_up_no_others(queue):
    queue.add_worker("general")
    stranded = [queue.add(queue="opencl") for _ in range(RESEND_BATCH)]
    job = queue.add()
    queue.sent.clear()
    queue.recover(AT_ONCE, max_attempts=3)
    assert queue.sent == [job]
    assert "No worker takes opencl jobs" in queue.row(stranded[0]).stage
    queue.add_worker("opencl")
    queue.recover(AT_ONCE, max_attempts=3)
    assert set(stranded) < set(queue.sent)
    assert queue.row(stranded[0]).stage == "Waiting for a worker"


@pytest.mark.parametrize("worker_lives", [True, False])
def test_a_cancelled_job_is_never_retried(queue, worker_lives):
    job = queue.add()
    lease = queue.claim(job)
    queue.cancel(job)
    assert not queue.heartbeat(lease)
    if worker_lives:
        queue.release(lease)
    else:
        queue.recover(AT_ONCE, max_attempts=3)
    assert queue.row(job).status == Status.cancelled
    assert queue.claim(job) is None


def test_a_final_state_is_final(queue):
    job = queue.add()
    lease = queue.claim(job)
    queue.finish(lease, DONE)
    queue.cancel(job)
    queue.recover(AT_ONCE, max_attempts=1)
    queue.finish(lease, Outcome(Status.failed, "again"))
    assert queue.claim(job) is None
    assert (queue.row(job).status, queue.row(job).cancel_requested) == (Status.succeeded, False)
