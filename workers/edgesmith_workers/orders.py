"""What a worker and a job's child process tell each other, all through files in the job's folder."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from pydantic import BaseModel, Field, TypeAdapter

MAX_LINE = 500
MAX_LOG_BYTES = 256 * 1024
MAX_OUTPUT_BYTES = 16 * 1024


class ModelOrder(BaseModel):
    kind: Literal["model"] = "model"
    model: Path
    options: dict[str, Any]


class ConversionOrder(BaseModel):
    kind: Literal["conversion"] = "conversion"
    model: Path
    format: str
    options: dict[str, Any]


class DatasetOrder(BaseModel):
    kind: Literal["dataset"] = "dataset"
    dataset: Path
    options: dict[str, Any]


class BuildOrder(BaseModel):
    kind: Literal["build"] = "build"
    model: Path
    target: str
    options: dict[str, Any]
    calibration: Path | None
    validation: Path | None


class RunOrder(BaseModel):
    kind: Literal["run"] = "run"
    bundle: Path
    dataset: Path | None
    data_options: dict[str, Any]
    repeat: int | None


class BoardLogOrder(BaseModel):
    kind: Literal["board_log"] = "board_log"
    bundle: Path
    log: Path


class TrialOrder(BaseModel):
    kind: Literal["trial"] = "trial"
    bundle: Path
    model: Path
    import_options: dict[str, Any]
    sample: Path
    data_options: dict[str, Any]


class SupportOrder(BaseModel):
    kind: Literal["support"] = "support"
    model: Path
    candidates: list[dict[str, Any]]
    options: dict[str, Any]


class SweepOrder(BaseModel):
    kind: Literal["sweep"] = "sweep"
    model: Path
    vary: dict[str, Any]
    options: dict[str, Any]
    calibration: Path | None


class NnlOrder(BaseModel):
    kind: Literal["nnl"] = "nnl"
    source: str
    options: dict[str, Any]


class HardwareOrder(BaseModel):
    kind: Literal["hardware"] = "hardware"
    target: str
    description: dict[str, Any]


class DoctorOrder(BaseModel):
    kind: Literal["doctor"] = "doctor"
    targets: list[str]


class WarmOrder(BaseModel):
    kind: Literal["warm"] = "warm"
    target: str
    preset: str


Order = (
    ModelOrder
    | ConversionOrder
    | DatasetOrder
    | BuildOrder
    | RunOrder
    | BoardLogOrder
    | TrialOrder
    | SupportOrder
    | SweepOrder
    | NnlOrder
    | HardwareOrder
    | DoctorOrder
    | WarmOrder
)
ORDER: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="kind")])


class Result(BaseModel):
    error: str | None = None
    error_details: dict[str, Any] | None = None
    report: dict[str, Any] | None = None
    summary: dict[str, Any] | None = None


def failure(message: str, code: str, **details: object) -> Result:
    return Result(error=message, error_details={"code": code, **details})


def describe_fault(error: Exception) -> Result:
    """What a user is told of an error that is not theirs to mend."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return failure(os.strerror(errno.ENOSPC), "disk_full")
    message = f"Edgesmith had an internal fault ({type(error).__name__}). The server's log has the details."
    return failure(message, "internal")


def open_written(path: Path) -> BinaryIO:
    """Opens what a child wrote. A link is refused: the worker can read much that the child must not have."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


@dataclass(frozen=True)
class JobFolder:
    root: Path

    @property
    def order(self) -> Path:
        return self.root / "order.json"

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
    def graphs(self) -> Path:
        return self.root / "graphs.json"

    @property
    def source_map(self) -> Path:
        return self.root / "source_map.json"

    @property
    def temporary(self) -> Path:
        return self.root / "tmp"

    @property
    def bundle(self) -> Path:
        return self.root / "bundle.zip"

    @property
    def converted(self) -> Path:
        return self.root / "converted"

    @property
    def inputs(self) -> Path:
        return self.root / "inputs.npz"

    @property
    def outputs(self) -> Path:
        return self.root / "outputs.npz"

    @property
    def uploads(self) -> Path:
        """Where the user's files lie under their own names, a folder each, apart from ours."""
        return self.root / "uploads"

    def announce(self, stage: str) -> None:
        """Adds a line to the job's log. The last one is shown as its stage."""
        line = "".join(letter if letter.isprintable() else " " for letter in stage[:MAX_LINE])
        with self.log.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    def log_lines(self) -> list[str]:
        """The whole lines within the log's limit."""
        try:
            with open_written(self.log) as file:
                return file.read(MAX_LOG_BYTES).decode(errors="replace").replace("\0", "").split("\n")[:-1]
        except OSError:
            return []

    def last_output(self) -> str:
        try:
            with open_written(self.output) as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
                return file.read().decode(errors="replace").strip()
        except OSError:
            return ""
