"""The time of nodes that no build holds, from the target's `node_costs`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from edgesmith.ir import Graph, Node, Port
from edgesmith.options import CompileOptions
from edgesmith.partition.pins import HOST
from edgesmith.targets.base import Hardware, Target


class Workload(NamedTuple):
    """A node to be priced on its own."""

    node: Node
    runs: float  # in one inference
    in_region: bool  # of an If or a While, which run on one thread of the host
    sources: tuple[str, ...]  # the names by which the user may have pinned it


def estimate_ms(loads: Sequence[Workload], options: CompileOptions, target: Target[Hardware]) -> float | None:
    """Each node where it is quicker, with one launch for all; or else everything on the host."""
    hosted = mixed = launch = 0.0
    for in_region in {load.in_region for load in loads}:
        named = {f"load {at}": load for at, load in enumerate(loads) if load.in_region == in_region}
        chosen = options.model_copy(update={"threads": 1}) if in_region else options
        if not (costs := target.node_costs(_apart(named), chosen)):
            return None
        weights = sum(
            x.nbytes * (1 if in_region else load.runs)
            for load in named.values()
            for x in load.node.inputs
            if x.is_constant
        )
        hosted, launch = hosted + weights * costs.weight_byte, costs.launch
        mixed += weights * costs.weight_byte
        load = next(reversed(named.values()))
        # A node that the target adds belongs to the load that it leads to.
        for node in reversed(list(costs.host)):
            load = named.get(node.name, load)
            stays = in_region or HOST in map(options.pins.get, load.sources)
            hosted += load.runs * costs.host[node]
            mixed += load.runs * (costs.host[node] if stays else costs.quickest(node))
    return min(hosted, mixed + launch)


def _apart(named: dict[str, Workload]) -> Graph:
    """A graph in which no node reads another's output."""
    nodes = [
        Node(load.node.op, load.node.inputs, tuple(map(replace, load.node.outputs)), (name,))
        for name, load in named.items()
    ]
    given = dict.fromkeys(x for node in nodes for x in node.inputs if not x.is_constant)
    made = [y for node in nodes for y in node.outputs]
    return Graph(nodes, [Port.of(x.name, x) for x in given], [Port.of(y.name, y) for y in made])
