"""Builds C with Zig's clang and lld, and keeps the results in a cache named by content."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import platformdirs
import ziglang

from edgesmith.errors import ToolchainError, UnavailableError
from edgesmith.private import private_folder
from edgesmith.runtime import base_cache

# The least recently used results go when they take more than this.
CACHE_BYTES = 2 * 2**30
# Pruning looks at every result. So a process prunes at its first build, and then after adding this part of the limit.
_PRUNE_SHARE = 1 / 64
_bytes_until_prune: dict[Path, float] = {}

_ZIG = Path(ziglang.__file__).resolve().with_name("zig.exe" if os.name == "nt" else "zig")
# A cache for each installation of Zig, since two would keep rebuilding each other's libraries.
_ZIG_CACHE = f"zig/{hashlib.sha256(os.fsencode(_ZIG)).hexdigest()[:16]}"


def cache_folder() -> Path:
    return Path(os.environ.get("EDGESMITH_CACHE") or platformdirs.user_cache_dir("edgesmith")).absolute()


def cache_part(name: str) -> Path:
    """A folder of the cache, which only this user can open: built programs hold their models' weights."""
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return private_folder(cache_folder() / name)


def zig_cache() -> Path:
    """Where Zig keeps the runtime libraries that it builds."""
    return cache_folder() / _ZIG_CACHE


def libc_headers(name: str) -> Path:
    """A folder of those that Zig ships, such as generic-musl."""
    return _ZIG.parent / "lib" / "libc" / "include" / name


def version() -> str:
    try:
        status = _ZIG.stat()
    except OSError:
        return _version_of(None)
    return _version_of((status.st_ino, status.st_mtime_ns))


@functools.cache
def _version_of(_installation: tuple[int, int] | None) -> str:
    """Each build asks, and reading a package's metadata takes milliseconds."""
    return importlib.metadata.version("ziglang")


def installation() -> str:
    """Changes when Zig is installed again, after which it builds its runtime libraries again."""
    try:
        status = _ZIG.stat()
    except OSError as error:
        raise _cannot_start(error) from None
    return f"{version()} {_ZIG} {status.st_ino} {status.st_mtime_ns}"


def _cannot_start(error: OSError) -> ToolchainError:
    return ToolchainError(f"The C compiler cannot start: {error.strerror}. Reinstall ziglang.")


def _links(arguments: Sequence[str]) -> bool:
    return {"-c", "-E"}.isdisjoint(arguments)


@contextlib.contextmanager
def writing_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolchainError(
            f"Cannot build in {error.filename or cache_folder()}: {error.strerror or error}. "
            "Set EDGESMITH_CACHE to a folder that can be written."
        ) from None


def zig_cc(arguments: Sequence[str], folder: Path) -> str:
    """Run the compiler in a scratch folder, and return what it prints."""
    # Zig's own libraries are built once and shared; its copies of our objects go with the folder.
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(zig_cache()), "ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}
    with writing_cache():
        cache_part("zig")
        if _links(arguments):
            base_cache.copy_zig_libraries(_ZIG_CACHE, zig_cache())
    try:
        done = subprocess.run(
            [_ZIG, "cc", *arguments], cwd=folder, env=os.environ | caches, capture_output=True, text=True,
            stdin=subprocess.DEVNULL, errors="replace", check=False,
        )  # fmt: skip
    except OSError as error:
        raise _cannot_start(error) from None
    if done.returncode:
        raise ToolchainError(f"The C compiler failed:\n{done.stderr[-2000:].strip()}")
    return done.stdout


@functools.cache
def predefined_macros(flags: tuple[str, ...]) -> frozenset[str]:
    """The macros that the compiler defines with these flags, without their outer underscores."""
    with tempfile.TemporaryDirectory(prefix="edgesmith-") as scratch:
        (Path(scratch) / "empty.c").touch()
        defined = zig_cc([*flags, "-dM", "-E", "empty.c"], Path(scratch))
    return frozenset(name.strip("_") for name in re.findall(r"#define (__\w+) ", defined))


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
    # A new installation links anew, so that a worker's warm-up really builds its runtime libraries.
    builder = compiler or (installation() if _links(arguments) else version())
    run = functools.partial(system_cc, compiler) if compiler else zig_cc
    recipe = builder, list(arguments)
    return cached(recipe, files, suffix, lambda folder: run([*arguments, "-o", f"output{suffix}"], folder))


def cached(recipe: object, files: Mapping[str, bytes], suffix: str, make: Callable[[Path], object]) -> Path:
    """The file output<suffix> that `make` writes in a folder with these files. `recipe` is all else that decides it."""
    digest = hashlib.sha256(repr(recipe).encode())
    for name, content in sorted(files.items()):
        digest.update(f"{name}:{len(content)}:".encode())
        digest.update(content)
    with writing_cache():
        results = cache_part("built")
    result = results / f"{digest.hexdigest()[:32]}{suffix}"
    with contextlib.suppress(OSError):
        os.utime(result)
        return result
    if shared := base_cache.find(f"built/{result.name}"):
        return shared
    with writing_cache(), tempfile.TemporaryDirectory(prefix="edgesmith-") as scratch:
        folder = Path(scratch)
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        make(folder)
        _make_room(results, (folder / f"output{suffix}").stat().st_size)
        arriving = results / f"{folder.name}.partial"
        shutil.move(folder / f"output{suffix}", arriving)
        arriving.replace(result)
    return result


def build_program(files: Mapping[str, bytes], arguments: Sequence[str]) -> Path:
    return build(files, arguments, ".exe")


def try_out(triple: str) -> None:
    """Checks the toolchain: links a program afresh, and runs it from the cache folder."""
    with writing_cache(), tempfile.TemporaryDirectory(prefix="trial-", dir=cache_part("built")) as scratch:
        folder = Path(scratch)
        (folder / "main.c").write_text("int main(void) { return 0; }\n", encoding="ascii")
        zig_cc(["-target", triple, "-O2", "-g0", "-s", "main.c", "-o", "main.exe"], folder)
        try:
            subprocess.run([folder / "main.exe"], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise UnavailableError(
                f"A program that was built in {cache_folder()} does not run: {error}. "
                "Set EDGESMITH_CACHE to a folder whose file system allows programs."
            ) from None


def _make_room(results: Path, size: int) -> None:
    left = _bytes_until_prune.get(results, 0) - size
    if left < 0:
        _prune(results)
        left = CACHE_BYTES * _PRUNE_SHARE
    _bytes_until_prune[results] = left


def _prune(results: Path) -> None:
    entries = []
    for entry in os.scandir(results):
        with contextlib.suppress(FileNotFoundError):  # another process may be pruning too
            entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
    kept = 0
    for _, size, name in sorted(entries, reverse=True):
        kept += size
        if kept > CACHE_BYTES:
            with contextlib.suppress(OSError):
                (results / name).unlink()
