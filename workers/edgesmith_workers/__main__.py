"""`python -m edgesmith_workers` runs one Celery worker, set up by the `EDGESMITH_` variables."""

import argparse
import signal
import threading

from celery.worker import state

from edgesmith_backend.broker import RUN_JOB
from edgesmith_backend.services import Services
from edgesmith_backend.settings import Settings
from edgesmith_workers.isolation import job_nursery
from edgesmith_workers.lifeline import when_parent_ends
from edgesmith_workers.logs import configure_logging
from edgesmith_workers.runner import JobRunner
from edgesmith_workers.sweeper import sweep_until


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true", help="stop when standard input closes")
    arguments = parser.parse_args()

    configure_logging()
    services = Services(Settings())
    stopping = threading.Event()
    nursery = job_nursery()
    nursery.start()
    runner = JobRunner(services, nursery, stopping)

    @services.celery.task(name=RUN_JOB)  # type: ignore[untyped-decorator]
    def run_job(job_id: str) -> None:
        runner.run(job_id)

    # Celery's own handlers would wait for running jobs. These give them back to the queue instead.
    def stop(*_: object) -> None:
        stopping.set()
        state.should_stop = 0  # the exit status

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if arguments.embedded:
        when_parent_ends(stop)

    threading.Thread(target=sweep_until, args=(stopping, services), name="sweeper", daemon=True).start()
    # Threads will do, since each only watches a child process.
    services.celery.WorkController(
        pool="threads",
        concurrency=services.settings.concurrency,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()
    nursery.close()


if __name__ == "__main__":
    main()
