"""Attention for a decoder's step. A long cache is shared between work-groups, and a second kernel joins their parts."""

import numpy as np

from edgesmith.ir import Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import MemoryAccess
from edgesmith.targets.opencl.kernels.attention.kernel import AttentionKernel, Shape, attention_of, load_width
from edgesmith.targets.opencl.kernels.tiles import ROW_PAD

# Up to this many queries are taken one by one.
FEW_QUERIES = 2
# Past this many chunks of keys, the launch that joins parts costs less than taking the chunks in turn.
LONG_CHUNKS = 3
# On a GPU: the items of a group, which are also the keys in a chunk, and the most values that one holds.
_ITEMS, _MOST_VALUES = 256, 32
_MOST_PARTS = 16


class StepKernel(AttentionKernel):
    """A group has one query, and its items share the keys and the depth."""

    family = "attention step"
    reuse = 1

    @classmethod
    def of(cls, layer: Layer, context: Context) -> "StepKernel | None":
        """None for integers, and where an item would hold too many values."""
        op, hardware = attention_of(layer.head), context.hardware
        if op.integer:
            return None
        if hardware.kind == "cpu":
            return cls(layer, 1, load_width(layer.head, min(hardware.vector_width, 8)), context)
        items, width = min(_ITEMS, hardware.max_work_items), load_width(layer.head)
        slices = items // (op.value.depth // width)
        kernel = cls(layer, slices, width, context) if slices and items <= slices * _MOST_VALUES else None
        return kernel if kernel and kernel.local_bytes <= hardware.local_bytes else None

    def __init__(self, layer: Layer, slices: int, width: int, context: Context) -> None:
        super().__init__(layer, Shape(1, slices, 0), context)
        self.width, self.registers, self.method = width, 96, "step_cpu"
        if self.has_barrier:
            self.items, self.method = min(_ITEMS, context.hardware.max_work_items), "step"
            self.local_bytes += 8 * self.items

    def split(self, context: Context) -> list[AttentionKernel]:
        """The two kernels that do its work on a long cache, if that leaves compute units idle."""
        (layer,), keys, each_query = self.layers, self.tensors["k"].shape[-2], self.groups // self.tiles
        parts = min(-(-keys // self.items), _MOST_PARTS, 2 * context.hardware.compute_units // each_query)
        if not self.has_barrier or context.low_memory or parts <= LONG_CHUNKS or parts > self.slices:
            return []
        depth = self.op.value.depth
        shape = FEW_QUERIES, layer.output.shape[0], self.op.query.count, parts
        partial = Tensor(f"parts of {layer.output.name}", (*shape, depth + -depth % ROW_PAD + ROW_PAD), FLOAT)
        return [_PartKernel(self, partial, context), _MergeKernel(layer, partial, context)]


class _PartKernel(StepKernel):
    """`partial` is [query, sample, head, part, sums and two more]."""

    def __init__(self, whole: StepKernel, partial: Tensor, context: Context) -> None:
        super().__init__(whole.layers[0], whole.slices, whole.width, context)
        self.partial, self.parts, self.outputs = partial, partial.shape[3], {"partial": partial}
        self.groups *= self.parts
        self.group_steps = self.parts, self.parts * self.tiles, self.parts * self.tiles * self.op.query.count

    def accesses(self, group: int) -> list[MemoryAccess]:
        reads = [access for access in super().accesses(group) if access.name in self.tensors]
        return [*reads, MemoryAccess.of("partial", True, np.array(0), self.partial.size)]


class _MergeKernel(AttentionKernel):
    family = "attention merge"

    def __init__(self, layer: Layer, partial: Tensor, context: Context) -> None:
        super().__init__(layer, Shape(1, partial.shape[3], 0), context)
        self.partial = self.inputs["partial"] = partial
        self.items, self.registers, self.method = min(_ITEMS, context.hardware.max_work_items), 32, "merge"

    def accesses(self, group: int) -> list[MemoryAccess]:
        own = [access for access in super().accesses(group) if access.name not in self.tensors]
        return [MemoryAccess.of("partial", False, np.array(0), self.partial.size), *own]
