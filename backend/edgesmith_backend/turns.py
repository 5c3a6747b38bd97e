"""Keeps down what short reads spend on threads.

Threads that read a database pass Python's lock back and forth at every row, so many at once take several times the
processor time that they take in turn. And each visit to a thread costs about as much as a small query.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from anyio import CancelScope
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

# A read that takes longer goes on, but no longer holds up the next.
TURN_SECONDS = 0.05


class Reader:
    """A dependency that reads through the request's session."""

    session: Session


def in_one_visit(endpoint: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """FastAPI would go to a thread for the endpoint, again to check its result, and again to close its session."""

    def visit(arguments: dict[str, Any]) -> Any:
        result = endpoint(**arguments)
        for value in arguments.values():
            if isinstance(session := value.session if isinstance(value, Reader) else value, Session):
                session.close()
        return result

    @functools.wraps(endpoint)
    async def wrapped(**arguments: Any) -> Any:
        return await run_in_threadpool(visit, arguments)

    return wrapped


@asynccontextmanager
async def closed(session: Session) -> AsyncIterator[Session]:
    """Only a session that holds a connection needs a thread to close it."""
    try:
        yield session
    finally:
        if session.in_transaction():
            with CancelScope(shield=True):
                await run_in_threadpool(session.close)


class Turns:
    def __init__(self, at_once: int) -> None:
        self._lock = asyncio.Semaphore(at_once)

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        await self._lock.acquire()
        is_held = True

        def release() -> None:
            nonlocal is_held
            if is_held:
                is_held = False
                self._lock.release()

        timer = asyncio.get_running_loop().call_later(TURN_SECONDS, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
