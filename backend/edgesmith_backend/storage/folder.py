"""Blobs in a folder, put in place by an atomic rename from the same file system."""

import os
from pathlib import Path
from typing import BinaryIO

from edgesmith_backend.storage import missing_blob


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def check(self) -> None:
        self._root.mkdir(exist_ok=True)

    def local_path(self, digest: str) -> Path:
        return self._root / digest[:2] / digest

    def place(self, digest: str, staged: Path) -> None:
        final = self.local_path(digest)
        final.parent.mkdir(parents=True, exist_ok=True)
        # A row is about to name this blob, so its bytes and its name must survive a power cut.
        sync(staged)
        staged.replace(final)
        sync(final.parent)
        sync(self._root)

    def open(self, digest: str) -> BinaryIO:
        try:
            return self.local_path(digest).open("rb")
        except FileNotFoundError:
            raise missing_blob(digest) from None

    def remove(self, digest: str) -> None:
        self.local_path(digest).unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
