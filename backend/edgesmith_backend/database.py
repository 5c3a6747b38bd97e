"""Connections to the database."""

from typing import Any

from pydantic_core import from_json
from sqlalchemy import Engine, create_engine, event

SQLITE_BUSY_SECONDS = 30
CONNECT_SECONDS = 10
# Kept open, since PostgreSQL starts a process for each new connection, and SQLite an empty cache.
POOLED = 20


def make_engine(url: str) -> Engine:
    # Overflow is unlimited, so a request that holds a thread never waits for a connection, which could deadlock.
    if not url.startswith("sqlite"):
        return create_engine(
            url,
            connect_args={"connect_timeout": CONNECT_SECONDS},
            json_deserializer=from_json,
            pool_pre_ping=True,
            pool_size=POOLED,
            max_overflow=-1,
        )
    waiting = {"timeout": SQLITE_BUSY_SECONDS}
    engine = create_engine(
        url, connect_args=waiting, json_deserializer=from_json, pool_size=POOLED, max_overflow=-1
    )
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def describe_database(engine: Engine) -> str:
    """Without the password, which libpq also takes as a parameter."""
    return engine.url.set(query={}).render_as_string(hide_password=True)


def _prepare_sqlite(connection: Any, _record: object) -> None:
    # With a write-ahead log, the API's reads never wait for a worker's writes.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
    # SQLite's built-in `lower` handles only ASCII, and searches need Unicode.
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)
