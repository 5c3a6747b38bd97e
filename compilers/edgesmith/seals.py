"""A seal is a checksum inside a file that we write. It later shows that the file is ours, and unchanged.

It reads `edgesmith-sha256 DIGEST {"NAME": "DIGEST", ...}`, and lies where the file's format has room for a
comment. The first digest is the file's own, taken with zeros in its place. The rest are of the files beside it
that were written with it.
"""

import hashlib
import json
import mmap
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from edgesmith.digests import digest_of

# Adds a seal's text to the end of a file, in a way that the format's readers ignore.
Embed = Callable[[Path, str], None]

_MARK = "edgesmith-sha256 "
_ZEROS = "0" * 64
_SEAL = re.compile(_MARK.encode() + rb'([0-9a-f]{64}) (\{(?:"(?:[^"\\]|\\.)*+": "[0-9a-f]{64}"(?:, )?)*+\})')


def as_comment(file: Path, text: str) -> None:
    with file.open("ab") as stream:
        stream.write(f"# {text}\n".encode())


def as_zip_comment(file: Path, text: str) -> None:
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = text.encode()


def seal(file: Path, companions: Mapping[str, str], embed: Embed) -> None:
    embed(file, f"{_MARK}{_ZEROS} {json.dumps(companions, sort_keys=True)}")
    digest = digest_of(file)
    with file.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as content:
        start = content.rfind(f"{_MARK}{_ZEROS}".encode()) + len(_MARK)
        content[start : start + len(digest)] = digest.encode()


def sealed_digests(file: Path) -> dict[str, str]:
    """By name, what the file and its companions held when they were written. Empty if it has no seal."""
    if not file.is_file() or not file.stat().st_size:
        return {}
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY) as content:
        start = content.rfind(_MARK.encode())
        found = _SEAL.match(content[start:]) if start >= 0 else None
        if not found:
            return {}
        content[start + found.start(1) : start + found.end(1)] = _ZEROS.encode()
        is_intact = hashlib.sha256(content).hexdigest() == found[1].decode()
    try:
        companions = json.loads(found[2])
    except ValueError:
        return {}
    return {**companions, file.name: digest_of(file) if is_intact else found[1].decode()}
