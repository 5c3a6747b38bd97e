"""Gives every tensor of a list of launches its place in the one buffer, and finds who waits for whom."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgesmith.ir import DType, Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.memory.pack import Extent, alive_bytes, pack
from edgesmith.memory.plan import Buffer
from edgesmith.schedule.storage import Storage
from edgesmith.targets.opencl.context import Buffers, Context
from edgesmith.targets.opencl.kernel import Launch
from edgesmith.targets.opencl.views import HALF

# OpenCL aligns a buffer to its widest vector, long16.
ALIGNMENT = 128


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class Place:
    offset: int
    dtype: DType  # as stored

    @property
    def alignment(self) -> int:
        return math.gcd(self.offset, ALIGNMENT)


class Arena:
    """The state comes first, then the status word if a kernel can fail, and then the rest."""

    def __init__(self, launches: Sequence[Launch], context: Context) -> None:
        self._launches, self._of = launches, context.buffers
        self._halved = _halved(launches, context.buffers) if context.options.float16 else set()
        self.buffers: dict[Storage, Buffer] = {}
        self._find_lifetimes(context)
        self.state_bytes = 0
        for storage, buffer in self.buffers.items():
            if storage.is_state:
                buffer.offset = self.state_bytes
                self.state_bytes += aligned(buffer.size)
        self.status = self.state_bytes if any(launch.kernel.can_fail for launch in launches) else None
        start = self.state_bytes + ALIGNMENT * (self.status is not None)
        rest = [buffer for storage, buffer in self.buffers.items() if not storage.is_state]
        items = [[Extent(buffer.first, buffer.last, aligned(buffer.size))] for buffer in rest]
        offsets, total = pack(items)
        for buffer, offset in zip(rest, offsets, strict=True):
            buffer.offset = start + offset
        self.size = max(start + total, ALIGNMENT)
        self.lower_bound = start + max(alive_bytes(items))
        self.after = self._waits()

    def place(self, tensor: Tensor) -> Place:
        storage, offset = self._of.locate(tensor)
        if storage in self._halved:
            return Place(self.buffers[storage].offset + offset // 2, HALF)
        return Place(self.buffers[storage].offset + offset, tensor.dtype)

    def _find_lifetimes(self, context: Context) -> None:
        for storage in self._of.of(context.graph.given):
            self._access(storage, 0, 0).kind = "state" if storage.is_state else "input"
        for at, launch in enumerate(self._launches):
            first, last = self._may_overlap(at) if launch.queue else (at, at)
            for storage in self._of.of([*launch.kernel.inputs.values(), *launch.kernel.outputs.values()]):
                self._access(storage, first, last)
        end = max(len(self._launches) - 1, 0)
        for storage in self._of.of(context.graph.results):
            self._access(storage, end, end)
        for storage, buffer in self.buffers.items():
            buffer.last = end if storage.is_state else buffer.last
        for storage in self._of.of(port.tensor for port in context.graph.outputs):
            self.buffers[storage].kind = "output"

    def _access(self, storage: Storage, first: int, last: int) -> Buffer:
        size = storage.size // 2 if storage in self._halved else storage.size
        fresh = Buffer(storage.name, "activation", size, first, last)
        buffer = self.buffers.setdefault(storage, fresh)
        buffer.first, buffer.last = min(buffer.first, first), max(buffer.last, last)
        if self._of.is_scratch(storage):
            buffer.kind = "scratch"
        return buffer

    def _may_overlap(self, at: int) -> tuple[int, int]:
        """The launches between this one's last producer and its first consumer. None may share its bytes."""
        kernels = [launch.kernel for launch in self._launches]
        read, written = (
            set(self._of.of(side.values())) for side in (kernels[at].inputs, kernels[at].outputs)
        )
        producers = (
            n for n in reversed(range(at)) if read.intersection(self._of.of(kernels[n].outputs.values()))
        )
        later = range(at + 1, len(kernels))
        consumers = (n for n in later if written.intersection(self._of.of(kernels[n].inputs.values())))
        return next(producers, -1) + 1, next(consumers, len(kernels)) - 1

    def _waits(self) -> list[list[int]]:
        """For each launch: on each other queue, the last earlier one that shares a byte which either writes."""
        launches = self._launches
        if not any(launch.queue for launch in launches):
            return [[] for _ in launches]
        written = [[self._span(x) for x in launch.kernel.outputs.values()] for launch in launches]
        read = [[self._span(x) for x in launch.kernel.inputs.values()] for launch in launches]
        waits = []
        for at, launch in enumerate(launches):
            last = {
                other.queue: before
                for before, other in enumerate(launches[:at])
                if other.queue != launch.queue
                and (_meet(written[before], read[at] + written[at]) or _meet(read[before], written[at]))
            }
            waits.append(sorted(last.values()))
        return waits

    def _span(self, tensor: Tensor) -> range:
        place = self.place(tensor)
        return range(place.offset, place.offset + tensor.size * place.dtype.itemsize)


def _meet(these: list[range], those: list[range]) -> bool:
    return any(a.start < b.stop and b.start < a.stop for a in these for b in those)


def _halved(launches: Sequence[Launch], buffers: Buffers) -> set[Storage]:
    """Activations that pass between tuned kernels alone. Elsewhere a float may be a mask, a count or a sum."""
    taken: dict[bool, set[Storage]] = {True: set(), False: buffers.outer()}
    for launch in launches:
        kernel = launch.kernel
        for tensor in (*kernel.inputs.values(), *kernel.outputs.values()):
            storage = buffers.locate(tensor)[0]
            taken[kernel.takes_half and tensor.dtype == FLOAT and not buffers.is_scratch(storage)].add(
                storage
            )
    return taken[True] - taken[False]
