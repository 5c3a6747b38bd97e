"""What the studio's views ask for: comparisons, studies, a bundle's files, search and design."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from edgesmith.formats.nnl.checking import SourceError
from edgesmith.options import CompileOptions, ImportOptions
from edgesmith.report.models import Basis, ModelReport
from edgesmith.report.placement import SupportReport
from edgesmith.report.tta import SweepReport, TtaMachine
from edgesmith.targets.tta.sweep import SweepRequest
from edgesmith_backend.schemas.common import ErrorDetails, FieldFault, JobItem, Page, Reply, Request
from edgesmith_backend.schemas.resources import Compilation, ModelItem
from edgesmith_backend.tables import Status

MAX_CANDIDATES = 32


class Candidate(Request):
    target: str
    hardware: str | dict[str, Any] | None = Field(default=None, description="A preset or a description.")


class Candidates(Request):
    candidates: list[Candidate] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_CANDIDATES,
        description="By default, every target on its default hardware.",
    )


class ComparisonRequest(Candidates, Compilation):
    dataset_id: str | None = Field(
        default=None, description="What the runs take, for their accuracy. By default, the validation data."
    )


class Figures(Reply):
    """A build with one of its runs. Sizes, shares and accuracy are counted; the latency has its own basis."""

    build_id: str
    run_id: str | None
    target: str
    hardware: str | None
    label: str | None
    quantize: str | None
    status: Status = Field(
        description="The build's until that has succeeded; then the run's, if there is one."
    )
    stage: str
    error: str | None
    error_details: ErrorDetails | None
    latency_ms: float | None
    basis: Basis | None = Field(description="Latencies of different bases cannot be ranked.")
    counters: dict[str, int]
    ram_bytes: int | None
    flash_bytes: int | None
    accuracy: float | None = Field(description="Top-1 of the run, or else on the build's validation data.")
    offloaded: float | None = Field(description="The share of MACs off the CPU. Null on cpu.")
    limit: str | None = Field(description="What limits it, in a sentence.")


class ComparisonItem(Reply):
    id: str
    project_id: str
    model_id: str
    created_at: datetime
    finished: bool
    rows: list[Figures] = Field(description="In the order of the candidates.")


class ComparisonPage(Page[ComparisonItem]):
    pass


class VersionFigures(Reply):
    model: ModelItem
    figures: list[Figures] = Field(description="The newest good build for each target, hardware and type.")


class StudyItem(JobItem):
    model_id: str
    request: dict[str, Any]
    options: dict[str, Any] = Field(description="The options asked for, over those of the model.")


class StudyPage(Page[StudyItem]):
    pass


class SupportRequest(Candidates):
    options: CompileOptions = Field(default_factory=CompileOptions)


class SupportFault(Reply):
    target: str
    error: str


class SupportTable(Reply):
    targets: list[SupportReport] = Field(description="Their nodes are those of the model's report.")
    faults: list[SupportFault] = Field(description="The candidates that could not be asked.")


class SupportDetail(StudyItem):
    report: SupportTable | None


class SweepJobRequest(Request, SweepRequest):
    options: CompileOptions = Field(default_factory=CompileOptions)
    calibration_id: str | None = Field(default=None, description="A data set. `options.quantize` needs it.")


class SweepDetail(StudyItem):
    report: SweepReport | None


class BundleFile(Reply):
    name: str
    size_bytes: int
    text: bool


class Commands(Reply):
    """How to make the same build again, for a POSIX shell."""

    cli: str
    curl: str


class ExampleItem(Reply):
    name: str
    title: str
    description: str


class Hit(Reply):
    kind: Literal["project", "model", "dataset", "build"]
    id: str
    title: str
    detail: str
    project_id: str
    model_id: str | None = None


class NnlRequest(Request):
    source: str
    options: ImportOptions = Field(default_factory=ImportOptions)


class NnlCheck(Reply):
    errors: list[SourceError] = Field(description="Checking stops at the first.")
    report: ModelReport | None = Field(description="Of the graph as it is written, before any optimisation.")


class HardwareCatalog(Reply):
    json_schema: dict[str, Any]
    default: str
    presets: dict[str, dict[str, Any]]


class HardwareCheck(Reply):
    values: dict[str, Any] | None = Field(description="The whole description, if it is good.")
    fields: list[FieldFault]
    machine: TtaMachine | None = Field(default=None, description="The buses and units of a good one for tta.")
