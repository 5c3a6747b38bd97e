"""Lists a user's folder, with the folders that are linked into it."""

from collections.abc import Iterator
from pathlib import Path

from edgesmith.errors import DataError


def walk(folder: Path) -> Iterator[Path]:
    """Every file and folder below this one that is not hidden, in order of their paths.

    Path.rglob would silently pass over linked folders, broken links and folders that may not be read.
    """
    pending: list[tuple[Path, tuple[Path, ...]]] = [(folder, ())]  # each with the real folders that hold it
    while pending:
        path, above = pending.pop()
        if path.is_symlink() and not path.exists():
            raise DataError(f"{path} is a link to {path.readlink()}, which is missing. Mend or remove it.")
        if above:
            yield path
        if not path.is_dir():
            continue
        if (real := path.resolve()) in above:
            raise DataError(f"{path} is a link to a folder that holds it. Remove the link.")
        try:
            entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        except OSError as error:
            raise DataError(f"{path} cannot be read: {error.strerror}.") from None
        pending += [(entry, (*above, real)) for entry in reversed(entries)]
