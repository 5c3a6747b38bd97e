"""Estimates a ranged network's time at each size, and finds the steps that run at a bound."""

import math
from collections.abc import Mapping, Sequence

from edgesmith.codegen.kernel import Kernel
from edgesmith.ir import ops
from edgesmith.ir.extents.size import value_at
from edgesmith.ir.ranges import LAST_ROW_ONLY, Range, sample_sizes
from edgesmith.memory.plan import Plan
from edgesmith.report.models import StepInfo
from edgesmith.report.ranges import RangeInfo, TimeAtSize
from edgesmith.schedule.block import Block
from edgesmith.targets.c.extents import RunTimeExtents

_POINTS = 7
_NAMED_STEPS = 5


class RangeTiming:
    def __init__(self, plan: Plan[Kernel], steps: Sequence[StepInfo], clock_mhz: float | None) -> None:
        self._plan, self._steps, self._clock_mhz = plan, steps, clock_mhz
        self._extents = RunTimeExtents(plan)

    def ranges(self) -> list[RangeInfo]:
        graph, addresses = self._plan.graph, self._plan.addresses
        states = {state.current for state in graph.states}
        return [
            RangeInfo(
                name=each.name,
                low=each.low,
                high=each.high,
                parts=list(each.parts),
                offset=each.offset,
                state_offset=addresses[each.tensor] if each.tensor and each.tensor in states else None,
                times=[] if each.parts else self._times(each),
            )
            for each in graph.ranges
            if each.name != LAST_ROW_ONLY
        ]

    def marked_steps(self) -> list[StepInfo]:
        marked = []
        for step, info in zip(self._plan.steps, self._steps, strict=True):
            axes = sorted(
                {axis for kernel in step.block.kernels for axis in self._extents.work[kernel].at_bound}
            )
            reason = f"It runs at the bound of axis {' and '.join(map(str, axes))}. {info.reason}".strip()
            marked.append(info.model_copy(update={"at_bound": True, "reason": reason}) if axes else info)
        return marked

    def notes(self) -> list[str]:
        steps = sorted(
            (x for x in self.marked_steps() if x.at_bound), key=lambda x: -(x.estimated_cycles or 0)
        )
        if not steps:
            return []
        share = sum(x.estimated_cycles or 0 for x in steps) / max(
            sum(x.estimated_cycles or 0 for x in self._steps), 1
        )
        names = ", ".join(f'"{step.name}"' for step in steps[:_NAMED_STEPS]) + ", …" * (
            len(steps) > _NAMED_STEPS
        )
        return [
            f"{len(steps)} of {len(self._steps)} steps run at the bound of a ranged axis, whatever its size. They take "
            f"an estimated {share:.1%} of the longest run: {names}."
        ]

    def _times(self, along: Range) -> list[TimeAtSize]:
        ranges, start = self._plan.graph.ranges, max(along.low, 1)
        spaced = (round(start * (along.high / start) ** (at / (_POINTS - 1))) for at in range(_POINTS))
        rounder = (min(max(2 ** round(math.log2(size)), along.low), along.high) for size in spaced)
        times = []
        for size in sorted({along.low, *rounder, along.high}):
            sizes = sample_sizes(ranges, {along.name: size}, 0)
            if all(each.low <= sizes[each.name] <= each.high for each in ranges):
                steps = zip(self._plan.steps, self._steps, strict=True)
                cycles = sum(
                    (info.estimated_cycles or 0) * self._share(step.block, sizes) for step, info in steps
                )
                latency = cycles / (self._clock_mhz * 1e3) if self._clock_mhz else None
                times.append(TimeAtSize(size=size, cycles=round(cycles), latency_ms=latency))
        return times

    def _share(self, block: Block[Kernel], sizes: Mapping[str, int]) -> float:
        """Of the block's time at the bounds."""
        parts = 1 if block.stream or len(block.kernels) > 1 else -(-block.layers[0].rows // block.height)
        whole = sum(kernel.cost(-(-kernel.layer.rows // parts)) for kernel in block.kernels)
        return sum(self._cost(kernel, parts, sizes) for kernel in block.kernels) / whole if whole else 1

    def _cost(self, kernel: Kernel, parts: int, sizes: Mapping[str, int]) -> float:
        layer, work = kernel.layer, self._extents.work[kernel]
        rows = value_at(work.rows.stop - work.rows.first, sizes) if work.rows else layer.rows
        share = math.prod(
            value_at(stop, sizes) / layer.output.shape[axis] for axis, stop in work.stops.items()
        )
        return kernel.cost(-(-rows // parts)) * share * self._counted_share(kernel, sizes) if rows > 0 else 0

    def _counted_share(self, kernel: Kernel, sizes: Mapping[str, int]) -> float:
        """For the operators that are given a count, and do no more than that asks."""
        head, sizes_in = kernel.layer.head, self._extents.liveness.sizes_in
        if isinstance(head.op, ops.Attention) and head.op.is_sized(head.inputs):
            counts, bound = sizes_in(head.inputs[-1]), head.inputs[1].shape[-2]
        elif isinstance(head.op, ops.Append):
            counts, bound = sizes_in(head.inputs[3]), head.op.entries(head.inputs[2])[head.op.axis]
        else:
            return 1
        return value_at(counts[-1], sizes) / bound if counts else 1
