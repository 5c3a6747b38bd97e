"""Masks the padding of a ranged axis."""

from edgesmith.codegen.expr import number, select
from edgesmith.codegen.lower.compaction import in_use
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.ir import Node, ops


@lower_head.register
def _mask_padding(op: ops.MaskPadding, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    used = in_use(loops, node, 1, x.shape[op.axis])
    with loops.each_output() as index:
        loops.write(index, select(index[op.axis] < used, x[index], number(op.fill, x.dtype)))
