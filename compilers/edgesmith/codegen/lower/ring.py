"""Copies whole frames into and out of a ring. A position is clamped, since state that was never reset may hold any."""

import math
from dataclasses import replace

from edgesmith.codegen.expr import clamp, select
from edgesmith.codegen.loops import Memory
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.ir import Node, ops


def as_frames(memory: Memory, axis: int) -> Memory:
    """As [outer, frames, inner]."""
    shape = memory.shape
    return replace(memory, shape=(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))


@lower_head.register
def _ring_write(op: ops.RingWrite, node: Node, loops: LayerLoops) -> None:
    """The output is at the ring's address, so the older frames are already there."""
    x, y = as_frames(loops.input(node, 2), op.axis), as_frames(loops.output, op.axis)
    (outer, length, inner), count = y.shape, x.shape[1]
    x, y = replace(x, shape=(outer, count * inner)), replace(y, shape=(outer, length * inner))
    with loops.loop(0, outer, parallel=True) as row:
        start = loops.let(clamp(loops.input(node, 1)[op.slot], 0, length - count) * inner, "at")
        with loops.loop(0, count * inner, parallel=True) as at:
            loops.assign(y[[row, start + at]], x[[row, at]])


@lower_head.register
def _ring_read(op: ops.RingRead, node: Node, loops: LayerLoops) -> None:
    ring, y = as_frames(loops.input(node, 0), op.axis), as_frames(loops.output, op.axis)
    outer, length, inner = ring.shape
    with loops.nest((outer, *op.counts)) as (row, i, j):
        position = clamp(loops.input(node, 1)[op.slot], 0, length - 1)
        place = loops.let(position + (i * op.steps[0] + j * op.steps[1] + op.first), "at")
        # Offsets are less than a turn either way, so one correction at each end brings a place into the ring.
        if op.offsets.min() < 0:
            place = loops.let(select(place < 0, place + length, place), "at")
        if op.offsets.max() > 0:
            place = select(place >= length, place - length, place)
        place = loops.let(place, "at", (0, length - 1))
        with loops.loop(0, inner, parallel=True) as at:
            loops.assign(y[[row, i * op.counts[1] + j, at]], ring[[row, place, at]])
