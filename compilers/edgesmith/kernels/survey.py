"""The Support view of a target that runs every node itself, on a tuned kernel, as vectors or as scalar loops."""

from collections.abc import Callable, Sequence

from edgesmith.codegen.kernel import Kernel, LoopKernel
from edgesmith.codegen.vector.kernel import VectorKernel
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
    kernel: Callable[[Layer], Kernel] | None = None,
) -> list[NodeSupport]:
    """For each of the graph's nodes. A C target gives `kernel`, which names a layer's and may vectorise its loops."""
    ids = {node: at for at, node in enumerate(graph.nodes)}
    # Views belong to no layer, and so stay free.
    found = [NodeSupport(node=at, device=device, status="free") for at in ids.values()]
    for layer in fuse_layers(graph, Storages(graph).views, fuses):
        family, chosen = select(families, layer), kernel and kernel(layer)
        has_vectors = isinstance(chosen, VectorKernel) and chosen.dialect.lanes > 1
        label = chosen.label if chosen else LoopKernel.label if isinstance(family, Refusal) else family.name
        for node in layer.nodes:
            support = found[ids[node]]
            if isinstance(family, Refusal) and not has_vectors:
                own = select(families, Layer((node,)))
                refusal = own if isinstance(own, Refusal) else family
                support.status, support.kernel = "plain", label
                support.kind, support.reason = refusal.kind, refusal.reason
            else:
                support.status, support.kernel = "accelerated", label
                support.reason = "" if node is layer.head else f"It is fused onto {layer.head}."
    return found
