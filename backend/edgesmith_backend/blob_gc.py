"""Garbage collection of the blobs that no row refers to.

A blob is removed once it has been unused for a while and was not stored again recently. `BlobStore.put` writes
the blob's row before its bytes, and a removal holds that row's lock until the bytes are gone. So an upload
of the same content either stops the removal, or waits and then stores the bytes again.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import CompoundSelect, Engine, MetaData, delete, select, union, update

from edgesmith_backend.storage import Storage
from edgesmith_backend.tables import Base, StoredBlob, now

# The longest allowed time between storing a blob and committing the row that refers to it.
UPLOAD_GRACE = timedelta(hours=1)


@dataclass
class Removed:
    blobs: int = 0
    size_bytes: int = 0


def referenced_digests(metadata: MetaData = Base.metadata) -> CompoundSelect[Any]:
    """A query for the digests that any row refers to."""
    columns = (column for table in metadata.tables.values() for column in table.columns)
    naming = [column for column in columns if column.name == "sha256" or column.name.endswith("_blob")]
    return union(*(select(column).where(column.is_not(None)) for column in naming))


def collect_garbage(engine: Engine, storage: Storage, unused_for: timedelta) -> Removed:
    """Safe to run concurrently with itself, with uploads and with jobs."""
    started = now()
    with engine.connect() as connection:
        rows = connection.execute(select(StoredBlob.digest, StoredBlob.unused_since)).all()
        used = set(connection.scalars(referenced_digests()))
    removed = Removed()
    for digest, unused_since in rows:
        # A blob that was stored again since we looked may have gained a reference that we did not see.
        this = (StoredBlob.digest == digest) & (StoredBlob.wanted_at < started - UPLOAD_GRACE)
        if (digest in used) != (unused_since is None):
            unused_since = None if digest in used else started
            with engine.begin() as connection:
                connection.execute(update(StoredBlob).where(this).values(unused_since=unused_since))
        if unused_since is not None and unused_since <= started - unused_for:
            with engine.begin() as connection:
                size = connection.scalar(delete(StoredBlob).where(this).returning(StoredBlob.size_bytes))
                if size is not None:
                    storage.remove(digest)
                    removed.blobs += 1
                    removed.size_bytes += size
    return removed
