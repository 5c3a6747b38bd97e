"""A read-only build cache behind the writable one. The server shares one between its sandboxed jobs."""

import os
import re
import shutil
import threading
from pathlib import Path

VARIABLE = "EDGESMITH_BASE_CACHE"

# In a manifest of Zig's, a zero byte ends each path.
_MUSL_SOURCE = re.compile(rb"/musl/src/(?:[\w-]+/)+([\w-]+)\.[cSs]\0")
_COPYING = threading.Lock()


def find(name: str) -> Path | None:
    """`name` is a path within a cache."""
    base = os.environ.get(VARIABLE)
    return Path(base, name) if base and Path(base, name).exists() else None


def copy_zig_libraries(name: str, own: Path) -> None:
    """Fills a new Zig cache from the base's cache `name`: manifests in h/, and their results in o/.

    They are copied and not linked, since Zig rewrites a result in place whenever a source file has a new inode or time.
    """
    with _COPYING:
        base = find(f"{name}/h")
        if base is None or (own / "h").exists():
            return
        (own / "h").mkdir(parents=True)
        # Nearly all entries are single objects of musl. They are skipped, since its archive already has them.
        needless = set()
        for manifest in base.iterdir():
            content = manifest.read_bytes()
            if len(sources := _MUSL_SOURCE.findall(content)) == 1:
                needless.add(f"{sources[0].decode()}.o")
            else:
                (own / "h" / manifest.name).write_bytes(content)
        for result in (*base.parent.glob("o/*"), *base.parent.glob("b/*")):
            if not needless.issuperset(os.listdir(result)):  # noqa: PTH208
                shutil.copytree(result, own / result.relative_to(base.parent), dirs_exist_ok=True)
