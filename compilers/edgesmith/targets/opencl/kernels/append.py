"""On a GPU, a cache's new entries are stored in it by the kernel that makes them, or else by a copy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.ir import Node, Tensor, ops
from edgesmith.ir.ops.attention import Heads
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import Wrapper
from edgesmith.targets.opencl.dependent.patterns import Dataflow
from edgesmith.targets.opencl.kernel import Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.loops import loop_kernels
from edgesmith.targets.opencl.views import View, cl_type

# These store each element of their output once, and read none back.
_WRITERS = (ops.Dense, ops.PackedDense, ops.Rotary, ops.EncodeHeads)


@dataclass(frozen=True)
class _Geometry:
    """New entries, [sample, token, channel], and their cache, [sample, head, key, depth]."""

    tokens: int
    channels: int
    heads: Heads
    capacity: int

    @classmethod
    def of(cls, node: Node) -> "_Geometry":
        op, (cache, _, new, _) = node.op, node.inputs
        assert isinstance(op, ops.Append)
        if op.heads:
            return cls(new.shape[1], new.shape[2], op.heads, cache.shape[2])
        depth = math.prod(new.shape[op.axis + 1 :])
        return cls(new.shape[op.axis], depth, Heads.packed(1, depth), cache.shape[op.axis])


@dataclass(frozen=True)
class _EntriesView(View):
    """Is indexed as the new entries, and stores the true ones in the cache."""

    cache: View | None = None
    geometry: _Geometry | None = None
    length: str = ""
    count: str = ""

    def store(self, index: str, value: str, width: int = 1) -> str:
        assert self.cache and self.geometry
        heads, tokens, channels = self.geometry.heads, self.geometry.tokens, self.geometry.channels
        if math.gcd(heads.start, heads.stride, heads.depth, channels) % width:
            lanes = (self.store(f"{index} + {lane}", f"es_vector.s{lane:x}") for lane in range(width))
            return f"{{\nconst {cl_type(self.dtype, width)} es_vector = {value};\n{' '.join(lanes)}\n}}"
        capacity, stride = self.geometry.capacity, max(heads.stride, heads.depth)
        place = f"((es_sample * {heads.count} + es_head) * {capacity} + es_key) * {heads.depth} + es_depth"
        tests = f"es_token < {self.count} && es_key < {capacity} && es_head < {heads.count}"
        return (
            f"{{\nconst uint es_at = {index}, es_place = es_at % {channels} - {heads.start};\n"
            f"const int es_sample = es_at / {tokens * channels}, es_token = es_at / {channels} % {tokens};\n"
            f"const int es_key = clamp({self.length}, 0, {capacity}) + es_token;\n"
            f"const uint es_head = es_place / {stride}, es_depth = es_place % {stride};\n"
            f"if ({tests} && es_depth < {heads.depth}) {self.cache.store(place, value, width)}\n}}"
        )


class AppendingKernel(Wrapper):
    """`inner`, with its stores to `made` going into the cache."""

    def __init__(self, inner: Kernel, made: Tensor, append: Layer) -> None:
        super().__init__(inner)
        self.layers, self.takes_half = (*inner.layers, append), False
        self._names = [name for name, y in inner.outputs.items() if y is made]
        self._geometry, (cache, length, _, count) = _Geometry.of(append.head), append.head.inputs
        self.outputs = {"cache": append.output}
        for name, x in (("old_cache", cache), ("cache_length", length), ("cache_count", count)):
            self.read(name, x)

    def body(self, views: Views) -> str:
        cache, (length, count) = views["cache"], (views[f"cache_{x}"].load("0") for x in ("length", "count"))
        entries = _EntriesView(
            "", cache.dtype, 1, cache=cache, geometry=self._geometry, length=length, count=count
        )
        return self.inner.body({**views, **dict.fromkeys(self._names, entries)})

    def accesses(self, group: int) -> list[MemoryAccess]:
        reads = [access for access in self.inner.accesses(group) if access.name not in self._names]
        return [*reads, MemoryAccess.of("cache", True, np.array(0), self.outputs["cache"].size)]


def with_appends(kernels: Sequence[Kernel], context: Context) -> list[Kernel]:
    """An Append's own loops take a head's entries in turn, which suits only a CPU."""
    if context.hardware.kind == "cpu" or not context.options.optimize:
        return list(kernels)
    flow, result = Dataflow(kernels, context.buffers), dict(enumerate(kernels))
    makers = {y: at for at, kernel in enumerate(kernels) for y in kernel.outputs.values()}
    for at, kernel in enumerate(kernels):
        append = kernel.layers[-1]
        if not isinstance(append.head.op, ops.Append) or not _are_apart(append.head.op.heads):
            continue
        new = append.head.inputs[2]
        maker, storage = makers.get(new), context.buffers.locate(new)[0]
        if maker is not None and context.saves_launches and _can_append(kernels[maker], new):
            is_alone = flow.readers[storage] == {at} and storage not in context.buffers.outer()
            if is_alone and not any(flow.conflict(maker, between) for between in range(maker + 1, at)):
                result[at] = AppendingKernel(result.pop(maker), new, append)
                continue
        if not new.is_constant and new.size:
            copy = Layer((Node(ops.Unary("copy"), (new,), new),))
            result[at] = AppendingKernel(loop_kernels(copy, context)[0], new, append)
            result[at].layers = (append,)
    return list(result.values())


def _are_apart(heads: Heads | None) -> bool:
    return not heads or heads.count == 1 or heads.stride >= heads.depth


def _can_append(kernel: Kernel, new: Tensor) -> bool:
    return isinstance(kernel.layers[-1].head.op, _WRITERS) and set(kernel.outputs.values()) == {new}
