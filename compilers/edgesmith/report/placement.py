"""Where each node runs and why. Bytes and multiply-accumulates are counted; times are estimated."""

from typing import Literal

from pydantic import Field

from edgesmith.report.record import Basis, Record

# Why a device cannot take a node: it has no such operator, the node breaks a constraint, a later level or
# another preset would take it, or it would with other arithmetic, which the user has not allowed.
RefusalKind = Literal["operator", "constraint", "level", "arithmetic"]
ReasonKind = Literal["offloaded", "pinned", "cost"] | RefusalKind


class NodePlacement(Record):
    node: int = Field(description="Its id in the report's graph.")
    name: str
    op: str
    macs: int
    device: str = Field(description="The target's name, or cpu.")
    partition: int = Field(description="An index into the report's partitions.")
    kind: ReasonKind
    reason: str
    level: str | None = Field(default=None, description="The least hardware preset that would take it.")
    host_ms: float
    device_ms: float | None = Field(description="Absent where the device cannot take it.")


class Cut(Record):
    """A tensor that enters or leaves one of the accelerator's partitions."""

    tensor: int = Field(description="An index into the graph's tensors.")
    name: str
    partition: int = Field(description="An index into the report's partitions.")
    direction: Literal["in", "out"]
    bytes: int
    transfer_ms: float
    layout_ms: float


class OffloadInfo(Record):
    """One of the accelerator's partitions. The bundle's C interface numbers them in this list's order."""

    partition: int = Field(description="An index into the report's partitions.")
    steps: list[int] = Field(description="Indices into the report's steps. In C they are a single step.")
    host_ms: float = Field(description="Its nodes, if the host ran them.")
    device_ms: float = Field(description="Its nodes on the accelerator, without launch and cuts.")
    launch_ms: float
    cuts_ms: float


class Alternative(Record):
    """What a partitioner makes of the same graph and costs."""

    partitioner: str
    partitions: int = Field(description="On the accelerator.")
    offloaded_share: float
    estimated_ms: float


class PlacementReport(Record):
    device: str
    partitioner: str
    offloaded_share: float = Field(description="Of the multiply-accumulates, from 0 to 1.")
    basis: Basis = Field(default="estimated", description="The basis of every time in this report.")
    estimated_ms: float = Field(description="A run, with launches and transfers.")
    host_only_ms: float = Field(description="A run without the accelerator.")
    speed_up: float = Field(description="host_only_ms / estimated_ms.")
    falls_back: bool = Field(description="Whether the host runs a partition that the device refuses.")
    nodes: list[NodePlacement] = Field(
        description="Each node's device, its time on both, and a `reason`, in the graph's order."
    )
    cuts: list[Cut] = Field(
        description="Each tensor that enters or leaves a partition, with its bytes and time."
    )
    offloads: list[OffloadInfo] = Field(description="Each partition's costs, against its time on the host.")
    step_ms: list[float] = Field(
        description="For each of the report's steps. A partition's first also has its launch and cuts, which a "
        "run's report lists apart."
    )
    alternatives: list[Alternative] = Field(description="The share and time that each partitioner gives.")
    device_code_bytes: int | None = Field(
        default=None,
        description="The part of memory.code_bytes in the device's own C files. Null if it leaves them out.",
    )

    @property
    def inner_steps(self) -> set[int]:
        """The steps of each partition after its first. To the bundle's C, a partition is one step."""
        return {step for offload in self.offloads for step in offload.steps[1:]}


class NodeSupport(Record):
    """What a target would do with one node."""

    node: int = Field(description="Its id in the graph that was asked about.")
    device: str = Field(description="The target's name, or cpu.")
    status: Literal["accelerated", "plain", "host", "free"] = Field(
        description="On a tuned kernel or the accelerator; as plain loops; left to the host; or with no "
        "code of its own, as a view or folded away."
    )
    kernel: str = ""
    kind: ReasonKind | None = Field(default=None, description="Of the reason, if there is one.")
    reason: str = ""
    level: str | None = Field(default=None, description="The least hardware preset that would take it.")


class SupportReport(Record):
    """A target against a graph's nodes, found without compiling."""

    target: str
    hardware: str
    accelerated_share: float = Field(
        description="Of the multiply-accumulates, from 0 to 1. In a model that has none, of the nodes that have code."
    )
    nodes: list[NodeSupport] = Field(
        description="By id: the graph's own nodes, and then those inside regions."
    )
