"""A generation: a decoder's answer to a prompt or a recording, which the job shows as it grows."""

import re
import time
import zipfile
from pathlib import Path
from typing import Any

import edgesmith
from edgesmith.bundle.storage import zipped
from edgesmith.runtime import toolchain
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result

# Between two writes of the output so far.
_PAUSE_SECONDS = 0.1
_OBJECT_NAME = re.compile(r"[0-9a-f]+\.o")


def generate_text(
    folder: JobFolder,
    bundle_file: Path,
    request: dict[str, Any],
    audio: Path | None,
    earlier_objects: Path | None,
    objects_file: Path,
) -> Result:
    """The objects are a zip of the compiled network, by which a build's later generations start sooner."""
    folder.log_stage("Building the program")
    # A cache that jobs share keeps the objects itself, and also holds other projects'.
    built = toolchain.cache_part("built") if toolchain.cache_folder().is_relative_to(folder.root) else None
    if built and earlier_objects:
        with zipfile.ZipFile(earlier_objects) as archive:
            archive.extractall(built, filter(_OBJECT_NAME.fullmatch, archive.namelist()))
    try:
        bundle = edgesmith.Bundle.from_zip(bundle_file)
        report = bundle.generate(audio=audio, on_token=_Output(folder).add, **request)
    finally:
        if built and (objects := sorted(built.glob("*.o"))):
            objects_file.write_bytes(zipped({path.name: path.read_bytes() for path in objects}))
    values = report.model_dump(mode="json") | {"text": _storable(report.text)}
    return Result(report=values, summary={name: values[name] for name in ("tokens", "text")})


class _Output:
    def __init__(self, folder: JobFolder) -> None:
        self._folder = folder
        self._tokens: list[int] = []
        self._text: str | None = None
        self._due = 0.0

    def add(self, token: int, text: str | None) -> None:
        if not self._tokens:
            self._folder.log_stage("Generating")
        self._tokens.append(token)
        if text is not None:
            self._text = (self._text or "") + text
        if (now := time.monotonic()) >= self._due:
            self._due = now + _PAUSE_SECONDS
            self._folder.show_summary({"tokens": self._tokens, "text": _storable(self._text)})


def _storable(text: str | None) -> str | None:
    """PostgreSQL takes no NUL."""
    return text and text.replace("\0", "\ufffd")
