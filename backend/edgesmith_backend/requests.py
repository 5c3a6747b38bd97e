"""Gives each request an id, counts it, and logs it."""

import logging
import time

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from edgesmith_backend.tables import new_id

log = logging.getLogger(__name__)


class Observed:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id, started, answered = new_id(), time.perf_counter(), False

        async def send_observed(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                MutableHeaders(scope=message)["X-Request-Id"] = request_id
                _record(scope, request_id, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            await self._app(scope, receive, send_observed)
        except Exception:
            if scope["type"] == "http" and not answered:
                _record(scope, request_id, 500, time.perf_counter() - started)
            raise


def _record(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    # The route's name and not the path, of which there is no end.
    operation = getattr(scope.get("route"), "name", "other")
    scope["app"].state.metrics.count_request(operation, status, seconds)
    if not scope["app"].state.services.settings.log_requests:
        return
    caller = scope.get("state", {}).get("caller")
    facts = {
        "request_id": request_id,
        "operation": operation,
        "status": status,
        "seconds": round(seconds, 4),
        "user": caller and caller.name,
        "client": (scope.get("client") or [None])[0],
    }
    # Still escaped, so that it cannot forge a line, and without the query, which holds what users typed.
    path = scope["raw_path"].partition(b"?")[0].decode(errors="replace")
    log.info("%s %s %s", scope["method"], path, status, extra={"facts": facts})
