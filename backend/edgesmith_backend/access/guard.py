"""Authenticates a request, checks the caller's role for each id in its path, and limits the size of its body.

FastAPI reads a body before it runs any dependency, so the checks live in a route class. Reading takes the
role of viewer, and any other method that of editor.
"""

import hmac
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response, Security, params
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import APIKeyCookie, HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import ByteSize
from sqlalchemy.orm import Session
from starlette.types import Message

from edgesmith_backend import tables
from edgesmith_backend.access import tokens
from edgesmith_backend.access.caller import Caller
from edgesmith_backend.services import Services
from edgesmith_backend.tables import Role, TokenKind

JSON_LIMIT = ByteSize(1 << 20)
COOKIE = "edgesmith_session"
CSRF_HEADER = "X-CSRF-Token"
ENDED_SESSION = "Your session has ended. Sign in again."
BAD_TOKEN = (
    "The token is not valid: it may have expired or been revoked. "
    'Use one of your own, the one that "edgesmith serve" printed, or EDGESMITH_TOKEN.'
)

# The table that each path parameter refers to. A route with an unlisted parameter stops the server from starting.
PATH_PARAMETERS: dict[str, type[tables.Entity] | None] = {
    "project_id": tables.Project,
    "job_id": tables.Job,
    "model_id": tables.Model,
    "conversion_id": tables.Conversion,
    "dataset_id": tables.Dataset,
    "build_id": tables.Build,
    "other_build_id": tables.Build,
    "run_id": tables.Run,
    "trial_id": tables.Trial,
    "package_id": tables.Package,
    "synthesis_id": tables.Synthesis,
    "generation_id": tables.Generation,
    "support_id": tables.Support,
    "sweep_id": tables.Sweep,
    "fit_id": tables.Fit,
    "budget_id": tables.Budget,
    "comparison_id": tables.Comparison,
    "machine_id": tables.Machine,
    # These belong to no project.
    "name": None,
    "user_id": None,
    "token_id": None,
}

_SCHEMES = [
    Security(HTTPBearer(auto_error=False, scheme_name="token")),
    Security(APIKeyCookie(name=COOKIE, auto_error=False, scheme_name="session")),
]

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def guarded_router(tag: str) -> APIRouter:
    # The dependencies only put the schemes in the OpenAPI document.
    return APIRouter(route_class=GuardedRoute, dependencies=_SCHEMES, tags=[tag])


class OpenRoute(APIRoute):
    """A route that needs no authentication. Its body is still limited in size."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def limit(request: Request) -> Response:
            return await handle(_limited(request, JSON_LIMIT))

        return limit


class GuardedRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **named: Any) -> None:
        super().__init__(path, endpoint, **named)
        unknown = self.param_convertors.keys() - PATH_PARAMETERS.keys()
        assert not unknown, f"{self.path}: nothing checks the rights to {unknown}"

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        takes_upload = self.body_field is not None and isinstance(self.body_field.field_info, params.Form)

        async def guard(request: Request) -> Response:
            services: Services = request.app.state.services

            def authorized() -> Caller:
                with services.read_sessions() as session:
                    return authorize(request, session)

            request.state.caller = await run_in_threadpool(authorized)
            if takes_upload:
                limit = services.settings.upload_limit
                return await handle(_limited(request, limit, " EDGESMITH_UPLOAD_LIMIT sets it."))
            return await handle(_limited(request, JSON_LIMIT))

        return guard


def authorize(request: Request, session: Session) -> Caller:
    reads = request.method in ("GET", "HEAD")
    caller = _authenticate(request, session, reads)
    for parameter, value in request.path_params.items():
        if table := PATH_PARAMETERS[parameter]:
            needed = Role.viewer if reads else Role.editor
            request.state.project_id = caller.require(session, table, value, needed)
    return caller


def _authenticate(request: Request, session: Session, reads: bool) -> Caller:
    scheme, secret = get_authorization_scheme_param(request.headers.get("Authorization"))
    by_cookie = scheme.lower() != "bearer"
    if by_cookie:
        secret = request.cookies.get(COOKIE, "")
    if not secret:
        raise unauthorized('Sign in, or send the header "Authorization: Bearer TOKEN".')
    found = tokens.lookup(session, secret)
    if found is None or by_cookie != (found[0].kind == TokenKind.session):
        raise unauthorized(ENDED_SESSION if by_cookie else BAD_TOKEN)
    if by_cookie and not reads:
        stated = request.headers.get(CSRF_HEADER, "")
        if not hmac.compare_digest(stated.encode(), tokens.csrf_token(secret).encode()):
            raise HTTPException(
                403, f"With a cookie, this call needs the header {CSRF_HEADER}. Reload the page."
            )
    token, user = found
    return Caller(user.id, user.name, user.admin, token.id)


def unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _limited(request: Request, limit: ByteSize, advice: str = "") -> Request:
    refusal = f"The request is over the limit of {limit.human_readable(separator=' ')}.{advice}"
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, refusal)
    received = 0

    # A chunked body states no length.
    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, refusal)
        return message

    return Request(request.scope, receive)
