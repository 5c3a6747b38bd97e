"""The memory plan of a list of launches: what is stored as float16, and which launches may overlap in time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgesmith.ir import DType, Tensor
from edgesmith.ir.prologue import renewed
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.memory.allocation import Group, Use, allocate, find_lifetimes
from edgesmith.memory.plan import LaunchPlan, LaunchStep
from edgesmith.memory.verify import verify_launches
from edgesmith.schedule.block import MachineModel
from edgesmith.schedule.storage import Storage
from edgesmith.targets.opencl.context import Buffers, Context
from edgesmith.targets.opencl.dependent.patterns import Dataflow
from edgesmith.targets.opencl.kernel import Launch
from edgesmith.targets.opencl.views import HALF

# OpenCL aligns a buffer to its widest vector, long16. The planner reads none of the costs.
MACHINE = MachineModel(alignment=128, copy_bytes_per_cycle=1, call_cycles=0)


@dataclass(frozen=True)
class Place:
    offset: int
    dtype: DType  # as stored

    @classmethod
    def of(cls, tensor: Tensor, plan: LaunchPlan) -> "Place":
        return cls(plan.addresses[tensor], HALF if tensor in plan.halved else tensor.dtype)

    @property
    def alignment(self) -> int:
        return math.gcd(self.offset, MACHINE.alignment)


def plan_arena(launches: Sequence[Launch], context: Context) -> LaunchPlan:
    plan = lay_out(launches, context)
    verify_launches(plan)
    return plan


def lay_out(launches: Sequence[Launch], context: Context) -> LaunchPlan:
    """Without verifying it: a tuning trial reads tensors that nothing has written."""
    sharing = context.buffers
    halved = _halved(launches, sharing) if context.options.float16 else set()

    def stored(storage: Storage, size: int) -> int:
        return size // 2 if storage in halved else size

    buffers = find_lifetimes(
        sharing.storages, _uses(launches, sharing), len(launches), lambda each: stored(each, each.size)
    )
    for first, launch in enumerate(launches):
        for last in (first + each.body - 1 for each in launch.controls if each.steps > 1):
            for buffer in buffers.values():
                if buffer.first < first <= buffer.last:  # every step of the loop needs it
                    buffer.last = max(buffer.last, last)
    prologue = sum(launch.in_prologue for launch in launches)
    # These are written anew while what the prologue left is in the arena.
    for storage in sharing.of(renewed(context.graph)):
        buffers[storage].last = max(buffers[storage].last, prologue)
    for storage in filter(sharing.is_scratch, buffers):
        buffers[storage].kind = "scratch"
    groups = [Group.alone(buffer, MACHINE) for storage, buffer in buffers.items() if not storage.is_state]
    status_bytes = INT32.itemsize * any(launch.kernel.can_fail for launch in launches)
    allocation = allocate(buffers, groups, MACHINE, len(launches), status_bytes)
    members = sharing.members(buffers)
    spans = {
        tensor: range(start, start + stored(storage, tensor.nbytes))
        for storage, buffer in buffers.items()
        for tensor, offset in members[storage].items()
        for start in [buffer.offset + stored(storage, offset)]
    }
    return LaunchPlan(
        **vars(allocation),
        graph=context.graph,
        steps=_steps(launches, spans),
        addresses={tensor: span.start for tensor, span in spans.items()},
        halved={tensor for storage in halved for tensor in members[storage]},
        status=range(allocation.state_bytes, allocation.state_bytes + status_bytes),
        inner_nodes=list(sharing.inner_nodes()),
        prologue_steps=prologue,
    )


def _uses(launches: Sequence[Launch], sharing: Buffers) -> Iterator[Use]:
    """A launch on a side queue may run at any time between its last producer and its first consumer."""
    flow, count = Dataflow([launch.kernel for launch in launches], sharing), len(launches)
    for at, launch in enumerate(launches):
        first = last = at
        if launch.queue:
            first = next((n + 1 for n in reversed(range(at)) if flow.writes[n] & flow.reads[at]), 0)
            last = next((n for n in range(at + 1, count) if flow.reads[n] & flow.writes[at]), count) - 1
        for storage in sharing.of([*launch.kernel.inputs.values(), *launch.kernel.outputs.values()]):
            yield Use(storage, first, last)
        for storage in sharing.of(each.condition for each in launch.controls if each.condition):
            yield Use(storage, at, at)


def _steps(launches: Sequence[Launch], spans: dict[Tensor, range]) -> list[LaunchStep]:
    """On each other queue, a launch waits for the last earlier one that shares a byte which either writes."""

    def meet(these: list[Tensor], those: list[Tensor]) -> bool:
        return any(
            spans[a].start < spans[b].stop and spans[b].start < spans[a].stop for a in these for b in those
        )

    steps: list[LaunchStep] = []
    has_side_queues = any(launch.queue for launch in launches)
    for launch in launches:
        reads, writes = list(launch.kernel.inputs.values()), list(launch.kernel.outputs.values())
        awaited = {
            other.queue: at
            for at, other in enumerate(steps if has_side_queues else [])
            if other.queue != launch.queue
            and (meet(other.writes, reads + writes) or meet(other.reads, writes))
        }
        nodes = [node for layer in launch.kernel.layers for node in layer.nodes]
        steps.append(
            LaunchStep(nodes, reads, writes, launch.queue, sorted(awaited.values()), launch.controls)
        )
    return steps


def _halved(launches: Sequence[Launch], sharing: Buffers) -> set[Storage]:
    """Activations that only tuned kernels touch. Elsewhere a float may be a mask, a count or a sum."""
    allowed, ruled_out = set[Storage](), sharing.outer()
    for kernel in (launch.kernel for launch in launches):
        for tensor in (*kernel.inputs.values(), *kernel.outputs.values()):
            storage = sharing.locate(tensor)[0]
            fits = kernel.takes_half and tensor.dtype == FLOAT and not sharing.is_scratch(storage)
            (allowed if fits else ruled_out).add(storage)
    return allowed - ruled_out
