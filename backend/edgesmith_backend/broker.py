"""The Celery application. A message only wakes a worker with a job's id; the job's state is in the database."""

import json
import ssl
from collections.abc import Iterable
from queue import Empty
from typing import Any

from celery import Celery
from kombu.transport import sqlalchemy as sql_transport
from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError

from edgesmith.errors import OptionError
from edgesmith_backend.database import SQLITE_BUSY_SECONDS

RUN_JOB = "edgesmith.run_job"
NETWORK_SECONDS = 3


def broker_queue(name: str) -> str:
    return f"edgesmith.{name}"


class _EmbeddedChannel(sql_transport.Channel):
    def __init__(self, connection: Any, **options: Any) -> None:
        super().__init__(connection, **options)  # type: ignore[no-untyped-call]
        self._queue_by_consumer: dict[str, str] = {}

    def basic_consume(
        self, queue: str, no_ack: bool, callback: Any, consumer_tag: str, **options: Any
    ) -> None:
        super().basic_consume(queue, no_ack, callback, consumer_tag, **options)  # type: ignore[no-untyped-call]
        self._queue_by_consumer[consumer_tag] = queue

    def basic_cancel(self, consumer_tag: str) -> None:
        self._queue_by_consumer.pop(consumer_tag, None)
        super().basic_cancel(consumer_tag)  # type: ignore[no-untyped-call]

    def drain_events(self, timeout: float | None = None, callback: Any = None) -> None:
        """Polls all queues in one query. Kombu's own poll locks the file per queue, and never deletes a message."""
        queues = list(self._queue_by_consumer.values())
        if not queues or not self.qos.can_consume():
            raise Empty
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
        callback(json.loads(payload), found.name)


class EmbeddedTransport(sql_transport.Transport):
    """Kombu's SQL transport polls once a second. It passes a `polling_interval` option on to SQLAlchemy, and fails."""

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
        # Housekeeping resends what could not be sent, so a request need not wait for the broker.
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
            # No limit on unacknowledged messages as well: one that ends while Redis is down stays so, and a worker
            # at such a limit stops reading, and so never sees that it must reconnect.
            worker_prefetch_multiplier=0,
            # The acknowledgement wakes the worker's event loop, which would otherwise sleep for up to a second.
            task_acks_late=True,
            worker_enable_prefetch_count_reduction=False,
        )
    if url.startswith("rediss:"):
        # Kombu's default checks nothing. Any ssl_ parameter in the URL replaces this; redis-py then checks by default.
        celery.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    return celery


def declare_queues(celery: Celery, names: Iterable[str]) -> None:
    """For the embedded broker. It leaves the file closed, since a connection to SQLite must not cross a fork."""
    with celery.connection_for_write() as connection:
        channel = connection.default_channel
        for name in names:
            channel.queue_declare(broker_queue(name))
        channel.session.close()
        channel.session.bind.dispose()


def check_tls(celery: Celery) -> None:
    """Refuses a Redis whose certificate is not trusted. One that is down is waited for, and checked then."""
    with celery.connection_for_write() as connection:
        if not connection.ssl:
            return
        try:
            connection.connect()
        except Exception as error:  # Kombu and redis-py each wrap the cause
            cause: BaseException | None = error
            while cause and not isinstance(cause, ssl.SSLCertVerificationError):
                cause = cause.__cause__ or cause.__context__
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise OptionError(
                    f"Redis's certificate is refused: {cause.verify_message.rstrip('.')}. Use a host name that it "
                    "holds, and for a private authority end EDGESMITH_BROKER_URL with ?ssl_ca_certs=/path/ca.pem."
                ) from None
