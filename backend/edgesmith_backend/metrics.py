"""Prometheus metrics. Those of jobs and workers come from the database, so workers need no port."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from edgesmith_backend.queues import live_workers, queue_names
from edgesmith_backend.request_metrics import RequestMetrics
from edgesmith_backend.services import Services
from edgesmith_backend.tables import Job, Status, StoredBlob, now

RECENT = timedelta(hours=1)


def _gauge(name: str, meaning: str, labels: str, rows: Iterable[tuple[object, ...]]) -> GaugeMetricFamily:
    """Each row holds the labels' values, then the gauge's value."""
    family = GaugeMetricFamily(f"edgesmith_{name}", meaning, labels=labels.split())
    for *values, figure in rows:
        family.add_metric([str(value) for value in values], float(str(figure or 0)))
    return family


class _DatabaseCollector(Collector):
    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._services.sessions() as session:
            yield from self._queues(session)
            yield from self._jobs(session)
            count, size = session.execute(select(func.count(), func.sum(StoredBlob.size_bytes))).one()
        yield _gauge("blobs", "Stored files.", "", [(count,)])
        yield _gauge("blob_bytes", "The size of all stored files.", "", [(size,)])
        free = shutil.disk_usage(self._services.settings.data).free
        yield _gauge("disk_free_bytes", "Free space in the API's data folder.", "", [(free,)])

    def _queues(self, session: Session) -> Iterator[GaugeMetricFamily]:
        workers = live_workers(session, self._services.settings.lease_timeout)
        taking = Counter(queue for worker in workers for queue in worker.queues)
        queued = select(Job.queue, func.min(Job.changed_at)).where(Job.status == Status.queued)
        waits = {
            queue: (now() - since).total_seconds()
            for queue, since in session.execute(queued.group_by(Job.queue))
        }
        names = queue_names()
        yield _gauge("workers", "Live workers.", "queue", ((name, taking[name]) for name in names))
        longest = ((name, waits.get(name)) for name in names)
        yield _gauge("queue_wait_seconds", "The longest wait among queued jobs.", "queue", longest)

    def _jobs(self, session: Session) -> Iterator[GaugeMetricFamily]:
        groups = (Job.kind, Job.queue, Job.status)
        counts = session.execute(select(*groups, func.count()).group_by(*groups))
        yield _gauge("jobs", "Stored jobs.", "kind queue status", map(tuple, counts))

        recent = session.execute(
            select(*groups, Job.started_at, Job.finished_at).where(Job.changed_at > now() - RECENT)
        )
        times = defaultdict(list)
        for kind, queue, status, started, finished in recent:
            if started and finished:
                times[kind, queue, status].append((finished - started).total_seconds())
        for name, meaning, total in (
            ("recent_jobs", "Jobs that ran and ended in the last hour.", len),
            ("recent_job_seconds", "The time that those jobs ran, in all.", sum),
        ):
            yield _gauge(name, meaning, "kind queue status", ((*key, total(times[key])) for key in times))


def render_metrics(services: Services, requests: RequestMetrics) -> bytes:
    registry = CollectorRegistry()
    for collector in (_DatabaseCollector(services), requests):
        registry.register(collector)
    return generate_latest(registry)
