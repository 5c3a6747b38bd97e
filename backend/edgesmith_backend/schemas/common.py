"""Errors, pages and jobs."""

import json
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from edgesmith.report.device import OutputCheck
from edgesmith_backend.tables import Status

Item = TypeVar("Item")

ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
Title = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=ONE_LINE)
]
Note = Annotated[str, StringConstraints(max_length=2000, pattern=r"^[^\x00]*$")]
JobKind = Literal[
    "model",
    "conversion",
    "dataset",
    "build",
    "run",
    "trial",
    "package",
    "synthesis",
    "generation",
    "support",
    "sweep",
    "fit",
]


def require_storable(value: Any) -> None:
    """Refuses what Python's JSON parser accepts but a database or a response cannot hold."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=str).encode()
    except (ValueError, RecursionError):
        raise ValueError("it holds a number that is not finite, broken Unicode or too deep a nest") from None
    if rb"\u0000" in text.replace(rb"\\", b""):
        raise ValueError("it holds a NUL character")


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _storable(cls, value: Any) -> Any:
        if isinstance(value, dict):
            require_storable(value)
        return value


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class FieldFault(Reply):
    path: str = Field(description="With dots, such as `options.ram`. Empty for the whole.")
    message: str


class Problem(Reply):
    """The body of every 4xx and 5xx answer."""

    code: str = Field(description="A stable name for the kind of error, such as `not_found`.")
    detail: str = Field(description="The cause and what to do next, fit to show to a person.")
    fields: list[FieldFault] = Field(description="The request's bad fields, where that is the cause.")


class Page(Reply, Generic[Item]):
    items: list[Item] = Field(description="Newest first.")
    total: int
    limit: int
    offset: int


class Health(Reply):
    status: str = "ok"
    version: str


class Suggestion(Reply):
    """Import options to start from."""

    dims: dict[str, str] = Field(description="A range, or SIZE where only the user knows it.")
    state: dict[str, str]


class ErrorDetails(Reply):
    """The facts in a failed job's message."""

    code: str = Field(
        description="model, unsupported, option, data, bundle, unavailable, device, toolchain or budget, as the "
        "compiler says; or output, needs, limit, crash, lost, disk_full, storage or internal."
    )
    line: int | None = Field(default=None, description="In NNL source, from 1.")
    column: int | None = None
    smallest_ram_bytes: int | None = None
    smallest_tuned_ram_bytes: int | None = Field(default=None, description="That keeps the tuned kernels.")
    smallest_flash_bytes: int | None = None
    dims: list[str] = Field(default=[], description="Free dimensions to pin.")
    shapes: dict[str, list[int | None]] = Field(
        default={}, description="Inputs that need a whole shape, with the sizes that are known."
    )
    suggested: Suggestion | None = Field(default=None, description="For a decoder: ranges and its state.")
    bounds: list[str] = Field(default=[], description="Nodes that need a bound.")
    signatures: list[str] = Field(default=[], description="The signatures to choose from.")
    outputs: list[str] | None = Field(
        default=None, description="Where to cut the model. Empty if a cut may help but none is suggested."
    )
    check: OutputCheck | None = Field(default=None, description="Of a device whose outputs are wrong.")


class JobItem(Reply):
    id: str
    kind: JobKind
    project_id: str
    status: Status = Field(description="`queued`, `running`, `succeeded`, `failed` or `cancelled`.")
    queue: str = Field(description="A target's name, `general` or `device:NAME`. A worker must take it.")
    stage: str = Field(description="What the job is doing or waiting for. Empty once it has ended.")
    error: str | None = Field(description="Why the job failed.")
    error_details: ErrorDetails | None = Field(
        description="A `code`, with facts such as `line`, `smallest_ram_bytes`, `dims`, `signatures` or "
        "`outputs`."
    )
    cancel_requested: bool
    created_at: datetime = Field(description="In UTC, as are `started_at` and `finished_at`.")
    started_at: datetime | None
    finished_at: datetime | None


class JobPage(Page[JobItem]):
    pass


class ChangeItem(Reply):
    """Something was edited or deleted. What was made from it, or belongs to it, may have changed with it."""

    kind: str = Field(description="As the call's path named it, such as `project`, `model`, `run` or `job`.")
    id: str = Field(validation_alias="subject_id")
    project_id: str | None
    deleted: bool


class LogItem(Reply):
    number: int = Field(description="It rises, with gaps.")
    at: datetime
    text: str
