"""The parts of a build's report that every target fills in the same way."""

import importlib.metadata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.ranges import LAST_ROW_ONLY, Range
from edgesmith.ir.rewrite import joined_sources
from edgesmith.memory.plan import Allocation, Buffer, LaunchPlan, Plan
from edgesmith.report.graph import graph_info, operator_name, port_info
from edgesmith.report.models import (
    BufferInfo,
    ConstantInfo,
    InnerBuffer,
    MemoryInfo,
    PartitionInfo,
    RegionInfo,
    Report,
    StepInfo,
)
from edgesmith.report.ranges import RangeInfo, TimeAtSize
from edgesmith.schedule.layer import Layer
from edgesmith.targets.base import Hardware, Request


def build_report(
    plan: Plan[Any] | LaunchPlan,
    ported: Graph,
    target: str,
    hardware: Hardware,
    request: Request,
    **rest: Any,
) -> Report:
    """With one partition. `ported` is the graph that still has its empty ports, and `rest` the other fields."""
    graph = plan.graph
    inputs, outputs = (
        {port.name: plan.addresses[port.tensor] for port in side} for side in (graph.inputs, graph.outputs)
    )
    return Report(
        edgesmith_version=importlib.metadata.version("edgesmith"),
        name=request.name,
        model=request.model,
        target=target,
        hardware=hardware.model_dump(mode="json"),
        options=request.options.model_dump(mode="json"),
        inputs=[port_info(port, inputs.get(port.name, 0)) for port in ported.model_inputs],
        outputs=[port_info(port, outputs.get(port.name, 0)) for port in ported.outputs],
        macs=graph.macs,
        partitions=[PartitionInfo(device=target, macs=graph.macs, nodes=list(range(len(graph.nodes))))],
        graph=graph_info(graph),
        **rest,
    )


def memory_info(
    allocation: Allocation,
    *,
    level: str,
    alignment: int,
    weights_bytes: int,
    code_bytes: int,
    stack_bytes: int,
    constants: Sequence[ConstantInfo],
    inside: Mapping[Buffer, list[InnerBuffer]] | None = None,
) -> MemoryInfo:
    """`level` names the memory that holds the arena, unless that is spread over regions."""

    def place(address: int) -> dict[str, Any]:
        region = next((x for x in allocation.regions if address < x.start + x.size), None)
        return (
            {"level": region.name, "offset": address - region.start}
            if region
            else {"level": level, "offset": address}
        )

    return MemoryInfo(
        arena_bytes=allocation.arena_bytes,
        arena_alignment=alignment,
        lower_bound_bytes=allocation.lower_bound_bytes,
        weights_bytes=weights_bytes,
        code_bytes=code_bytes,
        stack_bytes=stack_bytes,
        state_bytes=allocation.state_bytes,
        buffers=[
            BufferInfo(
                name=b.name,
                kind=b.kind,
                **place(b.offset),
                bytes=b.size,
                first_step=b.first,
                last_step=b.last,
                inside=(inside or {}).get(b, []),
            )
            for b in allocation.buffers
        ],
        constants=list(constants),
        regions=[
            RegionInfo(name=x.name, bytes=x.size, capacity_bytes=x.capacity) for x in allocation.regions
        ],
    )


def constant_infos(steps: Iterable[Iterable[tuple[int, int]]]) -> list[ConstantInfo]:
    """From the offset and size of each step's constants; in the order of addresses, and each only once."""
    found: dict[int, ConstantInfo] = {}
    for at, spans in enumerate(steps):
        for offset, size in spans:
            if size and offset not in found:
                found[offset] = ConstantInfo(step=at, offset=offset, bytes=size)
    return [found[offset] for offset in sorted(found)]


def range_infos(
    graph: Graph, addresses: Mapping[Tensor, int], times: Callable[[Range], list[TimeAtSize]] = lambda _: []
) -> list[RangeInfo]:
    """`times` is for a target that has a model of time."""
    states = {state.current for state in graph.states}
    return [
        RangeInfo(
            name=each.name,
            low=each.low,
            high=each.high,
            parts=list(each.parts),
            offset=each.offset,
            state_offset=addresses[each.tensor] if each.tensor and each.tensor in states else None,
            times=[] if each.parts else times(each),
        )
        for each in graph.ranges
        if each.name != LAST_ROW_ONLY
    ]


def node_ids(graph: Graph) -> dict[Node, int]:
    return {node: at for at, node in enumerate(graph.nodes)}


def step_info(
    layers: Sequence[Layer],
    ids: Mapping[Node, int],
    *,
    kernel: str,
    macs: int,
    reason: str,
    estimated_cycles: int | None = None,
) -> StepInfo:
    """A node that has no id, such as a copy of the state, is not listed."""
    nodes = [node for layer in layers for node in layer.nodes]
    first, last = layers[0].head.name, layers[-1].head.name
    return StepInfo(
        name=first if len(layers) == 1 else f"{first} … {last}",
        op=operator_names(layers),
        nodes=list(dict.fromkeys(ids[node] for node in nodes if node in ids)),
        sources=list(joined_sources([each.sources for node in nodes for each in ops.with_inner(node)])),
        kernel=kernel,
        macs=macs,
        estimated_cycles=estimated_cycles,
        reason=reason,
    )


def operator_names(layers: Sequence[Layer]) -> str:
    return " + ".join(operator_name(node) for layer in layers for node in layer.nodes)
