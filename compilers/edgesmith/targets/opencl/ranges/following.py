"""Tells the liveness analysis where kernels stop at a run's true sizes."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from edgesmith.codegen.lower import lower
from edgesmith.ir import Node, ops
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernels.fourier import fits_a_group


def with_liveness(context: Context) -> Context:
    def follows(node: Node, axes: Collection[int]) -> Mapping[int, int]:
        """A convolution mixes no garbage into a live pixel, since Winograd's method is for whole images only."""
        if isinstance(node.op, ops.Conv):
            return dict.fromkeys(axes, 0)
        layer = Layer((node,))
        if not axes or node.op.regions or node.op.updates_state or fits_a_group(layer, context):
            return {}
        return dict.fromkeys(lower(layer, split=False, whole_operands=True, limits=axes).limited, 0)

    return replace(context, liveness=Liveness(context.graph, follows)) if context.graph.ranges else context
