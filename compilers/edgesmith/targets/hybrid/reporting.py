"""Turns the report of the contracted graph, with its offload nodes, into one of the whole graph."""

import itertools
from collections.abc import Iterator, Sequence

from edgesmith.codegen.kernel import Kernel
from edgesmith.ir import Tensor
from edgesmith.ir.rewrite import joined_sources
from edgesmith.memory.plan import Plan
from edgesmith.partition.counterparts import counterparts
from edgesmith.partition.pins import HOST
from edgesmith.partition.placement import PARTITIONERS, Placement
from edgesmith.partition.problem import Group
from edgesmith.partition.reasons import reasons
from edgesmith.report.graph import graph_info, operator_name
from edgesmith.report.models import GraphInfo, PartitionInfo, Report, StepInfo
from edgesmith.report.placement import Alternative, Cut, NodePlacement, OffloadInfo, PlacementReport
from edgesmith.targets.hybrid.accelerator import DeviceStep
from edgesmith.targets.hybrid.host import OffloadCall, OffloadKernel

_US_PER_MS = 1000
# A step of more operators than this is named by their count.
_OPERATORS_NAMED = 4
# A share of the model's MACs.
_NOTED_SHARE = 0.05


def whole_report(report: Report, plan: Plan[Kernel], placement: Placement, falls_back: bool) -> Report:
    graph = placement.graph
    originals = counterparts(plan.graph.nodes, graph.nodes)
    steps: list[StepInfo] = []
    spans: list[range] = []  # for each step of the plan, those of the report
    offload_steps: dict[int, range] = {}
    for step, info in zip(plan.steps, report.steps, strict=True):
        first, kernel = len(steps), step.block.kernels[0]
        if isinstance(kernel, OffloadKernel):
            steps += _device_steps(kernel.offload, placement)
            offload_steps[kernel.offload.part.number] = range(first, len(steps))
        else:
            found = dict.fromkeys(originals[node] for node in info.nodes)
            steps.append(info.model_copy(update={"nodes": [node for node in found if node is not None]}))
        spans.append(range(first, len(steps)))
    spans = spans or [range(1)]
    buffers = [
        b.model_copy(update={"first_step": spans[b.first_step][0], "last_step": spans[b.last_step][-1]})
        for b in report.memory.buffers
    ]
    constants = [c.model_copy(update={"step": spans[c.step][0]}) for c in report.memory.constants]
    described, partitions = graph_info(graph), _partitions(placement)
    offloads = [offload_steps[number] for number in sorted(offload_steps)]
    placed = _placement_report(placement, described, partitions, steps, offloads, falls_back)
    return report.model_copy(
        update={
            "graph": described,
            "steps": steps,
            "partitions": partitions,
            "memory": report.memory.model_copy(update={"buffers": buffers, "constants": constants}),
            "placement": placed,
            "notes": [*report.notes, *_cost_notes(placed)],
        }
    )


def _cost_notes(placed: PlacementReport) -> list[str]:
    """A note on how to override the partitioner, if cost alone keeps much of the model on the host."""
    kept = [node.macs for node in placed.nodes if node.kind == "cost"]
    macs = max(sum(node.macs for node in placed.nodes), 1)
    if not kept or (placed.offloads and sum(kept) < _NOTED_SHARE * macs):
        return []
    return [
        f"{placed.device} could take {len(kept)} more node{'s' * (len(kept) > 1)}, with {sum(kept) / macs:.0%} of "
        f"the MACs. To offload them whatever the estimated cost, add --partitioner greedy, or "
        f"--pin NODE={placed.device} for one."
    ]


def _device_steps(offload: OffloadCall, placement: Placement) -> Iterator[StepInfo]:
    part = offload.part
    ids = dict(zip(part.nodes, placement.groups[part.number], strict=True))
    for step in offload.program.steps or [DeviceStep(part.nodes, placement.name)]:
        nodes = step.nodes
        few = len(nodes) <= _OPERATORS_NAMED
        yield StepInfo(
            name=nodes[0].name if few else f"{nodes[0].name} … {nodes[-1].name}",
            op=" + ".join(map(operator_name, nodes)) if few else f"{len(nodes)} operators",
            nodes=[ids[node] for node in nodes],
            sources=list(joined_sources([node.sources for node in nodes])),
            kernel=step.kernel,
            macs=sum(node.macs for node in nodes),
            estimated_cycles=step.estimated_cycles,
            reason=step.reason,
        )


