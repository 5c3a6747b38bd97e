"""The content-addressed store: files named by their SHA-256, and written atomically."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sqlalchemy import Engine, update
from sqlalchemy.dialects import postgresql, sqlite

from edgesmith_backend.disk import require_room
from edgesmith_backend.storage import CHUNK_BYTES, Storage, StorageError
from edgesmith_backend.tables import StoredBlob, now


@dataclass(frozen=True)
class Blob:
    digest: str
    size: int


class BlobStore:
    def __init__(self, storage: Storage, engine: Engine, scratch: Path) -> None:
        self.storage = storage
        self._engine = engine
        self._scratch = scratch

    def put(self, source: IO[bytes]) -> Blob:
        """Stores a blob. Garbage collection spares it for long enough to commit a row that refers to it."""
        with self._staged(source) as (blob, path):
            insert = sqlite.insert if self._engine.dialect.name == "sqlite" else postgresql.insert
            wanted = {"wanted_at": now(), "unused_since": None}
            row = insert(StoredBlob).values(digest=blob.digest, size_bytes=blob.size, **wanted)
            with self._engine.begin() as connection:
                connection.execute(row.on_conflict_do_update(index_elements=["digest"], set_=wanted))
            self.storage.place(blob.digest, path)
        return blob

    def touch(self, digest: str) -> bool:
        """Protects a stored blob from garbage collection, as `put` does. False if it has just been removed."""
        wanted = (
            update(StoredBlob).where(StoredBlob.digest == digest).values(wanted_at=now(), unused_since=None)
        )
        with self._engine.begin() as connection:
            return connection.execute(wanted).rowcount > 0

    def restore(self, digest: str, source: IO[bytes]) -> None:
        """Stores the bytes of a blob whose row comes from a backup."""
        with self._staged(source) as (blob, path):
            if blob.digest != digest:
                raise ValueError(f"the file {digest} has changed")
            self.storage.place(digest, path)

    def copy(self, digest: str, destination: IO[bytes]) -> int:
        """Copies a blob out, verifies its digest, and returns its size."""
        with self.storage.open(digest) as source:
            blob = _copy(source, destination)
        if blob.digest != digest:
            raise StorageError(f"The stored file {digest} is damaged. Restore it, or upload it again.")
        return blob.size

    def fetch(self, digest: str, path: Path) -> Path:
        with path.open("wb") as file:
            self.copy(digest, file)
        return path

    @contextmanager
    def _staged(self, source: IO[bytes]) -> Iterator[tuple[Blob, Path]]:
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="blob-") as folder:
            path = Path(folder) / "blob"
            path.touch(0o600)
            with path.open("wb") as file:
                blob = _copy(source, file)
            require_room(self._scratch)
            yield blob, path


def _copy(source: IO[bytes], destination: IO[bytes]) -> Blob:
    digest, size = hashlib.sha256(), 0
    while chunk := source.read(CHUNK_BYTES):
        digest.update(chunk)
        size += destination.write(chunk)
    return Blob(digest.hexdigest(), size)
