"""Rotary position embeddings, one head at a time."""

from edgesmith.codegen.expr import Expr
from edgesmith.codegen.lower.layer_loops import LayerLoops, broadcast_load, lower_head
from edgesmith.ir import Node, ops


@lower_head.register
def _rotary(op: ops.Rotary, node: Node, loops: LayerLoops) -> None:
    heads, (x, cos, sin) = op.heads, (loops.input(node, at) for at in range(3))
    with loops.each_output(skip=[2]) as (sample, token, _), loops.loop(0, heads.count, True) as head:

        def read(channel: Expr) -> Expr:
            return x[[sample, token, head * heads.stride + heads.start + channel]]

        def write(channel: Expr, value: Expr) -> None:
            loops.write([sample, token, head * heads.depth + channel], value)

        for own, other in (op.pairs, op.pairs[::-1]):
            with loops.loop(0, op.rotated // 2, parallel=True) as pair:
                channel, partner = (pair * side.step + side.start for side in (own, other))
                entry = [sample, token, channel if cos.shape[2] == op.rotated else pair]
                along = read(channel) * broadcast_load(cos, entry)
                across = read(partner) * broadcast_load(sin, entry)
                write(channel, along + across if own.start else along - across)
        if op.rotated < heads.depth:
            with loops.loop(op.rotated, heads.depth, parallel=True) as channel:
                write(channel, read(channel))
