"""Copies to fixed places."""

from contextlib import ExitStack
from dataclasses import replace

from edgesmith.codegen.expr import Expr, number
from edgesmith.codegen.lower.layer_loops import LayerLoops, broadcast_load, lower_head, replaced
from edgesmith.ir import Node, ops


@lower_head.register
def _reshape(op: ops.Reshape, node: Node, loops: LayerLoops) -> None:
    x = replace(loops.input(node, 0), shape=op.shape)
    with loops.each_output() as index:
        loops.write(index, x[index])


@lower_head.register
def _transpose(op: ops.Transpose, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    with loops.each_output() as index:
        loops.write(index, x[[index[op.permutation.index(axis)] for axis in range(len(index))]])


@lower_head.register
def _slice(op: ops.Slice, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    with loops.each_output() as index:
        loops.write(
            index, x[[at * step + start for at, start, step in zip(index, op.starts, op.steps, strict=True)]]
        )


@lower_head.register
def _broadcast(op: ops.Broadcast, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    with loops.each_output() as index:
        loops.write(index, broadcast_load(x, index))


@lower_head.register
def _concat(op: ops.Concat, node: Node, loops: LayerLoops) -> None:
    with loops.each_output(skip=range(op.axis, node.output.rank)) as index:
        outer, start = index[: op.axis], 0
        for position, tensor in enumerate(node.inputs):
            x = loops.input(node, position)
            with loops.nest(tensor.shape[op.axis :]) as inner:
                source = [*outer, *inner]
                loops.write(replaced(source, op.axis, inner[0] + start), x[source])
            start += tensor.shape[op.axis]


@lower_head.register
def _pad(op: ops.Pad, node: Node, loops: LayerLoops) -> None:
    x = loops.input(node, 0)
    with loops.each_output() as index:
        value = loops.mutable(number(op.value, x.dtype))
        with ExitStack() as stack:
            axes = zip(index, op.before, x.shape, strict=True)
            source: list[Expr] = [
                stack.enter_context(loops.within(at - lead, size)) for at, lead, size in axes
            ]
            loops.assign(value, x[source])
        loops.write(index, value)
