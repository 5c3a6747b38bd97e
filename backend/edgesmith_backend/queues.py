"""The queues, and the workers that take them."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith.targets import target_names
from edgesmith_backend.tables import GENERAL, Worker, now


def queue_names() -> list[str]:
    """One for each target, and one for the jobs that need none: models, data sets, conversions, support tables."""
    return [GENERAL, *target_names()]


def live_workers(session: Session, lease_timeout: timedelta) -> Sequence[Worker]:
    live = select(Worker).where(Worker.seen_at > now() - lease_timeout)
    return session.scalars(live.order_by(Worker.created_at)).all()


def served_queues(session: Session, lease_timeout: timedelta) -> set[str]:
    return {queue for worker in live_workers(session, lease_timeout) for queue in worker.queues}
