"""The Celery application. A message holds a job's id and only wakes a worker; the row is the truth."""

import json
from collections.abc import Iterable
from queue import Empty
from typing import Any

from celery import Celery
from kombu.transport import sqlalchemy as sql_transport
from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError

from edgesmith_backend.database import SQLITE_BUSY_SECONDS

RUN_JOB = "edgesmith.run_job"
NETWORK_SECONDS = 3


def broker_queue(name: str) -> str:
    return f"edgesmith.{name}"


class _EmbeddedChannel(sql_transport.Channel):
    def _get_many(self, queues: Iterable[str], timeout: float | None = None) -> None:
        """One read serves all queues. Kombu's own poll locks the file for each, and keeps what it delivers."""
        messages, names = self.message_cls.__table__, self.queue_cls.__table__
        oldest = select(messages.c.id, names.c.name).join(names).where(names.c.name.in_(queues))
        try:
            with self.session.bind.begin() as connection:
                found = connection.execute(oldest.order_by(messages.c.id).limit(1)).first()
                payload = found and connection.scalar(
                    delete(messages).where(messages.c.id == found.id).returning(messages.c.payload)
                )
        except OperationalError:  # the disk is full; the next poll tries again
            raise Empty from None
        if not payload:
            raise Empty
        self.connection._deliver(json.loads(payload), found.name)


class EmbeddedTransport(sql_transport.Transport):
    """Kombu's SQL transport polls once a second, and takes no option to change that."""

    Channel = _EmbeddedChannel
    polling_interval = 0.1

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Returns after each poll, since a worker sees that it should stop only between these calls."""
        super().drain_events(connection, timeout=self.polling_interval)  # type: ignore[no-untyped-call]


def make_celery(url: str) -> Celery:
    celery = Celery("edgesmith", set_as_current=False)
    celery.conf.update(
        # Unlike `broker_url`, these do not yield to a CELERY_BROKER_URL that is meant for another program.
        broker_read_url=url,
        broker_write_url=url,
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=False,
        # The sweeper sends again what could not be sent, so a request need not wait for a broker.
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_prefetch_multiplier=1,
    )
    if url.startswith("sqlite:"):
        celery.conf.update(
            broker_transport=f"{__name__}:EmbeddedTransport",
            broker_transport_options={"connect_args": {"timeout": SQLITE_BUSY_SECONDS}},
        )
    elif url.startswith("redis"):
        patience = {"socket_connect_timeout": NETWORK_SECONDS, "socket_timeout": NETWORK_SECONDS}
        celery.conf.update(
            broker_transport_options={**patience, "max_retries": 0},
            # A busy worker leaves the next job to an idle one.
            worker_disable_prefetch=True,
        )
    return celery
