"""Connections to the database."""

from typing import Any

from pydantic_core import from_json
from sqlalchemy import Engine, create_engine, event

SQLITE_BUSY_SECONDS = 30
CONNECT_SECONDS = 10
# How many reads, and how many writes, of one API process may hold a session at once. Others wait their turn.
API_SESSIONS = 8
# Such a request may need a second connection briefly, so a pool with none to spare could deadlock.
API_CONNECTIONS = 2 * API_SESSIONS + 4


def make_engine(url: str, max_connections: int | None = None) -> Engine:
    # Connections are kept open, since PostgreSQL starts a process for each new one, and SQLite an empty cache.
    shared = {
        "pool_size": max_connections or API_CONNECTIONS,
        "max_overflow": 0 if max_connections else -1,
        "pool_use_lifo": True,
        "json_deserializer": from_json,
    }
    if not url.startswith("sqlite"):
        return create_engine(
            url, connect_args={"connect_timeout": CONNECT_SECONDS}, pool_pre_ping=True, **shared
        )
    engine = create_engine(url, connect_args={"timeout": SQLITE_BUSY_SECONDS}, **shared)
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def for_reading(engine: Engine) -> Engine:
    """The same pool, without transactions, which give a reader nothing at the level READ COMMITTED.

    That saves PostgreSQL two round trips, and psycopg the prepared statements that it drops at each rollback.
    SQLite's driver begins no transaction for a read in any case.
    """
    return (
        engine if engine.dialect.name == "sqlite" else engine.execution_options(isolation_level="AUTOCOMMIT")
    )


def describe_database(engine: Engine) -> str:
    """Without the password, which libpq also takes as a parameter."""
    return engine.url.set(query={}).render_as_string(hide_password=True)


def _prepare_sqlite(connection: Any, _record: object) -> None:
    # With a write-ahead log, the API's reads never wait for a worker's writes.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
    # SQLite's built-in `lower` handles only ASCII, and searches need Unicode.
    connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)
