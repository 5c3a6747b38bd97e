"""A second cache, which is read but never written. The server puts one under each job's own cache."""

import contextlib
import os
import re
import shutil
from pathlib import Path

VARIABLE = "EDGESMITH_BASE_CACHE"

# In a manifest of Zig's, a zero byte ends each path.
_MUSL_SOURCE = re.compile(rb"/musl/src/(?:[\w-]+/)+([\w-]+)\.[cSs]\0")


def find(name: str) -> Path | None:
    """`name` is a path within a cache."""
    base = os.environ.get(VARIABLE)
    return Path(base, name) if base and Path(base, name).exists() else None


def lend_zig_libraries(own: Path) -> None:
    """Zig locks and rewrites its manifests, in h/, so those are copied. The results, in o/, are only linked."""
    base = find("zig/h")
    if base is None or (own / "h").exists():
        return
    for part in ("h", "o"):
        (own / part).mkdir(parents=True, exist_ok=True)
    # Nearly all entries are of one object of musl, which its archive makes needless.
    needless = set()
    for manifest in base.iterdir():
        content = manifest.read_bytes()
        if len(sources := _MUSL_SOURCE.findall(content)) == 1:
            needless.add(f"{sources[0].decode()}.o")
        else:
            (own / "h" / manifest.name).write_bytes(content)
    for result in base.parent.glob("o/*"):
        if not needless.issuperset(os.listdir(result)):  # noqa: PTH208
            with contextlib.suppress(FileExistsError):
                (own / "o" / result.name).symlink_to(result)
    with contextlib.suppress(FileNotFoundError):
        shutil.copytree(base.parent / "b", own / "b", dirs_exist_ok=True)
