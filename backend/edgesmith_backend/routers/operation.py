"""Workers and metrics. Any user may read them, since they reveal nothing about a project."""

from datetime import datetime

from fastapi import Request
from fastapi.responses import PlainTextResponse
from pydantic import Field

from edgesmith.report.models import TargetStatus
from edgesmith_backend.access.guard import guarded_router
from edgesmith_backend.metrics import render_metrics
from edgesmith_backend.queues import live_workers
from edgesmith_backend.routers.common import ServicesDep, SessionDep
from edgesmith_backend.schemas.common import Reply

PROMETHEUS_TEXT = "text/plain; version=0.0.4"

router = guarded_router("operation")


class WorkerItem(Reply):
    id: str
    name: str = Field(description="Its machine's.")
    version: str
    concurrency: int
    queues: list[str]
    targets: list[TargetStatus] = Field(
        description="What `doctor` says in its sandbox. Empty for a worker that runs beside the API."
    )
    isolation: str
    created_at: datetime
    seen_at: datetime


@router.get("/workers")
def list_workers(services: ServicesDep, session: SessionDep) -> list[WorkerItem]:
    """Those that are alive."""
    return [
        WorkerItem.model_validate(each) for each in live_workers(session, services.settings.lease_timeout)
    ]


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, services: ServicesDep) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(render_metrics(services, request.app.state.metrics), media_type=PROMETHEUS_TEXT)
