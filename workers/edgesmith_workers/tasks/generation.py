"""A generation: a decoder's answer to a prompt or a recording, which the job shows as it grows."""

import time
from pathlib import Path
from typing import Any

import edgesmith
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result
from edgesmith_workers.tasks.objects import restore_objects

# Between two writes of the output so far.
_PAUSE_SECONDS = 0.1


def generate_text(
    folder: JobFolder, bundle_file: Path, objects: Path | None, request: dict[str, Any], audio: Path | None
) -> Result:
    folder.log_stage("Starting the bundle's program")
    if objects:
        restore_objects(folder, objects)
    bundle = edgesmith.Bundle.from_zip(bundle_file)
    report = bundle.generate(audio=audio, on_token=_Output(folder).add, **request)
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
