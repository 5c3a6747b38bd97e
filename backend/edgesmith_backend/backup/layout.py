"""What writing and reading a backup share."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import JSON, Connection, MetaData, event

MANIFEST = "manifest.json"
BATCH_ROWS = 100
# These tables hold no user data.
LEFT_OUT = ("alembic_version", "workers")


class Manifest(BaseModel):
    format: Literal["edgesmith-backup-1"] = "edgesmith-backup-1"
    created_at: datetime
    revision: str
    rows: dict[str, int]
    blobs: int
    blob_bytes: int

    def describe(self) -> str:
        return f"{self.rows['jobs']:,} jobs and {self.blobs:,} files ({self.blob_bytes:,} bytes)"


def table_member(name: str) -> str:
    return f"tables/{name}.jsonl"


def blob_member(digest: str) -> str:
    return f"blobs/{digest}"


def stored_tables(connection: Connection) -> MetaData:
    """The tables as reflected from the database, which may be at an earlier revision than this program."""
    metadata = MetaData()

    @event.listens_for(metadata, "column_reflect")
    def keep_nulls(_inspector: object, _table: object, column: dict[str, Any]) -> None:
        if isinstance(column["type"], JSON):
            column["type"] = JSON(none_as_null=True)

    metadata.reflect(connection, only=lambda name, _: name not in LEFT_OUT)
    return metadata
