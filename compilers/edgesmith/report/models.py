"""The reports that the CLI, the API and the UI show. `Report` is a bundle's `report.json`."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from edgesmith.report.advice import Advice, Fidelity
from edgesmith.report.device import DeviceInfo, OutputCheck
from edgesmith.report.generation import DecoderInfo
from edgesmith.report.packing import PackingReport
from edgesmith.report.placement import PlacementReport
from edgesmith.report.quantisation import QuantisationReport
from edgesmith.report.ranges import RangeInfo
from edgesmith.report.record import Basis as Basis
from edgesmith.report.record import Record as Record
from edgesmith.report.score import MetricScore
from edgesmith.report.sections import WithSections

FORMAT_VERSION = 1


class TensorInfo(Record):
    name: str
    shape: list[int]
    dtype: str
    scale: list[float] = Field(default=[], description="Empty unless quantised; several if per channel.")
    zero_point: list[int] = []
    constant: bool = False
    varying_axes: list[int] = Field(
        default=[],
        description="The axes whose size depends on the data, or on a range. `shape` has their bounds.",
    )
    ranges: list[str | None] = Field(
        default=[],
        description="If ranges alone decide its shape: for each axis, the one that is its size, if any.",
    )


class NodeInfo(Record):
    id: int
    op: str
    name: str
    sources: list[str] = Field(description="The source model's nodes that this one stands for.")
    attributes: dict[str, str]
    inputs: list[int] = Field(description="Indices into the graph's tensors.")
    output: int
    further_outputs: list[int] = []
    macs: int = Field(
        description="Each time that it runs. An If or a While has the most that its regions take."
    )
    regions: list["InnerGraph"] = Field(default=[], description="Of an If or a While.")

    @property
    def outputs(self) -> list[int]:
        return [self.output, *self.further_outputs]

    def with_inner(self) -> Iterator["NodeInfo"]:
        yield self
        for node in (node for region in self.regions for node in region.nodes):
            yield from node.with_inner()


class InnerGraph(Record):
    """A region. Its nodes' ids follow those of the graph's own, and its tensors are among the graph's."""

    role: str = Field(description="When it runs, such as: if true; 64 steps; up to 100 steps.")
    runs: int = Field(description="The most, each time that its node runs.")
    nodes: list[NodeInfo]
    inputs: list[int] = Field(description="They take their values from the last inputs of its node.")
    outputs: list[int]


class GraphInfo(Record):
    """A graph without its weights. Nodes are in execution order."""

    tensors: list[TensorInfo]
    nodes: list[NodeInfo]
    inputs: list[int]
    outputs: list[int]


class ModelReport(Record):
    """What `inspect` says of a model, before any target is chosen. All figures are counted."""

    name: str
    format: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    macs: int
    parameters: int
    weights_bytes: int
    operators: dict[str, int]
    graph: GraphInfo
    notes: list[str]


class Encoding(Record):
    """How the C interface holds an array: `held = round(value / scale + zero_point)`, then transposed."""

    scale: list[float]
    zero_point: list[float]
    axis: int | None = Field(default=None, description="The source axis along which the two lists run.")
    ties: Literal["even", "away"] = "even"


class FramesInfo(Record):
    """What a port of a streamed model holds in one call."""

    axis: int | None = Field(description="Of the source's array. Absent for one result of the whole window.")
    count: int = Field(description="New frames in a call.")
    window: int = Field(description="Frames in the source model's array, or else in its input.")
    delay: int = Field(description="After a reset, so many frames, or results, mean nothing.")
    lag: int = Field(description="A result's window ends so many frames before the newest.")
    slides: bool = Field(description="False where a result also depends on frames before its window.")


class PortInfo(Record):
    """An input or output: the source model's array, and its place and form in the arena."""

    source: TensorInfo
    held: TensorInfo
    encoding: Encoding | None = Field(default=None, description="Absent where the values are the same.")
    permutation: list[int] | None = Field(default=None, description="held = transpose(source, permutation).")
    labels: list[str] = Field(
        default=[], description="Where the model gives text: held is an index into these."
    )
    classes: list[str] = Field(default=[], description="The names of the classes that it scores or numbers.")
    sample_rate: int | None = Field(default=None, description="In Hz, of an input that is audio.")
    invariant: bool = Field(
        default=False, description="An input that stays the same over many runs, such as an encoder's."
    )
    has_batch: bool = Field(
        default=True, description="False where the first axis is no batch, such as a sequence's steps."
    )
    shape_port: str | None = Field(
        default=None,
        description="Where the source has `varying_axes`: the int32 output that holds its true shape.",
    )
    frames: FramesInfo | None = Field(default=None, description="If the model is streamed.")
    offset: int


