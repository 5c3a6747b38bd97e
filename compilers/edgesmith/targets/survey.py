"""What a target would do with each node of a model, found without compiling it."""

from collections.abc import Callable, Iterator

from edgesmith.ir import Graph, Node, ops
from edgesmith.options import CompileOptions
from edgesmith.partition.counterparts import counterparts
from edgesmith.passes import DEPLOY, run_passes
from edgesmith.report.graph import numbered_nodes
from edgesmith.report.placement import NodeSupport, SupportReport
from edgesmith.targets import get_target


def survey(graph: Graph, target: str, options: CompileOptions | None = None) -> SupportReport:
    """The graph has been through `passes.CANONICAL`, like the one that `inspect` describes."""
    chosen, options = get_target(target), options or CompileOptions()
    hardware = chosen.hardware(options.hardware)
    deployed = run_passes(graph, DEPLOY)
    found = _with_inner(deployed, lambda each: chosen.survey(each, options))
    own, theirs = numbered_nodes(graph), numbered_nodes(deployed)
    places = counterparts(own, theirs)
    kept = {at for node, at in zip(own, places, strict=True) if at is not None and _alike(node, theirs[at])}
    nodes = [NodeSupport(node=number, device=target, status="free") for number in range(len(own))]
    for number, (node, at) in enumerate(zip(own, places, strict=True)):
        if at is not None:
            nodes[number] = support = found[theirs[at]].model_copy(update={"node": number})
            if support.reason and at in kept and not _alike(node, theirs[at]):
                support.reason = f"It is merged into {theirs[at]}."
    macs = dict(_total_macs(graph, 1))
    weights = [
        macs[node] if graph.macs else each.status != "free" for node, each in zip(own, nodes, strict=True)
    ]
    taken = sum(weight for each, weight in zip(nodes, weights, strict=True) if each.status == "accelerated")
    return SupportReport(
        target=target, hardware=hardware.name, accelerated_share=taken / (sum(weights) or 1), nodes=nodes
    )


def _alike(node: Node, other: Node) -> bool:
    return node.op.title == other.op.title


def _total_macs(graph: Graph, runs: int) -> Iterator[tuple[Node, int]]:
    """Over all of a node's runs. Those of an If or a While go to the nodes inside it."""
    for node in graph.nodes:
        yield node, 0 if node.op.regions else runs * node.macs
        if isinstance(op := node.op, ops.ControlFlow):
            yield from (each for region in op.regions for each in _total_macs(region, runs * op.most_runs))


def _with_inner(graph: Graph, ask: Callable[[Graph], list[NodeSupport]]) -> dict[Node, NodeSupport]:
    """A host takes all that is inside a region. Elsewhere an If or a While has the status of its costliest node."""
    found = dict(zip(graph.nodes, ask(graph), strict=True))
    for node in graph.nodes:
        if not isinstance(op := node.op, ops.ControlFlow):
            continue
        if found[node].status == "host":
            found |= dict.fromkeys(ops.with_inner(node), found[node])
            continue
        inner = {key: value for region in op.regions for key, value in _with_inner(region, ask).items()}
        if coded := [each for each in inner if inner[each].status != "free"]:
            kernels = dict.fromkeys(inner[each].kernel for each in coded if not each.op.regions)
            label = f"{' or '.join(op.roles)}: {', '.join(kernels)}"
            costliest = inner[max(coded, key=lambda each: (each.macs, inner[each].status == "plain"))]
            reason = "" if costliest.status == "accelerated" else f"Inside it: {costliest.reason}"
            found[node] = costliest.model_copy(update={"kernel": label, "reason": reason})
        found |= inner
    return found
