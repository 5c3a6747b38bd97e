"""Runs a sequence of tiny kernels as one work-group, since on a GPU each launch would cost more than its work."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from edgesmith.ir import Tensor
from edgesmith.schedule.storage import Storage
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.views import View, cl_type

MAX_STAGES = 16
# The most multiply-accumulates, and elements read or written, for which chaining beats a launch.
MAX_MACS = 2**16
MAX_ELEMENTS = 2**11
ITEMS = 512
_ALIGNMENT = 64
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"


def chain_items(context: Context) -> int:
    """The work-items of a chain, or 0 where there are to be none."""
    hardware = context.hardware
    return min(ITEMS, hardware.max_work_items) if context.options.optimize and hardware.kind == "gpu" else 0


def chained(kernels: Sequence[Kernel], context: Context) -> list[Kernel]:
    items = chain_items(context)
    runs: list[list[Kernel]] = []
    for kernel in kernels:
        joins = runs and len(runs[-1]) < MAX_STAGES and _fits(runs[-1][-1], items) and _fits(kernel, items)
        runs += [] if joins else [[]]
        runs[-1].append(kernel)
    uses = Counter(storage for kernel in kernels for storage in storages_of(kernel, context))
    return [run[0] if len(run) == 1 else ChainKernel(run, uses, context) for run in runs]


def is_tiny(macs: int, tensors: Sequence[Tensor]) -> bool:
    return macs <= MAX_MACS and all(tensor.size <= MAX_ELEMENTS for tensor in tensors)


def _fits(kernel: Kernel, items: int) -> bool:
    """All items must reach each barrier, so a kernel that has any must fill the chain's group exactly."""
    if (
        not items
        or kernel.can_fail
        or kernel.is_ranged
        or not is_tiny(kernel.macs, [*kernel.inputs.values(), *kernel.outputs.values()])
    ):
        return False
    return not kernel.has_barrier or (kernel.items == items and kernel.groups == 1)


def storages_of(kernel: Kernel, context: Context) -> list[Storage]:
    return context.buffers.of([*kernel.inputs.values(), *kernel.outputs.values()])


class ChainKernel(Kernel):
    """Tensors that no other kernel uses stay in local memory, while there is room."""

    family = "chain"
    groups = 1

    def __init__(self, stages: list[Kernel], uses: Counter[Storage], context: Context) -> None:
        super().__init__(*dict.fromkeys(layer for stage in stages for layer in stage.layers))
        self.stages, self._context = stages, context
        self.has_barrier = bool(chain_items(context))
        self.items, self.macs = chain_items(context) or 1, sum(stage.macs for stage in stages)
        self.takes_half = all(stage.takes_half for stage in stages)
        self.reason = f"{len(self.layers)} small layers share one launch."
        self.local_bytes = _aligned(max(stage.local_bytes for stage in stages))
        self._local: dict[Storage, int] = {}
        outer = context.buffers.outer()
        for storage, count in Counter(x for stage in stages for x in storages_of(stage, context)).items():
            fits = self.local_bytes + _aligned(storage.size) < context.hardware.local_bytes
            if self.has_barrier and fits and count == uses[storage] and storage not in outer:
                self._local[storage] = self.local_bytes
                self.local_bytes += _aligned(storage.size)
        for at, stage in enumerate(stages):
            self.constants |= {f"s{at}_{name}": data for name, data in stage.constants.items()}
            for own, theirs in ((self.inputs, stage.inputs), (self.outputs, stage.outputs)):
                own.update({f"s{at}_{name}": x for name, x in theirs.items() if not self._local_view(x)})

    def _local_view(self, tensor: Tensor) -> View | None:
        storage, offset = self._context.buffers.locate(tensor)
        if storage not in self._local:
            return None
        start = self._local[storage] + offset
        pointer = f"((local {cl_type(tensor.dtype)} *)(es_chain + {start}))"
        return View(pointer, tensor.dtype, math.gcd(start, _ALIGNMENT), "local")

    def body(self, views: Views) -> str:
        return "\n".join(["local uchar *const es_chain = shared;", *self.statements(views)])

    def statements(self, views: Views) -> list[str]:
        return self.in_order(self.stages, views)

    def stage_views(self, stage: Kernel, views: Views) -> Views:
        at = self.stages.index(stage)
        return {name: views[f"s{at}_{name}"] for name in stage.constants} | {
            name: self._local_view(x) or views[f"s{at}_{name}"]
            for name, x in (stage.inputs | stage.outputs).items()
        }

    def stage_end(self, stage: Kernel) -> str:
        """What follows each job of a stage."""
        return ""

    def in_order(self, stages: Sequence[Kernel], views: Views) -> list[str]:
        """With a barrier between stages that depend on each other."""
        lines = []
        written: set[Storage] = set()
        seen: set[Storage] = set()
        pools = False
        for stage in stages:
            touched, made = (
                set(storages_of(stage, self._context)),
                set(self._context.buffers.of(stage.outputs.values())),
            )
            if touched & written or made & seen or (pools and stage.has_barrier):
                lines += [BARRIER] * self.has_barrier
                written, seen, pools = set(), set(), False
            written, seen, pools = written | made, seen | touched, pools or stage.has_barrier
            lines.append(self._stage(stage, self.stage_views(stage, views)))
        return lines

    def _stage(self, stage: Kernel, views: Views) -> str:
        if stage.has_barrier:
            return stage.inline(views, "0")
        if not self.has_barrier:
            groups, items = (
                f"for (int {x} = 0; {x} < {n}; {x}++)"
                for x, n in (("es_g", stage.groups), ("es_i", stage.items))
            )
            return f"{groups} {items} {stage.inline(views, 'es_g', 'es_i')}"
        block = stage.inline(views, f"es_job / {stage.items}", f"es_job % {stage.items}")
        block = f"{{\n{block}\n{end}\n}}" if (end := self.stage_end(stage)) else block
        count = stage.groups * stage.items
        jobs = f"for (uint es_job = item; es_job < {count}; es_job += {self.items})"
        if count == 1:  # out of a loop, a compiler would hoist its loads into every work-item
            jobs, block = "if (item == 0)", f"{{\nconst uint es_job = 0;\n{block}\n}}"
        return f"ES_ITEMS({self.items}) {jobs} {block}"

    def accesses(self, group: int) -> list[MemoryAccess]:
        arrays = {*self.inputs, *self.outputs, *self.constants}
        return [
            replace(access, name=f"s{at}_{access.name}")
            for at, stage in enumerate(self.stages)
            for own in range(stage.groups)
            for access in stage.accesses(own)
            if f"s{at}_{access.name}" in arrays
        ]


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
