"""Keeps what Edgesmith stores for itself, which holds users' models, from the machine's other users."""

import logging
import stat
from pathlib import Path

log = logging.getLogger(__name__)


def make_private(path: Path) -> None:
    """Takes all rights from the group and from others. The path need not exist."""
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & (stat.S_IRWXG | stat.S_IRWXO):
            path.chmod(mode & ~(stat.S_IRWXG | stat.S_IRWXO))
    except FileNotFoundError:
        pass
    except OSError as error:  # it has another owner, or its file system has no modes
        log.warning("Other users may be able to read %s, whose mode cannot be set: %s.", path, error.strerror)


def private_folder(path: Path) -> Path:
    """For a folder that is wholly ours. One that a user named may hold more, and must keep its mode."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    make_private(path)
    return path
