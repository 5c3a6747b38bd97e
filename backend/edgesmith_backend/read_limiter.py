"""Makes short GET requests cheap: few run at once, and each makes few thread-pool calls.

Threads that read a database contend for the GIL at every row, so many at once use several times the CPU time
that they would use one after another. And each thread-pool call costs about as much as a small query.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from anyio import CancelScope
from fastapi.concurrency import run_in_threadpool
from sqlalchemy.orm import Session

# A read that takes longer keeps running, but frees its slot for the next.
SLOT_SECONDS = 0.05

# The session that the guard has opened for the current GET request.
read_session: ContextVar[Session] = ContextVar("read_session")


def in_one_thread_call(endpoint: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """Runs a read endpoint and closes its session in one thread-pool call.

    FastAPI would make three: for the endpoint, to validate its result, and to close the session.
    """

    def call(arguments: dict[str, Any]) -> Any:
        with read_session.get():
            return endpoint(**arguments)

    @functools.wraps(endpoint)
    async def wrapped(**arguments: Any) -> Any:
        return await run_in_threadpool(call, arguments)

    return wrapped


@asynccontextmanager
async def closing_session(session: Session) -> AsyncIterator[Session]:
    """Closes the session on exit, in a thread, unless it holds no connection."""
    try:
        yield session
    finally:
        if session.in_transaction():
            with CancelScope(shield=True):
                await run_in_threadpool(session.close)


@asynccontextmanager
async def shared_for_read(session: Session) -> AsyncIterator[Session]:
    """Makes this the `read_session` inside the block, and then closes it."""
    token = read_session.set(session)
    try:
        async with closing_session(session):
            yield session
    finally:
        read_session.reset(token)


class ReadLimiter:
    """A semaphore whose slots are released after SLOT_SECONDS at the latest."""

    def __init__(self, slots: int) -> None:
        self._semaphore = asyncio.Semaphore(slots)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self._semaphore.acquire()
        is_held = True

        def release() -> None:
            nonlocal is_held
            if is_held:
                is_held = False
                self._semaphore.release()

        timer = asyncio.get_running_loop().call_later(SLOT_SECONDS, release)
        try:
            yield
        finally:
            timer.cancel()
            release()
