"""Runs independent branches at once, as two ranges of one launch's work-groups."""

from collections.abc import Sequence

from edgesmith.ir import Graph, Node, Tensor
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import HorizontalFusion
from edgesmith.targets.opencl.dependent.fusion import REACH
from edgesmith.targets.opencl.dependent.patterns import Dataflow
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.choose import family_of
from edgesmith.targets.opencl.kernels.gemm import ProductKernel

# Past this many work-groups for each compute unit, a launch costs little beside the kernel's own time.
_BUSY = 8
# How far down its ranking a product looks for a schedule that can share a launch.
_ALTERNATIVES = 60


def shallow_first(graph: Graph) -> list[Node]:
    """The nodes by depth. A residual add joins its later producer, so this leaves a shortcut independent."""
    depths: dict[Tensor, int] = {}
    for node in graph.nodes:
        depth = 1 + max((depths.get(tensor, 0) for tensor in node.inputs), default=0)
        depths.update(dict.fromkeys(node.outputs, depth))
    return sorted(graph.nodes, key=lambda node: depths[node.outputs[0]])


def fuse_horizontally(kernels: Sequence[Kernel], context: Context) -> list[Kernel]:
    flow, result = Dataflow(kernels, context.buffers), dict(enumerate(kernels))
    joined: dict[int, int] = {}  # the earlier kernel whose launch each has joined
    for at, kernel in enumerate(kernels):
        for later in range(at + 1, min(at + REACH, len(kernels))) if at in result else ():
            between = (n for n in range(at, later) if not (kernel.is_ranged and joined.get(n, n) < at))
            is_free = later in result and not any(flow.conflict(n, later) for n in between)
            if is_free and (both := _joined(kernel, kernels[later], context)):
                result[at], joined[later] = both, at
                del result[later]
                if not (kernel := both).is_ranged:  # a decoder's step has three small products side by side
                    break
    return list(result.values())


def _joined(one: Kernel, other: Kernel, context: Context) -> HorizontalFusion | None:
    """The kernel with more MACs goes first and keeps its schedule; the other may be retiled to fit."""
    small, large = sorted((one, other), key=lambda kernel: kernel.macs)
    if small.fewest_groups(context) > _BUSY * context.hardware.compute_units:
        return None
    if not (small.fewest_groups(context) and large.fewest_groups(context)):
        return None
    if HorizontalFusion.takes(large, small):
        return HorizontalFusion(large, small)
    family = isinstance(small, ProductKernel) and family_of(small.layers[-1], context)
    if family and small.outputs["y"] is small.layers[-1].output:
        for schedule in family.candidates()[:_ALTERNATIVES]:
            if schedule["parts"] == 1 and not schedule["winograd"]:
                (retiled,) = family.kernels(schedule)
                if HorizontalFusion.takes(large, retiled):
                    return HorizontalFusion(large, retiled)
    return None
