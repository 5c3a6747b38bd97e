"""The Support view of a target that runs every node itself, on a tuned kernel or as plain loops."""

from collections.abc import Callable, Sequence

from edgesmith.codegen.kernel import LoopKernel
from edgesmith.ir import Graph
from edgesmith.kernels.rules import Refusal
from edgesmith.kernels.selection import KernelFamily, select
from edgesmith.report.placement import NodeSupport
from edgesmith.schedule.fuse import fuse_layers
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storages


def survey_kernels(
    graph: Graph,
    device: str,
    families: Sequence[type[KernelFamily]],
    fuses: Callable[[Layer], bool],
    label: Callable[[Layer], str] | None = None,
) -> list[NodeSupport]:
    """For each of the graph's nodes. `label` names a layer's tuned kernel; by default its family does."""
    ids = {node: at for at, node in enumerate(graph.nodes)}
    # Views belong to no layer, and so stay free.
    found = [NodeSupport(node=at, device=device, status="free") for at in ids.values()]
    for layer in fuse_layers(graph, Storages(graph).views, fuses):
        family = select(families, layer)
        for node in layer.nodes:
            support = found[ids[node]]
            if isinstance(family, Refusal):
                own = select(families, Layer((node,)))
                refusal = own if isinstance(own, Refusal) else family
                support.status, support.kernel = "plain", LoopKernel.label
                support.kind, support.reason = refusal.kind, refusal.reason
            else:
                support.status, support.kernel = "accelerated", label(layer) if label else family.name
                support.reason = "" if node is layer.head else f"It is fused onto {layer.head}."
    return found
