"""The plan for one partition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from edgesmith.ir import Node, Tensor, ops
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine.model import MachineError
from edgesmith.targets.tta.plan.lanes import choices, narrowest
from edgesmith.targets.tta.plan.lowering import lower
from edgesmith.targets.tta.plan.residency import Residency, place
from edgesmith.targets.tta.plan.tasks import Task, TaskList
from edgesmith.targets.tta.plan.tiling import Tiling, choose_tiling
from edgesmith.targets.tta.plan.transfers import Command, order_transfers

MOST_TASKS = 500_000


@dataclass(frozen=True)
class Plan:
    """A step is a node, by its place in the partition."""

    passes: list[tuple[int, Tiling]]  # each with its step
    residency: Residency
    tasks: list[Task]
    commands: list[Command]
    weights: bytes
    biases: bytes
    constants: list[Tensor]  # those that are read as feature maps

    def tilings(self, step: int) -> list[Tiling]:
        return [tiling for at, tiling in self.passes if at == step]


def check_memories(nodes: Iterable[Node], hardware: TtaHardware) -> None:
    """With the least of each memory, every pass runs one channel of one pixel at a time."""
    short: dict[str, tuple[int, Node]] = {}
    for node in nodes:
        for work in lower(node.op, node):
            lanes = narrowest(work, hardware)
            needs = {
                "image_bytes": Tiling(lanes, (True,) * (len(work.inputs) + 1)).image_bytes,
                "weight_bytes": lanes.weight_bytes,
                "bias_bytes": lanes.bias_bytes,
            }
            for name, need in needs.items():
                if need > (short[name][0] if name in short else getattr(hardware, name)):
                    short[name] = need, node
    if short:
        causes = (
            f"The {name.removesuffix('_bytes')} memory of {getattr(hardware, name):,} bytes is too small for "
            f"{node}: {name} = {need} is the least that would do."
            for name, (need, node) in short.items()
        )
        raise MachineError(" ".join(causes), **{name: need for name, (need, _) in short.items()})


def _check_count(passes: Sequence[tuple[int, Tiling]], nodes: Sequence[Node]) -> None:
    counts = [tiling.page_count * tiling.segment_count for _, tiling in passes]
    if sum(counts) > MOST_TASKS:
        step, tiling = passes[counts.index(max(counts))]
        lacking = "image_bytes" if tiling.page_count > tiling.segment_count else "weight_bytes or bias_bytes"
        raise MachineError(
            f"The memories are so small that the model needs {sum(counts):,} page records, most for {nodes[step]}; "
            f"the limit is {MOST_TASKS:,}. Raise {lacking}."
        )


def _owners(nodes: Sequence[Node], outer: set[Tensor]) -> dict[Tensor, Tensor]:
    """A reshape shares its input's bytes, unless both have a place of their own outside."""
    sharers = {tensor: [tensor] for node in nodes for tensor in (*node.inputs, node.output)}
    for node in nodes:
        if isinstance(node.op, ops.Reshape):
            shared = sharers[node.inputs[0]]
            if node.output not in outer or shared[0] not in outer:
                shared.insert(0 if node.output in outer else len(shared), node.output)
                sharers[node.output] = shared
    return {tensor: shared[0] for tensor, shared in sharers.items()}


def plan_partition(
    nodes: Sequence[Node], ports: Iterable[Tensor], hardware: TtaHardware, one_lane: bool = False
) -> Plan:
    """The partition's inputs and outputs, its `ports`, are in external memory."""
    outer = {*ports, *(tensor for node in nodes for tensor in node.inputs if tensor.is_constant)}
    owners = _owners(nodes, outer)
    options = [
        (step, [narrowest(work, hardware)] if one_lane else choices(work, hardware))
        for step, node in enumerate(nodes)
        if owners[node.output] is not owners[node.inputs[0]]
        for work in lower(node.op, node)
    ]
    residency = place([lanes[0] for _, lanes in options], owners, outer)
    passes = []
    for (step, lanes), room in zip(options, residency.rooms, strict=True):
        views = (*lanes[0].work.inputs, lanes[0].work.output)
        paged = tuple(owners[view.tensor] not in residency.addresses for view in views)
        passes.append((step, choose_tiling(lanes, paged, len(room))))
    _check_count(passes, nodes)
    listed = TaskList(hardware, owners, residency.addresses)
    for (step, tiling), room in zip(passes, residency.rooms, strict=True):
        listed.add(step, tiling, room)
    read = dict.fromkeys(load.tensor for task in listed.tasks for load in task.loads)
    return Plan(
        passes,
        residency,
        listed.tasks,
        order_transfers(listed.tasks, hardware),
        bytes(listed.weights.image),
        bytes(listed.biases.image),
        [tensor for tensor in read if tensor and tensor.is_constant],
    )
