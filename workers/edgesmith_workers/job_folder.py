"""The scratch folder of one task, which is the only place where its child process can write."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

MAX_LINE = 500
MAX_LOG_BYTES = 256 * 1024
MAX_OUTPUT_BYTES = 16 * 1024
MAX_SUMMARY_BYTES = 4 * 2**20
# Of a socket between two children, if the task has one. In the fork server it is that of the requests.
CHANNEL_DESCRIPTOR = 3


def open_written(path: Path) -> BinaryIO:
    """Opens a file that a child wrote. Refuses a symbolic link, which could point outside the sandbox."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


@dataclass(frozen=True)
class JobFolder:
    root: Path

    @property
    def message(self) -> Path:
        return self.root / "message.json"

    @property
    def confinement(self) -> Path:
        return self.root / "confinement.json"

    @property
    def output(self) -> Path:
        """What the child and its programs print."""
        return self.root / "output.txt"

    @property
    def result(self) -> Path:
        return self.root / "result.json"

    @property
    def log(self) -> Path:
        return self.root / "log.txt"

    @property
    def temporary(self) -> Path:
        return self.root / "tmp"

    @property
    def uploads(self) -> Path:
        """The user's files under their own names, each in its own subfolder so that names cannot clash."""
        return self.root / "uploads"

    def log_stage(self, stage: str) -> None:
        """Adds a line to the job's log. The last one is shown as its stage."""
        line = "".join(letter if letter.isprintable() else " " for letter in stage[:MAX_LINE])
        with self.log.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    def log_lines(self) -> list[str]:
        """The complete lines among the log's first MAX_LOG_BYTES."""
        try:
            with open_written(self.log) as file:
                return file.read(MAX_LOG_BYTES).decode(errors="replace").replace("\0", "").split("\n")[:-1]
        except OSError:
            return []

    def show_summary(self, summary: dict[str, Any]) -> None:
        """The job's summary so far, which is stored with the next heartbeat."""
        arriving = self.root / "summary.partial"
        arriving.write_text(json.dumps(summary), encoding="ascii")
        arriving.replace(self.root / "summary.json")

    def shown_summary(self) -> dict[str, Any] | None:
        try:
            with open_written(self.root / "summary.json") as file:
                summary = json.loads(file.read(MAX_SUMMARY_BYTES))
        except (OSError, ValueError, RecursionError):
            return None
        return summary if isinstance(summary, dict) else None

    def last_output(self) -> str:
        try:
            with open_written(self.output) as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
                return file.read().decode(errors="replace").strip()
        except OSError:
            return ""
