"""Transposes and slices, as calls of the runtime's copy."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgesmith.ir import ops
from edgesmith.kernels.layer_rules import unfused
from edgesmith.kernels.rules import rule
from edgesmith.memory.plan import KernelCall
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels.base import VECTOR
from edgesmith.targets.dsp.loadable.base import GenericKernel
from edgesmith.targets.dsp.loadable.flat import computed_parts
from edgesmith.targets.dsp.loadable.records import CallRecord, Invocation, KernelId, LayerRecord

MAX_CALLS = 4096


class Loop(NamedTuple):
    """One loop of a strided copy. Its steps are in bytes."""

    length: int
    source: int
    target: int


class Walk(NamedTuple):
    """A copy in runs of `depth` bytes. One call does the inner loop, for each iteration of the others."""

    start: int
    depth: int
    inner: Loop
    outer: list[Loop]

    @property
    def calls(self) -> int:
        return math.prod(loop.length for loop in self.outer)


def _walk(layer: Layer, first: int, stop: int) -> Walk:
    """The copy that writes output rows [first, stop)."""
    op, x, y = layer.head.op, layer.head.inputs[0], layer.output
    pitches = [math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize for axis in range(x.rank)]
    span, start = layer.operands[0].span, 0
    if isinstance(op, ops.Transpose):
        steps = [pitches[axis] for axis in op.permutation]
    else:
        assert isinstance(op, ops.Slice)
        steps = [step * pitch for step, pitch in zip(op.steps, pitches, strict=True)]
        # With a span, the call's pointer is already at the first row that it reads.
        start = sum(
            op.starts[axis] * pitches[axis] for axis in range(x.rank) if not (span and axis == span.axis)
        )
    shape = list(y.shape)
    if layer.axis is not None:
        shape[layer.axis] = stop - first
        start += 0 if span else first * steps[layer.axis]
    # Innermost axis first. An axis that is contiguous with the loop inside it is merged into that loop.
    loops = [Loop(x.dtype.itemsize, 1, 1)]
    for length, step in zip(shape[::-1], steps[::-1], strict=True):
        last = loops[-1]
        if step == last.length * last.source:
            loops[-1] = last._replace(length=last.length * length)
        elif length > 1:
            loops.append(Loop(length, step, last.length * last.target))
    *outer, inner = sorted(loops[1:]) or [Loop(1, 1, 1)]
    return Walk(start, loops[0].length, inner, outer)


@rule()
def forwards(layer: Layer) -> str | None:
    """positive steps."""
    op = layer.head.op
    return f"step {min(op.steps)}" if isinstance(op, ops.Slice) and min(op.steps, default=1) <= 0 else None


@rule()
def few_calls(layer: Layer) -> str | None:
    """at most 4,096 strided runs of bytes."""
    calls = _walk(layer, 0, layer.rows).calls
    return f"{calls:,} strided runs" if calls > MAX_CALLS else None


class StridedCopy(GenericKernel):
    name = "strided copy"
    label = "generic copy"
    heads = (ops.Transpose, ops.Slice)
    rules = (computed_parts, forwards, unfused, few_calls)

    def cost(self, rows: int) -> float:
        walk = _walk(self.layer, 0, rows)
        run = 4 if walk.depth == 1 else 20 + 3 * walk.depth / VECTOR
        return walk.calls * (40 + walk.inner.length * run)

    def invocations(self, call: KernelCall[GenericKernel]) -> Iterator[Invocation]:
        start, depth, inner, outer = _walk(self.layer, call.first, call.stop)
        record = LayerRecord(KernelId.COPY, depth=depth, channels=inner.target, width=inner.source)
        for turns in np.ndindex(*(loop.length for loop in outer)):
            source = start + sum(turn * loop.source for turn, loop in zip(turns, outer, strict=True))
            target = sum(turn * loop.target for turn, loop in zip(turns, outer, strict=True))
            yield record, CallRecord(0, inner.length, call.output + target, call.operands[0] + source)
