"""The first thing that a job's child does, before it reads its order: it gives up all but its own folder."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from pydantic import BaseModel

from edgesmith.targets.c import base_cache
from edgesmith_workers.orders import JobFolder
from edgesmith_workers.sandbox import Policy
from edgesmith_workers.sandbox.landlock import Access, Rule

TUNING = "opencl/tuning"
# They would name folders that are closed to the child. Without them, drivers keep their caches in its home.
_OTHER_CACHES = ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")


class Confinement(BaseModel):
    policy: Policy
    cache: Path
    # Only for a child that is given nothing of a user's.
    writes_cache: bool


def enter(folder: JobFolder) -> None:
    confinement = Confinement.model_validate_json(folder.confinement.read_bytes())
    # The server's log may be readable through these, and holds its sign-in link.
    with folder.output.open("ab") as output:
        for descriptor in (1, 2):
            os.dup2(output.fileno(), descriptor)
    os.chdir(folder.root)
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder.temporary)
    os.environ["EDGESMITH_CACHE"] = str(confinement.cache)
    rules = [(folder.root, Access.OWN)]
    if confinement.policy.isolation.files:
        os.environ["HOME"] = str(folder.temporary)
        for name in _OTHER_CACHES:
            os.environ.pop(name, None)
        if confinement.writes_cache:
            rules.append((confinement.cache, Access.OWN))
        else:
            rules += _own_cache(confinement.cache, folder.root / "cache")
    confinement.policy.confine(rules)


def _own_cache(shared: Path, own: Path) -> list[Rule]:
    os.environ["EDGESMITH_CACHE"], os.environ[base_cache.VARIABLE] = str(own), str(shared)
    with contextlib.suppress(FileNotFoundError):
        shutil.copytree(shared / TUNING, own / TUNING)
    # The local commands build their user's models there too, but a name is a hash of all the sources.
    return [(shared / "zig", Access.READ), (shared / "built", Access.BY_NAME)]
