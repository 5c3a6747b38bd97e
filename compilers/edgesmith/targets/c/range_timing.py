"""Estimates a ranged network's time at each size, and finds the steps that run at a bound."""

import math
from collections.abc import Mapping, Sequence

from edgesmith.codegen.kernel import Kernel
from edgesmith.ir import Node, Tensor, ops
from edgesmith.ir.extents.size import Size, value_at
from edgesmith.ir.ranges import Range, sample_sizes
from edgesmith.memory.plan import Plan
from edgesmith.report.models import StepInfo
from edgesmith.report.ranges import RangeInfo, TimeAtSize
from edgesmith.schedule.block import Block
from edgesmith.targets.c.extents import RunTimeExtents
from edgesmith.targets.reporting import range_infos

_POINTS = 9
_NAMED_STEPS = 5
# Of the longest run. A quicker step that is whole in every run is arithmetic on sizes, or works on a reduced tensor.
_LEAST_SHARE = 1e-3


class RangeTiming:
    def __init__(self, plan: Plan[Kernel], steps: Sequence[StepInfo], clock_mhz: float | None) -> None:
        self._plan, self._steps, self._clock_mhz = plan, steps, clock_mhz
        self._extents = RunTimeExtents(plan)

    def ranges(self) -> list[RangeInfo]:
        return range_infos(self._plan.graph, self._plan.addresses, self._times)

    def marked_steps(self) -> list[StepInfo]:
        least = _LEAST_SHARE * sum(info.estimated_cycles or 0 for info in self._steps)
        marked = []
        for step, info in zip(self._plan.steps, self._steps, strict=True):
            kernels = step.block.kernels
            axes = sorted({axis for kernel in kernels for axis in self._extents.work[kernel].at_bound})
            if axes or (any(map(self._is_always_whole, kernels)) and (info.estimated_cycles or 0) > least):
                along = f" of axis {' and '.join(map(str, axes))}" if axes else ""
                reason = f"It runs at the bound{along}. {info.reason}".strip()
                marked.append(info.model_copy(update={"at_bound": True, "reason": reason}))
            else:
                marked.append(info)
        return marked

    def _is_always_whole(self, kernel: Kernel) -> bool:
        """Whether a reader, or the layer itself, needs all of a ranged tensor."""
        head, work = kernel.layer.head, self._extents.work[kernel]
        is_ranged = any(name in self._plan.graph.varying_sources for name in head.sources)
        is_pick = isinstance(head.op, ops.Gather | ops.Slice) and head.output.size * 2 <= head.inputs[0].size
        return is_ranged and not (work.rows or work.stops or is_pick or self._counts(head))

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
        share *= math.prod(value_at(count, sizes) / bound for count, bound in self._counts(layer.head))
        return kernel.cost(-(-rows // parts)) * share if rows > 0 else 0

    def _counts(self, node: Node) -> list[tuple[Size, int]]:
        """Those that an operator is given, and to which its work is proportional, each with its bound."""
        op, inputs = node.op, node.inputs
        given: list[tuple[Tensor, int]] = []
        if isinstance(op, ops.Attention) and op.is_sized(inputs):
            given = [(inputs[-1], inputs[1].shape[-2])]
        elif isinstance(op, ops.Append):
            given = [(inputs[3], op.entries(inputs[2])[op.axis])]
        elif isinstance(op, ops.CountedReduce):
            given = [(count, inputs[0].shape[axis]) for count, axis in zip(inputs[1:], op.axes, strict=True)]
        elif isinstance(op, ops.While) and op.conditional:
            given = [(x, op.steps) for x in inputs[1 : op.carried] if not x.is_constant and x.size == 1][:1]
        return [(sizes[-1], bound) for x, bound in given if (sizes := self._extents.liveness.sizes_in(x))]
