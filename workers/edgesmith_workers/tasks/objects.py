"""A network as the C compiler left it in a job's own cache, carried to a later job so that it starts sooner."""

import re
import zipfile
from pathlib import Path

from edgesmith.bundle.storage import zipped
from edgesmith.runtime import toolchain
from edgesmith_workers.job_folder import JobFolder

_OBJECT_NAME = re.compile(r"[0-9a-f]+\.o")


def save_objects(folder: JobFolder, archive: Path) -> None:
    if built := _own_results(folder):
        archive.write_bytes(zipped({path.name: path.read_bytes() for path in sorted(built.glob("*.o"))}))


def restore_objects(folder: JobFolder, archive: Path) -> None:
    """Their names hash the sources and the compiler, so those that no longer suit are never found."""
    if built := _own_results(folder):
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(built, [name for name in packed.namelist() if _OBJECT_NAME.fullmatch(name)])


def _own_results(folder: JobFolder) -> Path | None:
    """None if jobs share a cache, which keeps the objects itself, and also holds other projects'."""
    return toolchain.cache_part("built") if toolchain.cache_folder().is_relative_to(folder.root) else None
