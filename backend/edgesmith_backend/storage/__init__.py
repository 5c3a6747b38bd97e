"""Where the bytes of blobs lie: a folder, or an S3 bucket."""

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
        """The blob appears whole or not at all. The staged file may be taken."""

    def open(self, digest: str) -> BinaryIO:
        """The file can seek."""

    def remove(self, digest: str) -> None:
        """It may be gone already."""

    def local_path(self, digest: str) -> Path | None: ...
