"""Runs the small kernels of a region as one work-group. Where all are small, its loop or branch is in there too."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import cast

import numpy as np

from edgesmith.ir import Tensor, ops
from edgesmith.schedule.storage import Storage
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import CachePolicyKernel
from edgesmith.targets.opencl.kernel import STATUS, Kernel, Launch, MemoryAccess, RegionCall, Views
from edgesmith.targets.opencl.kernels.chain import BARRIER, MAX_MACS, ChainKernel, chain_items, storages_of
from edgesmith.targets.opencl.regions.copies import CopyKernel
from edgesmith.targets.opencl.regions.nest import Item, Nest, walk
from edgesmith.targets.opencl.views import StatusView

# For one layer: the most multiply-accumulates, and elements, that one compute unit gets through in a launch's time.
LIMITS = {"gpu": (MAX_MACS, 2**14), "cpu": (2**19, 2**16)}
# These read only as much as they write.
_SPARSE_READERS = (ops.Gather, ops.GatherElements, ops.Slice)


def is_small(kernel: Kernel, context: Context) -> bool:
    if not context.options.optimize or kernel.pipe or isinstance(kernel, CachePolicyKernel | RegionCall):
        return False
    if kernel.is_ranged:
        return False
    # All items must reach each barrier.
    if kernel.has_barrier and (kernel.can_fail or (kernel.items, kernel.groups) != (chain_items(context), 1)):
        return False
    macs, elements = LIMITS[context.hardware.kind]
    if isinstance(kernel, CopyKernel):
        return kernel.size <= elements
    for head in (layer.head for layer in kernel.layers if not isinstance(layer.head.op, ops.ControlFlow)):
        read = () if isinstance(head.op, _SPARSE_READERS) else head.inputs
        if head.macs > macs or any(x.size > elements for x in (*read, *head.outputs) if not x.is_constant):
            return False
    return True


def count_uses(items: Sequence[Item], context: Context) -> Counter[Storage]:
    return Counter(x for stage in _stages(items).values() for x in storages_of(stage, context))


def merged(items: Sequence[Item], uses: Counter[Storage], context: Context) -> list[Item]:
    """`uses` counts over the whole run."""

    def fits(item: Item) -> bool:
        launches = (each for each in walk([item]) if isinstance(each, Launch))
        return all(len(x.groups) == x.kernel.groups and is_small(x.kernel, context) for x in launches)

    def inside(item: Item) -> Item:
        if isinstance(item, Launch):
            return item
        body, otherwise = (merged(each, uses, context) for each in (item.body, item.otherwise))
        return Nest(body, item.steps, item.condition, otherwise)

    result: list[Item] = []
    for are_small, group in itertools.groupby(items, fits):
        run = list(group)
        if are_small and len(list(walk(run))) > 1:
            result.append(Launch.whole(SerialKernel(run, uses, context)))
        else:
            result += map(inside, run)
    return result


class _Test(Kernel):
    """Stands for a nest among the stages: its body is the condition, as an expression."""

    family = "test"
    groups = items = 1

    def __init__(self, condition: Tensor | None) -> None:
        super().__init__()
        self.inputs = {"x": condition} if condition else {}

    def body(self, views: Views) -> str:
        return views["x"].load("0")

    def accesses(self, group: int) -> list[MemoryAccess]:
        return [MemoryAccess.of(name, False, np.array(0)) for name in self.inputs]


def _stages(items: Sequence[Item]) -> dict[Item, Kernel]:
    return {x: x.kernel if isinstance(x, Launch) else _Test(x.condition) for x in walk(items)}


def _macs(items: Sequence[Item]) -> int:
    return sum(
        x.kernel.macs if isinstance(x, Launch) else max(x.steps * _macs(x.body), _macs(x.otherwise))
        for x in items
    )


class SerialKernel(ChainKernel):
    """On a CPU it has one work-item, and so no barrier."""

    def __init__(self, items: Sequence[Item], uses: Counter[Storage], context: Context) -> None:
        self._items, self._stage_of = items, _stages(items)
        super().__init__(list(self._stage_of.values()), uses, context)
        self.macs, self.can_fail = _macs(items), any(stage.can_fail for stage in self.stages)
        self.takes_half, self.tuned = False, any(stage.tuned for stage in self.stages)
        self.registers = max(stage.registers for stage in self.stages)
        if nest := next((item for item in items if isinstance(item, Nest)), None):
            self.family = "branch" if nest.otherwise else "loop"
            self.reason = f"Its layers are small, so one launch runs the whole {self.family}."

    def stage_views(self, stage: Kernel, views: Views) -> Views:
        own = super().stage_views(stage, views)
        if not stage.can_fail:
            return own
        # A work-item that fails must still reach the barriers.
        status = views[STATUS]
        leave = f"goto {self._label(stage)};" if self.has_barrier else "return;"
        return {**own, STATUS: StatusView(status.pointer, status.dtype, status.alignment, leave=leave)}

    def stage_end(self, stage: Kernel) -> str:
        return f"{self._label(stage)}:;" if stage.can_fail and self.has_barrier else ""

    def _label(self, stage: Kernel) -> str:
        return f"es_failed{self.stages.index(stage)}"

    def statements(self, views: Views) -> list[str]:
        return self._block(self._items, views)

    def _block(self, items: Sequence[Item], views: Views) -> list[str]:
        lines: list[str] = []
        for is_nest, run in itertools.groupby(items, lambda item: isinstance(item, Nest)):
            if is_nest:
                lines += [line for nest in run for line in self._nest(cast(Nest, nest), views)]
            else:
                lines += self.in_order([self._stage_of[launch] for launch in run], views)
        return lines

    def _nest(self, nest: Nest, views: Views) -> list[str]:
        """The barriers also keep a condition from changing until every item has read it."""
        test, barrier = self._stage_of[nest], [BARRIER] * self.has_barrier
        holds = test.body(self.stage_views(test, views)) if nest.condition else ""
        body = [*barrier * bool(holds), *self._block(nest.body, views), *barrier]
        if nest.otherwise:
            otherwise = [*barrier, *self._block(nest.otherwise, views), *barrier]
            return [*barrier, f"if ({holds}) {{", *body, "} else {", *otherwise, "}"]
        head = f"for (int es_step = 0; es_step < {nest.steps}{f' && {holds}' * bool(holds)}; es_step++) {{"
        return [*barrier, "#pragma unroll 1", head, *body, "}", *barrier * bool(holds)]
