"""What the studio's views ask for: comparisons, studies, a bundle's files, search and design."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Union

from pydantic import BaseModel, Field

from edgesmith.exploration import SweepReport, SweepRequest
from edgesmith.formats.nnl.checking import SourceError
from edgesmith.options import ImportOptions, Metric
from edgesmith.registry import specs
from edgesmith.report.advice import Fidelity
from edgesmith.report.models import Basis, GraphInfo, ModelReport
from edgesmith.report.placement import SupportReport
from edgesmith.report.score import MetricScore
from edgesmith_backend.schemas.common import ErrorDetails, FieldFault, JobItem, Page, Reply, Request, Title
from edgesmith_backend.schemas.resources import AnyOptions, Compilation, ModelItem
from edgesmith_backend.tables import Status

MAX_CANDIDATES = 32
MAX_DEVICES = 64

if TYPE_CHECKING:
    Diagram = BaseModel
else:
    Diagram = Union[*(spec.diagram for spec in specs().values() if spec.diagram)]


class Candidate(Request):
    target: str
    hardware: str | dict[str, Any] | None = Field(
        default=None, description="A preset, a saved machine or a description."
    )


class Candidates(Request):
    candidates: list[Candidate] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_CANDIDATES,
        description="By default, every target on its default hardware.",
    )


class DeviceNames(Candidates):
    devices: list[Title] | None = Field(
        default=None,
        max_length=MAX_DEVICES,
        description="Names from `GET /devices`. Each adds a row for its own hardware, which runs on it. By default "
        "all that answer, or none if there are `candidates`.",
    )

    @property
    def device_names(self) -> list[str] | None:
        """None for all."""
        return [] if self.devices is None and self.candidates else self.devices


class ComparisonRequest(DeviceNames, Compilation):
    candidates: list[Candidate] | None = Field(
        default=None,
        max_length=MAX_CANDIDATES,
        description="By default, every target on its default hardware. It may be empty if there are devices.",
    )
    dataset_id: str | None = Field(
        default=None, description="What the runs take, for their accuracy. By default, the validation data."
    )
    metric: Metric | None = Field(default=None, description="Of the runs. By default, `options.metric`.")


class Figures(Reply):
    """A build with its leading runs. Sizes, shares and accuracy are counted; the latency has its own basis."""

    build_id: str
    run_id: str | None = Field(
        description="The run that gives the time: of the good ones, the newest with the best basis, one from "
        "the user's own hardware first. Without a good one, the newest. In a comparison, its own run until "
        "that has ended."
    )
    target: str
    hardware: str | None
    machine_version: int | None = Field(description="Of the hardware, if that is a machine of the project.")
    label: str | None
    quantize: str | None
    weights: str | None = None
    threads: int
    tuned: bool = Field(description="Whether it asked for a tuning, or repeats one.")
    import_options: dict[str, Any] = Field(description="Those that it was built with.")
    current: bool = Field(description="Whether its import options are those that its model has now.")
    status: Status = Field(
        description="The build's until that has succeeded; then the run's, if there is one."
    )
    stage: str
    error: str | None
    error_details: ErrorDetails | None
    latency_ms: float | None
    basis: Basis | None = Field(description="Latencies of different bases cannot be ranked.")
    device: str | None = Field(description="The name of the board or phone that gives the latency.")
    estimated_ms: float | None = Field(description="Beside a measured latency, the newest estimate of a run.")
    counters: dict[str, int]
    ram_bytes: int | None
    flash_bytes: int | None
    accuracy: float | None = Field(description="Top-1 of a run, or else on the build's validation data.")
    score: MetricScore | None = Field(description="The same by another metric, if that run or build has one.")
    accuracy_run_id: str | None = Field(description="The picked run, or else the newest with an accuracy.")
    accuracy_data: str | None = Field(description="The name of the data on which accuracy was counted.")
    offloaded: float | None = Field(description="The share of MACs off the CPU. Null on cpu.")
    limit: str | None = Field(description="What limits it, in a sentence.")
    fidelity: Fidelity | None = Field(description="If Edgesmith quantised it.")


class RunChange(Request):
    picked: bool = Field(description="Whether it gives its build's accuracy, in place of the newest run.")


class ComparisonItem(Reply):
    id: str
    project_id: str
    model_id: str
    created_at: datetime
    finished: bool
    current: bool = Field(description="Whether its builds have the import options that the model has now.")
    rows: list[Figures] = Field(description="In the order of the candidates.")


class ComparisonPage(Page[ComparisonItem]):
    pass


class VersionFigures(Reply):
    model: ModelItem
    figures: list[Figures] = Field(
        description="The newest good build for each target, hardware, type and set of import options."
    )


class StudyItem(JobItem):
    model_id: str
    request: dict[str, Any]
    options: dict[str, Any] = Field(description="The options asked for, over those of the model.")
    current: bool = Field(description="Whether its import options are those that the model has now.")


class StudyPage(Page[StudyItem]):
    pass


class SupportRequest(Candidates):
    options: AnyOptions = Field(default_factory=AnyOptions)


class SupportFault(Reply):
    target: str
    error: str


class SupportTable(Reply):
    graph: GraphInfo | None = Field(
        default=None, description="The graph that was asked about. If null, that of the model's report."
    )
    targets: list[SupportReport]
    faults: list[SupportFault] = Field(description="The candidates that could not be asked.")


class SupportDetail(StudyItem):
    report: SupportTable | None


class SweepJobRequest(Request, SweepRequest):
    options: AnyOptions = Field(default_factory=AnyOptions)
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


HitKind = Literal["project", "model", "dataset", "build"]


class Hit(Reply):
    kind: HitKind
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


class OptionSchemas(Reply):
    """What the form of a build is made from, and what gives each option its name in the studio."""

    json_schema: dict[str, Any] = Field(description="Of the options of all targets.")
    importing: list[str] = Field(description="The options that a build inherits from its model.")
    quantising: list[str] = Field(description="Those that have no effect without `quantize`.")
    tuned: list[str] = Field(description="Those that tuning sets, and a tuned build's report holds.")
    by_target: dict[str, list[str]] = Field(description="The others that only some targets take.")
    hardware_titles: dict[str, str] = Field(
        description="Of the fields of every target's hardware description."
    )


class TargetSchemas(Reply):
    """What the forms of a build and of a sweep are made from."""

    options: dict[str, Any] = Field(description="The JSON schema of the options that are the target's own.")
    sweep_parameters: list[str] = Field(description="The hardware fields that a sweep can vary.")
    sweep_defaults: dict[str, list[int | float]] = Field(description="What a sweep varies by default.")


class HardwareCheck(Reply):
    values: dict[str, Any] | None = Field(description="The whole description, if it is good.")
    fields: list[FieldFault]
    machine: Diagram | None = Field(
        default=None, description="A good one as a diagram, if its target has one."
    )
