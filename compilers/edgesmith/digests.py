"""Names a user's file or folder by its content."""

import hashlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from edgesmith.folders import walk


def digest_of(path: Path) -> str:
    """SHA-256; for a folder, of the names and digests of its files that are not hidden."""
    if not path.is_dir():
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    names = (file.relative_to(path).as_posix() for file in walk(path) if file.is_file())
    return digest_of_files({name: path / name for name in names})


def digest_of_data(data: object) -> str | None:
    """None for data that is in memory, or missing."""
    return digest_of(Path(data)) if isinstance(data, str | PathLike) and Path(data).exists() else None


def digest_of_files(files: Mapping[str, Path]) -> str:
    listing = [(name, digest_of(files[name])) for name in sorted(files)]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()
