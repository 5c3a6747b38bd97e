"""A plan: every call and copy of a run, with its addresses. Addresses are byte offsets into the arena."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal

from edgesmith.ir import Graph, Node, Tensor
from edgesmith.schedule.block import Block, K


@dataclass(frozen=True)
class KernelCall(Generic[K]):
    """Compute output rows [first, stop). Each address is that of the first row written or read."""

    kernel: K
    first: int
    stop: int
    outputs: tuple[int, ...]
    operands: tuple[int, ...]
    scratch: int
    rows: int  # the most in any call, for which the kernel is generated
    core: int = 0  # calls of one step on different cores run at the same time

    @property
    def output(self) -> int:
        """For a layer with exactly one."""
        (only,) = self.outputs
        return only

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.scratch(self.rows)


@dataclass(frozen=True)
class Move:
    """The two ranges may overlap."""

    target: int
    source: int
    size: int


@dataclass(frozen=True)
class Step(Generic[K]):
    block: Block[K]
    actions: list[KernelCall[K] | Move]


@dataclass(eq=False)
class Buffer:
    """Bytes that are in use from one step to another, inclusive."""

    name: str
    kind: Literal["input", "output", "state", "activation", "lines", "scratch"]
    size: int
    first: int
    last: int
    offset: int = 0
    accesses: float = 0  # an estimate of the bytes that a run reads and writes in it


@dataclass(frozen=True)
class RegionUse:
    name: str
    start: int  # the address of its first byte
    size: int  # that the plan takes of it
    capacity: int

    @property
    def excess(self) -> int:
        return max(self.size - self.capacity, 0)


@dataclass(frozen=True)
class Allocation:
    """An arena, and the buffers in it."""

    buffers: list[Buffer]
    arena_bytes: int
    alive: list[int]  # bytes, during each step
    state_bytes: int  # the state is at the arena's start
    regions: list[RegionUse] = field(default_factory=list, kw_only=True)

    @property
    def lower_bound_bytes(self) -> int:
        return max(self.alive)

    def excess(self, ram: int) -> int:
        """By how many bytes it misses this budget or its regions."""
        return max(self.arena_bytes - ram, sum(region.excess for region in self.regions))


@dataclass(frozen=True)
class Plan(Allocation, Generic[K]):
    """For a processor that calls kernels on ranges of rows."""

    graph: Graph  # as scheduled: layers may have been split by channels
    steps: list[Step[K]]
    state_updates: list[Move]  # after the last step: the next run's state goes to its place
    addresses: dict[Tensor, int]  # of every tensor that exists whole, between the steps that it outlives
    cycles: float  # estimated
    prologue_steps: int = 0  # the first steps, which a run may leave out while the invariant inputs stay


@dataclass(frozen=True)
class Control:
    """A loop or a branch: `body` launches run up to `steps` times, while any condition holds.

    The `otherwise` launches follow them, and run only if the condition does not hold at first.
    """

    body: int
    otherwise: int
    steps: int
    condition: Tensor | None


@dataclass(frozen=True)
class LaunchStep:
    """A launch of a kernel that may touch any part of its tensors. Launches on one queue run in order."""

    nodes: list[Node]  # that it computes, or helps to
    reads: list[Tensor]
    writes: list[Tensor]
    queue: int
    after: list[int]  # the launches on other queues for which it waits
    controls: Sequence[Control] = ()  # that start here, outermost first


@dataclass(frozen=True)
class LaunchPlan(Allocation):
    """For a device that launches kernels on whole tensors. Its last launches copy the next run's state."""

    graph: Graph
    steps: list[LaunchStep]
    addresses: dict[Tensor, int]  # of every tensor in the arena, a kernel's scratch included
    halved: Collection[Tensor]  # float32 tensors that are stored as float16
    status: range  # the bytes in which a kernel records a failure, if any can
    inner_nodes: Sequence[Node] = ()  # of the graph's regions, as they read the tensors around them
    prologue_steps: int = 0  # as in a `Plan`

    @property
    def controls(self) -> list[tuple[int, Control]]:
        """Each after its first launch, and before those inside it."""
        return [(at, control) for at, step in enumerate(self.steps) for control in step.controls]

    def runs(self) -> list[int]:
        """The most times that each launch runs."""
        counts = [1] * len(self.steps)
        for first, control in self.controls:
            for at in range(first, first + control.body):
                counts[at] *= control.steps
        return counts
