"""Calls an Edgesmith server."""

import itertools
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from pydantic import ValidationError

from edgesmith.errors import EdgesmithError, OptionError

ATTEMPTS = 4
POLL_SECONDS = 0.25
_PAGE = 200
_TRY_LATER = (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
_WANTS_SIGN_IN = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN, httpx.codes.PROXY_AUTHENTICATION_REQUIRED)
_ENDED = ("succeeded", "failed", "cancelled")


class UnreachableError(EdgesmithError):
    """The server does not answer, or not in time. That says nothing about the model."""

    exit_status = 3


class Client:
    def __init__(self, url: str, token: str, seconds: float) -> None:
        """`seconds` is one deadline for all calls and jobs together."""
        if not token.isascii() or not token.isprintable():
            raise OptionError("EDGESMITH_TOKEN holds characters that no token has.")
        try:
            base = httpx.URL(f"{url.rstrip('/').removesuffix('/api/v1')}/api/v1")
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise OptionError(f'--server cannot take "{url}". Write it like https://edgesmith.example.com.')
        self.url, self._seconds, self._deadline = url, seconds, time.monotonic() + seconds
        timeout = httpx.Timeout(min(seconds, 300), connect=min(seconds, 10))
        self._http = httpx.Client(
            base_url=base, headers={"Authorization": f"Bearer {token}"}, timeout=timeout
        )

    def get(self, path: str, **query: object) -> Any:
        return self._call(
            "GET", path, params={key: value for key, value in query.items() if value is not None}
        )

    def items(self, path: str, **query: object) -> Iterator[Any]:
        """Those of every page of a list."""
        for offset in itertools.count(0, _PAGE):
            page = self.get(path, limit=_PAGE, offset=offset, **query)["items"]
            yield from page
            if len(page) < _PAGE:
                return

    def post(self, path: str, **arguments: Any) -> Any:
        """Sends an idempotency key, so that a call whose answer was lost can be retried."""
        return self._call("POST", path, headers={"Idempotency-Key": uuid.uuid4().hex}, **arguments)

    def patch(self, path: str, **body: object) -> Any:
        return self._call("PATCH", path, json=body)

    def delete(self, path: str, **query: object) -> None:
        self._call("DELETE", path, params=query)

    def upload(self, path: str, file: Path, name: str | None = None, **fields: str | None) -> Any:
        try:
            with file.open("rb") as stream:
                data = {key: value for key, value in fields.items() if value is not None}
                return self.post(path, files={"file": (name or file.name, stream)}, data=data)
        except OSError as error:
            raise OptionError(f"{file} cannot be read: {error.strerror}.") from None

    def ended(self, path: str) -> Any:
        """Polls the job at this path until it has ended, and returns it."""
        while (job := self.get(path))["status"] not in _ENDED:
            if time.monotonic() > self._deadline:
                raise UnreachableError(
                    f"{self.url} did not finish within {self._seconds:g} s: {job['stage'] or job['status']}"
                )
            time.sleep(POLL_SECONDS)
        return job

    def _call(self, method: str, path: str, **arguments: Any) -> Any:
        for attempt in range(ATTEMPTS):
            time.sleep(0.25 * (2**attempt - 1))
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.RequestError as error:
                cause = str(error) or type(error).__name__
                continue
            if response.is_server_error or response.status_code in _TRY_LATER:
                cause = f"it answers {response.status_code} {response.reason_phrase}"
                with suppress(ValueError, LookupError, TypeError):
                    cause += f" ({response.json()['detail']})"
                continue
            return self._body(response)
        raise UnreachableError(f"{self.url} cannot be reached: {cause}.")

    def _body(self, response: httpx.Response) -> Any:
        if response.status_code == httpx.codes.NO_CONTENT and response.request.method == "DELETE":
            return None
        try:
            body = response.json()
            if response.is_success:
                return body
            cause = f"{response.status_code} {body['code']}"
            raise OptionError(f"{self.url} refuses ({cause}): {body['detail']}")
        except (ValueError, LookupError, TypeError):
            raise self._foreign(response) from None

    def _foreign(self, response: httpx.Response) -> EdgesmithError:
        """The error for an answer that did not come from Edgesmith, such as a proxy's."""
        answers = f"{self.url} answers {response.status_code} {response.reason_phrase}".rstrip()
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            return OptionError(
                f"{answers}: the upload is too large for a proxy in front of the server. "
                "Raise the proxy's limit, such as nginx's client_max_body_size."
            )
        if response.status_code in _WANTS_SIGN_IN:
            return UnreachableError(
                f"{answers}: a proxy in front of the server does not let this request through."
            )
        if response.has_redirect_location:
            return UnreachableError(
                f"{answers}, to {response.headers['Location']}. Give --server that address."
            )
        return UnreachableError(f"{answers}, but not as an Edgesmith server does. Check the address.")


@contextmanager
def connected(url: str, seconds: float) -> Iterator[Client]:
    """A client with the token in EDGESMITH_TOKEN. An answer of an unknown shape becomes an `UnreachableError`."""
    if not (token := os.environ.get("EDGESMITH_TOKEN", "").strip()):
        raise OptionError("--server needs an API token in the variable EDGESMITH_TOKEN.")
    try:
        yield Client(url, token, seconds)
    except (LookupError, TypeError, ValidationError):
        raise UnreachableError(
            f"{url} does not answer as this version of Edgesmith does. Check the address and the versions."
        ) from None