def _partitions(placement: Placement) -> list[PartitionInfo]:
    """The accelerator's partitions, and one for each run of host nodes between them."""
    found: list[tuple[str, Group]] = []
    for offloaded, units in itertools.groupby(placement.units, lambda unit: unit[0] in placement.offloaded):
        groups = list(units)
        if offloaded:
            found += [(placement.name, group) for group in groups]
        else:
            found.append((HOST, [node for (node,) in groups]))
    return [
        PartitionInfo(device=device, nodes=nodes, macs=sum(placement.graph.nodes[at].macs for at in nodes))
        for device, nodes in found or [(HOST, [])]
    ]


def _placement_report(
    placement: Placement,
    graph: GraphInfo,
    partitions: list[PartitionInfo],
    steps: list[StepInfo],
    offload_steps: list[range],
    falls_back: bool,
) -> PlacementReport:
    nodes = _nodes(placement, graph, partitions)
    cuts, offloads = [], []
    for group, own_steps in zip(placement.groups, offload_steps, strict=True):
        partition = nodes[group[0]].partition
        cuts += (own_cuts := _cuts(placement, graph, group, partition))
        offloads.append(
            OffloadInfo(
                partition=partition,
                steps=list(own_steps),
                host_ms=sum(nodes[at].host_ms for at in group),
                device_ms=sum(nodes[at].device_ms or 0 for at in group),
                launch_ms=placement.problem.launch / _US_PER_MS,
                cuts_ms=sum(cut.transfer_ms + cut.layout_ms for cut in own_cuts),
            )
        )
    alternatives = [
        _alternative(
            placement, name, placement.groups if name == placement.partitioner else rule(placement.problem)
        )
        for name, rule in PARTITIONERS.items()
    ]
    chosen = next(each for each in alternatives if each.partitioner == placement.partitioner)
    host_only = sum(placement.host_us) / _US_PER_MS
    return PlacementReport(
        device=placement.name,
        partitioner=placement.partitioner,
        offloaded_share=chosen.offloaded_share,
        estimated_ms=chosen.estimated_ms,
        host_only_ms=host_only,
        speed_up=host_only / chosen.estimated_ms if chosen.estimated_ms else 1,
        falls_back=falls_back,
        nodes=nodes,
        cuts=cuts,
        offloads=offloads,
        step_ms=_step_ms(steps, nodes, offloads),
        alternatives=alternatives,
    )


def _nodes(placement: Placement, graph: GraphInfo, partitions: list[PartitionInfo]) -> list[NodePlacement]:
    owners = {node: at for at, partition in enumerate(partitions) for node in partition.nodes}
    return [
        NodePlacement(
            node=node.id,
            name=node.name,
            op=node.op,
            macs=node.macs,
            device=partitions[owners[node.id]].device,
            partition=owners[node.id],
            kind=reason.kind,
            reason=reason.text,
            level=reason.level,
            host_ms=placement.host_us[node.id] / _US_PER_MS,
            device_ms=None if device_us is None else device_us / _US_PER_MS,
        )
        for node, reason, device_us in zip(graph.nodes, reasons(placement), placement.device_us, strict=True)
    ]


def _cuts(placement: Placement, graph: GraphInfo, group: Group, partition: int) -> list[Cut]:
    numbers: dict[Tensor, int] = {}
    for node, info in ((placement.graph.nodes[at], graph.nodes[at]) for at in group):
        numbers.update(zip((*node.inputs, node.output), (*info.inputs, info.output), strict=True))
    inputs, outputs = placement.boundary(group)
    return [
        Cut(
            tensor=numbers[tensor],
            name=tensor.name,
            partition=partition,
            direction="in" if at < len(inputs) else "out",
            bytes=tensor.nbytes,
            transfer_ms=placement.device.transfer_us(tensor) / _US_PER_MS,
            layout_ms=placement.device.layout_us(tensor) / _US_PER_MS,
        )
        for at, tensor in enumerate([*inputs, *outputs])
    ]


def _alternative(placement: Placement, name: str, groups: Sequence[Group]) -> Alternative:
    graph = placement.graph
    macs = sum(graph.nodes[at].macs for group in groups for at in group)
    return Alternative(
        partitioner=name,
        partitions=len(groups),
        offloaded_share=macs / max(graph.macs, 1),
        estimated_ms=placement.problem.cost(groups) / _US_PER_MS,
    )


def _step_ms(steps: list[StepInfo], nodes: list[NodePlacement], offloads: list[OffloadInfo]) -> list[float]:
    """A node's time is divided among its steps. A partition's first step gets what remains of its time."""
    shares = [0] * len(nodes)
    for node in (node for step in steps for node in step.nodes):
        shares[node] += 1
    own = [node.host_ms if node.device == HOST else node.device_ms or 0 for node in nodes]
    times = [sum(own[node] / shares[node] for node in step.nodes) for step in steps]
    for offload in offloads:
        first, *rest = offload.steps
        times[first] = offload.launch_ms + offload.cuts_ms + offload.device_ms - sum(times[at] for at in rest)
    return times
