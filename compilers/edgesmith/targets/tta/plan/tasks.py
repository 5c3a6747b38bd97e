"""A task computes one page with one segment. Buffers are allocated in task order, and reused when free."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from edgesmith.ir import Tensor
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.plan.lanes import TASK_CYCLES, divided
from edgesmith.targets.tta.plan.tiling import Box, Tiling, runs_of
from edgesmith.targets.tta.plan.window_pass import View

Memory = Literal["image", "weight", "bias"]


@dataclass(frozen=True)
class Span:
    memory: Memory
    address: int
    size: int

    @property
    def stop(self) -> int:
        return self.address + self.size

    def overlaps(self, other: "Span") -> bool:
        return self.memory == other.memory and self.address < other.stop and other.address < self.stop


@dataclass(frozen=True, eq=False)
class Transfer:
    """A DMA copy between a span and external memory: of a tensor or, if there is none, of constants."""

    span: Span
    tensor: Tensor | None
    offset: int
    runs: tuple[int, int, int, int, int]  # as `runs_of` gives them
    outward: bool = False

    def cycles(self, hardware: TtaHardware) -> int:
        return hardware.transfer_cycles(self.runs[0], self.runs[1] * self.runs[3])


@dataclass(frozen=True)
class Operand:
    """A page as the address generators see it, in bytes."""

    address: int
    row_pitch: int
    pixel_pitch: int
    span: Span  # holds it


@dataclass(eq=False)
class Task:
    step: int
    tiling: Tiling
    box: Box
    part: range  # of the filters' input channels
    # The input page's height and width, and the first tap's y and x.
    window: tuple[int, int, int, int] = (0, 0, 0, 0)
    operands: list[Operand] = field(default_factory=list)  # the inputs, then the output
    constants: dict[Memory, Span] = field(default_factory=dict)
    loads: list[Transfer] = field(default_factory=list)
    store: Transfer | None = None

    @property
    def transfers(self) -> list[Transfer]:
        return [*self.loads, self.store] if self.store else self.loads

    @property
    def spans(self) -> list[Span]:
        return [*(operand.span for operand in self.operands), *self.constants.values()]

    @property
    def groups(self) -> int:
        return divided(len(self.box[2]), self.tiling.lanes.group)

    @property
    def cycles(self) -> float:
        lanes = self.tiling.lanes
        return TASK_CYCLES + self.groups * lanes.cycles(len(self.box[0]), len(self.box[1])) / lanes.part_count

    @property
    def is_last_part(self) -> bool:
        return self.part.stop == self.tiling.lanes.work.depth


class _Ring:
    """A memory as a ring buffer of segments, which stay valid until they are overwritten."""

    def __init__(self, memory: Memory, capacity: int) -> None:
        self.memory, self.capacity, self.head = memory, capacity, 0
        self.image = bytearray()  # every segment once, as external memory holds them
        self._offsets: dict[bytes, int] = {}
        self._present: dict[int, Span] = {}

    def expect(self, size: int) -> None:
        """Wraps early if the next `size` bytes fit only from the start, so they do not evict each other."""
        if size <= self.capacity < self.head + size:
            self.head = 0

    def add(self, segment: bytes) -> tuple[int, int]:
        """Its offset and size."""
        if segment not in self._offsets:
            self._offsets[segment] = len(self.image)
            self.image += segment
        return self._offsets[segment], len(segment)

    def bring(self, offset: int, size: int, task: Task) -> None:
        if offset not in self._present:
            self.expect(size)
            span = Span(self.memory, self.head, size)
            self.head += size
            self._present = {at: held for at, held in self._present.items() if not held.overlaps(span)}
            self._present[offset] = span
            task.loads.append(Transfer(span, None, offset, (size, 1, 0, 1, 0)))
        task.constants[self.memory] = self._present[offset]


@dataclass
class _Buffers:
    """One operand's page buffers, used round-robin."""

    addresses: list[int]
    turn: int = 0
    holds: View | None = None


class TaskList:
    def __init__(
        self, hardware: TtaHardware, owners: Mapping[Tensor, Tensor], resident: Mapping[Tensor, int]
    ) -> None:
        self.owners, self.resident = owners, resident
        self.weights, self.biases = _Ring("weight", hardware.weight_bytes), _Ring("bias", hardware.bias_bytes)
        self.tasks: list[Task] = []

    def add(self, step: int, tiling: Tiling, room: range) -> None:
        lanes, work = tiling.lanes, tiling.lanes.work
        buffers, address = [], room.start
        for size in tiling.page_bytes():
            buffers.append(_Buffers([address + size * n for n in range(tiling.buffers)]))
            address += size * tiling.buffers
        if tiling.page_count > 1:
            self.weights.expect(lanes.groups * lanes.part_count * lanes.weight_bytes)
            self.biases.expect(lanes.groups * lanes.bias_bytes * work.per_channel)
        segments: dict[tuple[range, range], list[tuple[_Ring, int, int]]] = {}
        for box, part in itertools.product(tiling.boxes(), lanes.parts()):
            task, channels = Task(step, tiling, box, part), box[2]
            if (channels, part) not in segments:
                own = segments[channels, part] = [(self.biases, *self.biases.add(lanes.parameters(channels)))]
                if work.weights is not None:
                    own.append((self.weights, *self.weights.add(lanes.weights(channels, part))))
            for ring, offset, size in segments[channels, part]:
                ring.bring(offset, size, task)
            rows, top = work.y.reads(box[0], work.inputs[0].height)
            columns, left = work.x.reads(box[1], work.inputs[0].width)
            task.window = len(rows), len(columns), top, left
            read = lanes.input_channels(channels, part)
            for view, places in zip(work.inputs, buffers, strict=False):
                self._bring(view.cut(rows, columns, read), places, task, outward=False)
            self._bring(work.output.cut(*box), buffers[-1], task, outward=True)
            self.tasks.append(task)

    def _bring(self, page: View, buffers: _Buffers, task: Task, outward: bool) -> None:
        owner, size = self.owners[page.tensor], page.itemsize
        if owner in self.resident:
            whole = Span("image", self.resident[owner], owner.nbytes)
            address = whole.address + page.offset * size
            task.operands.append(Operand(address, page.row_pitch * size, page.pixel_pitch * size, whole))
            return
        is_new = page != buffers.holds
        buffers.turn, buffers.holds = (buffers.turn + is_new) % len(buffers.addresses), page
        span = Span("image", buffers.addresses[buffers.turn], page.nbytes)
        pixel = page.channels * size
        row_pitch = page.stored[1] * pixel if page.row_pitch and page.height > 1 else 0
        task.operands.append(Operand(span.address, row_pitch, pixel if page.pixel_pitch else 0, span))
        transfer = Transfer(span, owner, page.offset * size, runs_of(page), outward)
        if outward:
            task.store = transfer if task.is_last_part else None
        elif is_new and span.size:
            task.loads.append(transfer)
