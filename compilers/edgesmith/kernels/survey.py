"""The Support view of a target that runs every node itself, on a tuned kernel, as vectors or as scalar loops."""

from collections.abc import Callable, Sequence

from edgesmith.ir import Graph
from edgesmith.kernels.rules import Refusal
from edgesmith.kernels.selection import KernelChoice, KernelFamily, select
from edgesmith.report.placement import NodeSupport
from edgesmith.schedule.fuse import fuse_layers
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storages


def survey_kernels(
    graph: Graph,
    device: str,
    families: Sequence[type[KernelFamily]],
    fuses: Callable[[Layer], bool],
    choice: Callable[[Layer], KernelChoice],
) -> list[NodeSupport]:
    """For each of the graph's nodes."""
    ids = {node: at for at, node in enumerate(graph.nodes)}
    # Views belong to no layer, and so stay free.
    found = [NodeSupport(node=at, device=device, status="free") for at in ids.values()]
    for layer in fuse_layers(graph, Storages(graph).views, lambda x: not x.head.op.regions and fuses(x)):
        if layer.head.op.regions:  # it has no kernel, and is judged by what is inside it
            continue
        family, chosen = select(families, layer), choice(layer)
        for node in layer.nodes:
            support = found[ids[node]]
            if isinstance(family, Refusal) and not chosen.has_vectors:
                own = select(families, Layer((node,)))
                refusal = own if isinstance(own, Refusal) else family
                support.status, support.kernel = "plain", chosen.label
                support.kind, support.reason = refusal.kind, f"{refusal.reason} {chosen.why_scalar}".strip()
                if refusal is family and node is not layer.head:
                    support.reason = f"It is fused onto {layer.head}, which runs as plain loops."
            else:
                support.status, support.kernel = "accelerated", chosen.label
                support.reason = "" if node is layer.head else f"It is fused onto {layer.head}."
    return found
