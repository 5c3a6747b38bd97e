"""Keeps a full disk from silencing the database, which must still record that jobs have failed."""

import errno
import os
import shutil
from pathlib import Path

from sqlalchemy.exc import DBAPIError

DISK_FULL = "The server's disk is full. Free some space in its data folder, then try again."

# With less than this free, no job starts and no file is stored.
MARGIN_BYTES = 16 << 20
# Held in a file, and given up when the disk is full. It is below the margin, so only the database gets it.
RESERVE_BYTES = 8 << 20

_POSTGRESQL_DISK_FULL = "53100"


def is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, DBAPIError):
        return (
            getattr(error.orig, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
            or getattr(error.orig, "sqlstate", None) == _POSTGRESQL_DISK_FULL
        )
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def require_room(folder: Path) -> None:
    if shutil.disk_usage(folder).free < MARGIN_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def tend_reserve(data: Path) -> None:
    reserve, free = data / "reserve", shutil.disk_usage(data).free
    if free < RESERVE_BYTES:
        reserve.unlink(missing_ok=True)
    elif free > MARGIN_BYTES + RESERVE_BYTES and not reserve.exists():
        reserve.touch(0o600)
        reserve.write_bytes(os.urandom(RESERVE_BYTES))  # some file systems keep zeros in no space
