"""Copies a run's new entries into a cache. Its length is clamped, since state that was never reset may hold any."""

from dataclasses import replace

from edgesmith.codegen.expr import apply, clamp
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.codegen.lower.ring import as_frames
from edgesmith.ir import Node, ops
from edgesmith.ir.ops.attention import Heads


@lower_head.register
def _append(op: ops.Append, node: Node, loops: LayerLoops) -> None:
    """The output is at the cache's address, so the older entries are already there."""
    new, y = loops.input(node, 2), as_frames(loops.output, op.axis)
    _, capacity, depth = y.shape
    new, heads = (new, op.heads) if op.heads else (as_frames(new, op.axis), Heads.packed(1, depth))
    given, wanted = (replace(loops.input(node, at), shape=(1,))[0] for at in (1, 3))
    with loops.loop(0, new.shape[0], parallel=True) as row, loops.loop(0, heads.count, parallel=True) as head:
        length = loops.let(clamp(given, 0, capacity), "length")
        count = loops.let(apply("min", clamp(wanted, 0, new.shape[1]), capacity - length), "count")
        with loops.loop(0, count) as entry:
            # entry < count <= capacity - length
            place = loops.let(length + entry, "at", (0, capacity - 1))
            with loops.loop(0, depth, parallel=True) as at:
                value = new[[row, entry, head * heads.stride + heads.start + at]]
                loops.assign(y[[row * heads.count + head, place, at]], value)
