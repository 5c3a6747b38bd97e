"""What the service knows of itself: its blobs and its workers."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from edgesmith_backend.tables.base import DIGEST, Base, Entity, now


class StoredBlob(Base):
    """Written before the bytes are, so every blob has one. Only a blob that has one is ever removed."""

    __tablename__ = "blobs"

    digest: Mapped[str] = mapped_column(DIGEST, primary_key=True)
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    # When someone last said that they were about to refer to it.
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