BufferKind = Literal["input", "output", "state", "activation", "lines", "scratch"]


class InnerBuffer(Record):
    """A buffer of a region, in the scratch of its If or While. A loop's carried values are its state."""

    name: str
    kind: BufferKind
    offset: int = Field(description="From the start of that scratch.")
    bytes: int
    start: float = Field(
        description="With `end`: when it is alive, from 0 to 1 of one pass through the regions."
    )
    end: float


class BufferInfo(Record):
    """A rectangle of the memory map: an address range, alive from one step to another, inclusive."""

    name: str
    kind: BufferKind
    level: str
    offset: int
    bytes: int
    first_step: int
    last_step: int
    inside: list[InnerBuffer] = []


class ConstantInfo(Record):
    """A packed array among the weights."""

    step: int = Field(description="The first step that reads it.")
    offset: int
    bytes: int


class RegionInfo(Record):
    """One of the RAM regions that the hardware names."""

    name: str
    bytes: int = Field(description="That a run needs there.")
    capacity_bytes: int


class MemoryInfo(Record):
    basis: Basis = "counted"
    arena_bytes: int = Field(description="Inputs, outputs, state, activations and scratch; not the stack.")
    arena_alignment: int
    lower_bound_bytes: int = Field(description="The most bytes that this schedule holds alive at once.")
    weights_bytes: int = Field(description="Packed weights and tables.")
    code_bytes: int = Field(
        description="Code and its constants, with an accelerator's driver, as Edgesmith's own compiler builds"
        " them. Library routines (memcpy, 64-bit division, software float) are left out, and "
        "RISC-V calls are not yet shortened."
    )
    stack_bytes: int = Field(
        description="The largest frame at each call depth, as Edgesmith's own compiler builds it, plus 16 "
        "bytes a call and 128 for a library routine; not interrupts or drivers. A note warns from"
        " 4 KB."
    )
    state_bytes: int = 0
    buffers: list[BufferInfo] = Field(description="Each buffer's offset, size and steps alive.")
    constants: list[ConstantInfo] = Field(
        default=[], description="The flash layout, if the target reports it."
    )
    regions: list[RegionInfo] = Field(
        default=[], description="Over which the arena's bytes are spread, if any."
    )


class TradeOffPoint(Record):
    """A plan that `--ram` can ask for."""

    arena_bytes: int
    relative_time: float = Field(description="Against the fastest plan, by the target's cost model.")
    time_basis: Basis = "estimated"
    chosen: bool


class PartitionInfo(Record):
    device: str
    macs: int
    nodes: list[int]


class StepInfo(Record):
    """One block of the schedule: what a run times, and one column of the memory map."""

    name: str
    op: str
    nodes: list[int]
    sources: list[str]
    kernel: str
    macs: int
    estimated_cycles: int | None = Field(
        default=None, description="By the target's cost model, if it has one."
    )
    reason: str = Field(default="", description="Why the block was fused or split, or is not vectorised.")
    at_bound: bool = Field(default=False, description="Its work does not shrink with some ranged axis.")


