"""The service's own bookkeeping: stored blobs, live workers and recent changes."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, Index
from sqlalchemy.orm import Mapped, mapped_column

from edgesmith_backend.tables.base import DIGEST, ID, Base, Entity, now


class StoredBlob(Base):
    """A blob's row, written before its bytes. Garbage collection removes only files that have such a row."""

    __tablename__ = "blobs"

    digest: Mapped[str] = mapped_column(DIGEST, primary_key=True)
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    # When it was last stored or touched. Garbage collection spares it for a while after that.
    wanted_at: Mapped[datetime]
    unused_since: Mapped[datetime | None]


class Worker(Entity):
    __tablename__ = "workers"
    noun = "worker"

    name: Mapped[str]
    version: Mapped[str]
    concurrency: Mapped[int]
    queues: Mapped[list[str]] = mapped_column(JSON)
    targets: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    isolation: Mapped[str]
    seen_at: Mapped[datetime] = mapped_column(default=now)


class Change(Entity):
    """An edit or a deletion, for the event streams of every API process. Its ids may name deleted rows."""

    __tablename__ = "changes"
    __table_args__ = (Index(None, "created_at"),)

    kind: Mapped[str]
    subject_id: Mapped[str] = mapped_column(ID)
    deleted: Mapped[bool]
    # Who hears of it, besides administrators: this project's members, or else this user.
    project_id: Mapped[str | None] = mapped_column(ID)
    user_id: Mapped[str | None] = mapped_column(ID)
