"""Storage back ends for blobs: a folder, or an S3 bucket."""

from pathlib import Path
from typing import BinaryIO, Protocol

CHUNK_BYTES = 1 << 20


class StorageError(Exception):
    """The storage does not answer, or lacks a blob. The message is for the user."""


class StorageOutageError(StorageError):
    """The storage failed a request that may succeed later."""


def missing_blob(digest: str) -> StorageError:
    return StorageError(f"The stored file {digest} is missing. Restore it from a backup, or upload it again.")


class Storage(Protocol):
    def check(self) -> None:
        """Raises StorageError if it cannot be used."""

    def place(self, digest: str, staged: Path) -> None:
        """Stores a blob atomically. The staged file may be moved."""

    def open(self, digest: str) -> BinaryIO:
        """Opens a blob as a seekable file."""

    def remove(self, digest: str) -> None:
        """Removes a blob, if it exists."""

    def local_path(self, digest: str) -> Path | None: ...