class Report(WithSections):
    section_kind = "build_section"

    format_version: int = FORMAT_VERSION
    edgesmith_version: str
    name: str = Field(description="The prefix of the bundle's C names.")
    model: str
    target: str
    hardware: dict[str, Any]
    options: dict[str, Any]
    inputs: list[PortInfo] = Field(
        description="Each has the source model's array, its form in the arena, and its offset."
    )
    outputs: list[PortInfo] = Field(min_length=1, description="As `inputs`.")
    ranges: list[RangeInfo] = Field(
        default=[],
        description="The dimensions that each run sizes, with time against each. Other figures are at their bounds.",
    )
    score_threshold: float | None = Field(
        default=None, description="If the first output is a lone score: above this, it means class 1."
    )
    macs: int = Field(description="Of convolutions and matrix products.")
    memory: MemoryInfo
    trade_off: list[TradeOffPoint] = Field(description="RAM against time, from the fastest plan on.")
    partitions: list[PartitionInfo] = Field(description="Each device's nodes and MACs.")
    placement: PlacementReport | None = Field(
        default=None, description="If there is an accelerator: where each node runs, and why."
    )
    steps: list[StepInfo] = Field(
        description="Each step's operators, source nodes and kernel, and why it was fused, split or left as "
        "loops."
    )
    prologue_steps: int = Field(
        default=0, description="The first so many, such as an encoder's, are left out of a resumed run."
    )
    graph: GraphInfo
    notes: list[str]
    files: list[str] = Field(description="The bundle's other files.")
    self_test_id: str | None = Field(
        default=None, description="Printed by the self-test, so that a board's log can be matched to it."
    )
    decoder: DecoderInfo | None = Field(
        default=None, description="If the bundle can generate: its vocabulary, limits and stop tokens."
    )
    quantisation: QuantisationReport | None = Field(
        default=None, description="If Edgesmith quantised it: what that did, and what it cost."
    )
    packing: PackingReport | None = Field(
        default=None, description="With `--weights`: what was packed, and what that cost."
    )
    fidelity: Fidelity | None = Field(
        default=None, description="If Edgesmith quantised it: whether the output is near the float model's."
    )
    advice: Advice | None = Field(
        default=None, description="What limits the build, and the changes that would help most."
    )


class Roofline(Record):
    """A step against the limits of the hardware description. Rates are 10^9 multiply-accumulates a second."""

    basis: Basis = "estimated"
    traffic_bytes: int = Field(description="To and from main memory.")
    macs_per_byte: float | None = Field(description="Absent where there is no traffic.")
    attainable_gmacs: float = Field(description="The lower of the peak rate and what the memory can feed.")
    attained_gmacs: float
    bound: Literal["compute", "memory"] = Field(description="Which takes more of the step's time.")


class StepTime(Record):
    name: str
    op: str
    latency_ms: float
    counters: dict[str, int]
    energy_uj: float | None = Field(default=None, description="Estimated, if the target models energy.")
    roofline: Roofline | None = Field(default=None, description="If the target models its memory traffic.")
    partition: int | None = Field(
        default=None,
        description="For a row of one partition's overhead: its index among the placement's offloads.",
    )


class RunReport(WithSections):
    """The figures of one inference; medians where it was repeated."""

    section_kind = "run_section"

    target: str
    device: str = Field(description="What executed the code.")
    on: DeviceInfo | None = Field(default=None, description="The board or phone, if it ran on one.")
    check: OutputCheck | None = Field(default=None, description="Of that device's outputs.")
    latency_ms: float
    energy_uj: float | None = Field(default=None, description="Estimated, if the target models energy.")
    basis: Basis = Field(description="The basis of every time in this report.")
    method: str
    counters: dict[str, int]
    counters_basis: Basis = "counted"
    samples: int
    sizes: dict[str, int] = Field(default={}, description="Of each ranged dimension, in the timed run.")
    repeat: int
    steps: list[StepTime] = Field(
        description="The build report's steps in order, then any rows for time outside the layers: "
        "op Launch, Transfers or Partition."
    )
    fidelity: Fidelity | None = Field(default=None, description="The build's.")
    advice: Advice | None = Field(
        default=None, description="The build's changes, and the limit by these times."
    )


class EvaluationReport(Record):
    score: MetricScore | None = Field(default=None, description="By the metric that was asked for or chosen.")
    accuracy: float | None = Field(
        description="Top-1, from 0 to 1, of the compiled bundle. Null unless the metric is top-k or F1."
    )
    basis: Basis = "counted"
    correct: int | None
    samples: int
    notes: list[str] = []
    on: DeviceInfo | None = Field(default=None, description="The board or phone, if it ran on one.")
    check: OutputCheck | None = Field(default=None, description="Of that device's outputs.")


class ToolStatus(Record):
    """A program that only some of a target's commands need."""

    name: str
    needed_by: str
    installed: bool
    install: str = Field(description="How to get it.")


class TargetStatus(Record):
    """What `doctor` says of one target on this machine."""

    name: str
    summary: str
    can_compile: bool
    can_run: bool
    detail: str = Field(description="What runs the code here, or what to install.")
    default_hardware: str
    presets: dict[str, str] = Field(description="Hardware presets, each with a line about it.")
    tools: list[ToolStatus] = []
