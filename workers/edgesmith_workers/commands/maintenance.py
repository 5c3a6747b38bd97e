"""`edgesmith backup`, `restore` and `clean`."""

import zipfile
from datetime import timedelta
from pathlib import Path

from edgesmith.errors import OptionError
from edgesmith_backend.backup.layout import Manifest, table_member
from edgesmith_backend.backup.reading import restore_backup
from edgesmith_backend.backup.writing import write_backup
from edgesmith_backend.blob_gc import Removed, collect_garbage
from edgesmith_backend.settings import Settings
from edgesmith_workers.startup import connected, migrate, read_settings


def _existing(data: Path | None) -> Settings:
    """Refuses a folder without a database, which connecting would otherwise create empty."""
    settings = read_settings(data)
    if settings.database_url is None and not settings.database_file.is_file():
        raise OptionError(f"There is no Edgesmith database in {settings.data}. Check --data.")
    return settings


def _is_backup(path: Path) -> bool:
    """Bundles, data sets and `.npz` files are zips too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return table_member("jobs") in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def back_up(data: Path | None, path: Path) -> Manifest:
    if path.is_dir():
        raise OptionError(f"{path} is a folder. Name a file, such as {path / 'backup.zip'}.")
    if path.exists() and not _is_backup(path):
        raise OptionError(f"{path} exists and is not a backup. Name another file.")
    with connected(_existing(data)) as services:
        try:
            return write_backup(services, path)
        except OSError as error:
            raise OptionError(f"Cannot write {path}: {error.strerror}.") from None


def restore(data: Path | None, path: Path) -> Manifest:
    if not path.is_file():
        raise OptionError(f"There is no file {path}.")
    with connected(read_settings(data)) as services:
        try:
            return restore_backup(services, path)
        except OSError as error:
            raise OptionError(f"Cannot restore {path}: {error.strerror}. Nothing was restored.") from None


def clean(data: Path | None) -> Removed:
    with connected(_existing(data)) as services:
        migrate(services)
        return collect_garbage(services.engine, services.blobs.storage, unused_for=timedelta(0))
