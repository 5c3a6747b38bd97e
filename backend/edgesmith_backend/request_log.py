"""Middleware that gives each request an id, counts it in the metrics, and logs it."""

import logging
import time

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgesmith_backend.request_metrics import OTHER
from edgesmith_backend.tables import new_id

log = logging.getLogger(__name__)


class RequestLogger:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id, started, answered = new_id(), time.perf_counter(), False

        async def send_and_record(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                MutableHeaders(scope=message)["X-Request-Id"] = request_id
                _record(scope, request_id, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        except Exception:
            if scope["type"] == "http" and not answered:
                _record(scope, request_id, 500, time.perf_counter() - started)
            raise


def _record(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    # Labelled by route name, since paths would give the metric unbounded cardinality.
    operation = getattr(scope.get("route"), "name", OTHER)
    scope["app"].state.metrics.count(operation, status, seconds)
    if not scope["app"].state.services.settings.log_requests:
        return
    caller = scope.get("state", {}).get("caller")
    fields = {
        "request_id": request_id,
        "operation": operation,
        "status": status,
        "seconds": round(seconds, 4),
        "user": caller and caller.name,
        "client": (scope.get("client") or [None])[0],
    }
    # The path stays percent-encoded, so that it cannot forge a log line. The query may hold users' text.
    path = scope["raw_path"].partition(b"?")[0].decode(errors="replace")
    log.info("%s %s %s", scope["method"], path, status, extra={"fields": fields})
