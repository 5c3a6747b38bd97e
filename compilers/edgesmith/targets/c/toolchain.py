"""Builds C with Zig's clang and lld, and keeps the results in a cache named by content."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs
import ziglang

from edgesmith.errors import ToolchainError
from edgesmith.targets.c import base_cache

# The least recently used results go when they take more than this.
CACHE_BYTES = 2 * 2**30


def cache_folder() -> Path:
    return Path(os.environ.get("EDGESMITH_CACHE") or platformdirs.user_cache_dir("edgesmith")).absolute()


def version() -> str:
    return importlib.metadata.version("ziglang")


def zig_cc(arguments: Sequence[str], folder: Path) -> str:
    """Run the compiler in a scratch folder, and return what it prints."""
    zig = Path(ziglang.__file__).with_name("zig.exe" if os.name == "nt" else "zig")
    # Zig's own libraries are built once and shared; its copies of our objects go with the folder.
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig"), "ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}
    try:
        if {"-c", "-E"}.isdisjoint(arguments):
            base_cache.lend_zig_libraries(cache_folder() / "zig")
        done = subprocess.run(
            [zig, "cc", *arguments], cwd=folder, env=os.environ | caches, capture_output=True, text=True,
            stdin=subprocess.DEVNULL, errors="replace", check=False,
        )  # fmt: skip
    except OSError as error:
        raise ToolchainError(f"The C compiler cannot start: {error.strerror}. Reinstall ziglang.") from None
    if done.returncode:
        raise ToolchainError(f"The C compiler failed:\n{done.stderr[-2000:].strip()}")
    return done.stdout


def system_cc(compiler: str, arguments: Sequence[str], folder: Path) -> None:
    try:
        done = subprocess.run(
            [compiler, *arguments], cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise ToolchainError(f'The C compiler "{compiler}" cannot start: {error.strerror}.') from None
    if done.returncode:
        raise ToolchainError(f"The C compiler failed:\n{done.stderr[-2000:].strip()}")


def build(files: Mapping[str, bytes], arguments: Sequence[str], suffix: str, compiler: str = "") -> Path:
    """The output of `cc ARGUMENTS -o OUT<suffix>` in a folder that holds these files; by Zig, or `compiler`."""
    digest = hashlib.sha256(repr((compiler or version(), list(arguments))).encode())
    for name, content in sorted(files.items()):
        digest.update(f"{name}:{len(content)}:".encode())
        digest.update(content)
    results = cache_folder() / "built"
    result = results / f"{digest.hexdigest()[:32]}{suffix}"
    with contextlib.suppress(OSError):
        os.utime(result)
        return result
    if shared := base_cache.find(f"built/{result.name}"):
        return shared
    try:
        results.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="edgesmith-") as scratch:
            folder = Path(scratch)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            run = functools.partial(system_cc, compiler) if compiler else zig_cc
            run([*arguments, "-o", f"output{suffix}"], folder)
            _prune(results)
            arriving = results / f"{folder.name}.partial"
            shutil.move(folder / f"output{suffix}", arriving)
            arriving.replace(result)
    except OSError as error:
        raise ToolchainError(
            f"Cannot build in {error.filename or results}: {error.strerror}. "
            "Set EDGESMITH_CACHE to a folder that can be written."
        ) from None
    return result


def _prune(results: Path) -> None:
    entries = []
    for entry in os.scandir(results):
        with contextlib.suppress(FileNotFoundError):  # another process may be pruning too
            entries.append((entry.stat().st_mtime, entry.stat().st_size, Path(entry)))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > CACHE_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
