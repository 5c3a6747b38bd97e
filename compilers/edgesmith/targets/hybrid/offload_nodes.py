"""Contracts each of the accelerator's partitions into one offload node."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from edgesmith.ir import Graph, Node, Tensor
from edgesmith.partition.placement import Placement
from edgesmith.schedule.block import MachineModel
from edgesmith.schedule.offload import Offload, Unpack
from edgesmith.targets.hybrid.accelerator import Part


def parts_of(placement: Placement) -> list[Part]:
    nodes = placement.graph.nodes
    return [
        Part(number, tuple(nodes[at] for at in group), *map(tuple, placement.boundary(group)))
        for number, group in enumerate(placement.groups)
    ]


def contract(placement: Placement, parts: Sequence[Part], machine: MachineModel) -> Graph:
    graph, waiting = placement.graph, iter(parts)
    nodes: list[Node] = []
    for unit in placement.units:
        nodes += (
            _offload(next(waiting), machine) if unit[0] in placement.offloaded else [graph.nodes[unit[0]]]
        )
    on_host = {source for node in nodes for source in node.sources}
    on_device = {source for part in parts for node in part.nodes for source in node.sources} - on_host
    moot = [directive for directive in graph.directives if on_device.intersection(directive.sources)]
    notes = [
        f'The directive on "{directive.sources[0]}" was not followed: {placement.name} runs layers of it.'
        for directive in moot
    ]
    return replace(
        graph,
        nodes=nodes,
        directives=[directive for directive in graph.directives if directive not in moot],
        notes=[*graph.notes, *placement.pins.notes, *notes],
    )


def _offload(part: Part, machine: MachineModel) -> list[Node]:
    sizes = [machine.aligned(tensor.nbytes) for tensor in part.outputs[:-1]]
    op = Offload(part.number, part.graph, (0, *itertools.accumulate(sizes)))
    if len(part.outputs) == 1:
        return [Node(op, part.inputs, part.outputs[0])]
    packed = Tensor(f"outputs of partition {part.number}", *op.infer())
    views = [
        Node(Unpack(start, tensor.shape, tensor.dtype), (packed,), tensor)
        for start, tensor in zip(op.starts, part.outputs, strict=True)
    ]
    return [Node(op, part.inputs, packed), *views]
