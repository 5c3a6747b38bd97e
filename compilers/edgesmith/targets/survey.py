"""What a target would do with each node of a model, found without compiling it."""

from edgesmith.ir import Graph
from edgesmith.options import CompileOptions
from edgesmith.partition.counterparts import counterparts
from edgesmith.passes import DEPLOY, run_passes
from edgesmith.report.placement import NodeSupport, SupportReport
from edgesmith.targets import get_target


def survey(graph: Graph, target: str, options: CompileOptions | None = None) -> SupportReport:
    """The graph has been through `passes.CANONICAL`, like the one that `inspect` describes."""
    chosen, options = get_target(target), options or CompileOptions()
    hardware = chosen.hardware(options.hardware)
    deployed = run_passes(graph, DEPLOY)
    found = chosen.survey(deployed, options)
    nodes = [
        NodeSupport(node=node, device=target, status="free")
        if at is None
        else found[at].model_copy(update={"node": node})
        for node, at in enumerate(counterparts(graph.nodes, deployed.nodes))
    ]
    weights = [graph.nodes[each.node].macs if graph.macs else each.status != "free" for each in nodes]
    taken = sum(weight for each, weight in zip(nodes, weights, strict=True) if each.status == "accelerated")
    return SupportReport(
        target=target, hardware=hardware.name, accelerated_share=taken / (sum(weights) or 1), nodes=nodes
    )
