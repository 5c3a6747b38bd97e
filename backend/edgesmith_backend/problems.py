"""Exception handlers that give every error response the same body: a `Problem`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import IntegrityError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException

from edgesmith.errors import EdgesmithError
from edgesmith_backend.disk import DISK_FULL, is_disk_full
from edgesmith_backend.schemas.common import FieldFault, Problem
from edgesmith_backend.storage import StorageError

log = logging.getLogger(__name__)


class Code(NamedTuple):
    name: str
    cause: str = ""  # for the manual


CODES = {
    400: Code("bad_request", "A malformed multipart body"),
    401: Code("unauthorized", "A missing or wrong token; the body is not read"),
    403: Code("forbidden", "The role forbids it, or the CSRF token is missing"),
    404: Code("not_found", "No such call, or no such id in your projects"),
    405: Code("method_not_allowed", "The path takes another method"),
    409: Code("conflict", "The job is in the wrong state, or the data set or the name is in use"),
    413: Code("too_large", "An upload over the limit, or JSON over 1 MiB"),
    422: Code("invalid", "An unknown, missing or out-of-range value"),
    429: Code("too_many_requests", "Too many wrong passwords or simultaneous checks; see `Retry-After`"),
    500: Code("internal", "A fault in Edgesmith"),
    503: Code("unavailable", "The database or the storage is down"),
    507: Code("disk_full", "The disk has no space"),
}
MAX_FIELD_FAULTS = 10

# Naming 4XX also keeps FastAPI's own validation schema out of the OpenAPI document.
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request cannot be met."},
    "5XX": {"model": Problem, "description": "The server failed."},
}


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, fields: Sequence[FieldFault] = ()
) -> JSONResponse:
    body = Problem(code=CODES.get(status, Code("error")).name, detail=_printable(detail), fields=list(fields))
    return JSONResponse(body.model_dump(), status, headers)


def field_fault(place: Sequence[object], message: str) -> FieldFault:
    path = ".".join(map(str, place))
    return FieldFault(path=_printable(path), message=_printable(message.removeprefix("Value error, ")))


def _validation_fault(item: dict[str, Any]) -> FieldFault:
    if item["type"] == "json_invalid":
        return field_fault((), f"the body is not JSON ({item['ctx']['error']})")
    if isinstance(item.get("input"), bytes):
        return field_fault((), 'the body must be JSON, sent with the header "Content-Type: application/json"')
    return field_fault(item["loc"][1:] or item["loc"], item["msg"])


def install(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(_request: Request, error: HTTPException) -> JSONResponse:
        # FastAPI reports any failure to store a body as a fault of the request.
        if is_disk_full(error.__cause__):
            return problem(507, DISK_FULL)
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def invalid(_request: Request, error: RequestValidationError) -> JSONResponse:
        fields = [_validation_fault(item) for item in error.errors()[:MAX_FIELD_FAULTS]]
        findings = (f"{field.path}: {field.message}".removeprefix(": ") for field in fields)
        return problem(422, f"Bad request: {'; '.join(findings)}.", fields=fields)

    @app.exception_handler(EdgesmithError)
    def unusable(_request: Request, error: EdgesmithError) -> JSONResponse:
        return problem(422, str(error))

    @app.exception_handler(IntegrityError)
    def raced(_request: Request, _error: IntegrityError) -> JSONResponse:
        return problem(409, "Another request has just changed what this one refers to. Try again.")

    @app.exception_handler(StorageError)
    def unstored(_request: Request, error: StorageError) -> JSONResponse:
        return problem(503, str(error))

    @app.exception_handler(OperationalError)
    def no_database(_request: Request, error: OperationalError) -> JSONResponse:
        log.warning("The database failed: %s", error.orig)
        if is_disk_full(error):
            return problem(507, DISK_FULL)
        return problem(503, "The database does not answer. Try again in a moment.", {"Retry-After": "1"})

    @app.exception_handler(PoolTimeout)
    def no_connection(_request: Request, _error: PoolTimeout) -> JSONResponse:
        return problem(
            503, "The database is too busy to answer. Try again in a moment.", {"Retry-After": "1"}
        )

    @app.exception_handler(OSError)
    def unwritten(_request: Request, error: OSError) -> JSONResponse:
        if not is_disk_full(error):
            raise error
        return problem(507, DISK_FULL)

    @app.exception_handler(Exception)
    def fault(_request: Request, _error: Exception) -> JSONResponse:
        return problem(500, "The server failed. Its log has the details.")
