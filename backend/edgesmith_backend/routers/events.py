"""Live progress, as server-sent events. A stream reads the database, and checks its caller's rights each time."""

import json
import time
from asyncio import sleep
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import Header, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
from sqlalchemy import select
from sqlalchemy.orm import Session

from edgesmith_backend.access.caller import Caller
from edgesmith_backend.access.guard import authorize, guarded_router
from edgesmith_backend.changes import ChangeFeed
from edgesmith_backend.routers.common import find
from edgesmith_backend.routers.jobs import LOG_PAGE, log_after
from edgesmith_backend.schemas.common import ChangeItem, JobItem
from edgesmith_backend.services import Services
from edgesmith_backend.tables import UNFINISHED, Change, Generation, Job, now

MEDIA_TYPE = "text/event-stream"
POLL_SECONDS = 0.3
# Proxies close a connection that stays silent.
KEEP_ALIVE_SECONDS = 15
# Polls overlap by this much, since a change is timestamped before its commit, and by another machine's clock.
OVERLAP = timedelta(seconds=5)
END = format_sse_event(event="end", data_str="{}")

RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {MEDIA_TYPE: {"schema": {"type": "string"}}}}}
Seconds = Annotated[
    float, Query(ge=0, le=3600, description="The stream closes after this long. Browsers reconnect.")
]

router = guarded_router("jobs")


def _job_event(item: JobItem) -> bytes:
    return format_sse_event(event="job", data_str=item.model_dump_json())


def _change_event(change: Change) -> bytes:
    return format_sse_event(event="change", data_str=ChangeItem.model_validate(change).model_dump_json())


def _stream(
    request: Request, seconds: float, news: Callable[[Session, Caller], list[bytes]]
) -> StreamingResponse:
    services: Services = request.app.state.services

    def poll() -> list[bytes]:
        with services.read_sessions() as session:
            try:
                return news(session, authorize(request, session))
            except HTTPException:  # the job or the right to see it has gone
                return [END]

    async def events() -> AsyncIterator[bytes]:
        deadline, spoke = time.monotonic() + seconds, time.monotonic()
        yield b"retry: 1000\n\n"
        while True:
            found = await run_in_threadpool(poll)
            if found or time.monotonic() - spoke > KEEP_ALIVE_SECONDS:
                spoke = time.monotonic()
                yield b"".join(found) or b":\n\n"
            if END in found or time.monotonic() >= deadline or services.closing.is_set():
                return
            await sleep(POLL_SECONDS)

    return StreamingResponse(events(), media_type=MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


@router.get("/events", response_class=StreamingResponse, responses=RESPONSE)
def follow_jobs(request: Request, seconds: Seconds = 600) -> StreamingResponse:
    """The event `job`, with a JobItem, whenever a job that the caller may see is made or changes.

    The event `change`, with `kind`, `id`, `project_id` and `deleted`, for each edit or deletion.
    """
    since, feed = now(), ChangeFeed()
    sent: dict[str, datetime] = {}

    def news(session: Session, caller: Caller) -> list[bytes]:
        nonlocal since, sent
        moment, since = since - OVERLAP, now()
        recent = select(Job).where(Job.changed_at > moment, caller.can_see(Job.project_id))
        jobs = session.scalars(recent.order_by(Job.changed_at)).all()
        changed = [job for job in jobs if sent.get(job.id) != job.changed_at]
        sent = {job.id: job.changed_at for job in jobs}
        return [
            *(_job_event(JobItem.model_validate(job)) for job in changed),
            *(_change_event(change) for change in feed.since(session, caller, moment)),
        ]

    return _stream(request, seconds, news)


@router.get("/jobs/{job_id}/events", response_class=StreamingResponse, responses=RESPONSE)
def follow_job(
    request: Request,
    job_id: str,
    seconds: Seconds = 600,
    last_event_id: Annotated[int, Header(ge=0, lt=1 << 53)] = 0,
) -> StreamingResponse:
    """The events `log`, with a LogItem, and `job`, with a JobItem; then `end`, once the job has ended.

    A generation also has `output`, with all its `tokens` and `text` so far.
    """
    shown = output = None

    def news(session: Session, _caller: Caller) -> list[bytes]:
        nonlocal shown, output, last_event_id
        # Read the job before its log: if the job has ended, the log is then complete.
        job = find(session, Job, job_id)
        item = JobItem.model_validate(job)
        lines = log_after(session, job_id, last_event_id)
        found = [
            format_sse_event(event="log", id=str(line.number), data_str=line.model_dump_json())
            for line in lines
        ]
        last_event_id = lines[-1].number if lines else last_event_id
        if isinstance(job, Generation) and job.output not in (None, output):
            output = job.output
            found.append(format_sse_event(event="output", data_str=json.dumps(output)))
        if item != shown:
            found.append(_job_event(item))
            shown = item
        return found if item.status in UNFINISHED or len(lines) == LOG_PAGE else [*found, END]

    return _stream(request, seconds, news)
