"""Starts each transfer as early as is safe and useful, and finds what each task must wait for."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.ir import Tensor
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.plan.tasks import Memory, Span, Task, Transfer


@dataclass(frozen=True)
class Start:
    """Queues one transfer, which may stand for several that adjoin."""

    transfer: Transfer
    parts: tuple[Transfer, ...]
    step: int  # during which it is queued


@dataclass(frozen=True)
class Run:
    task: Task
    after: int  # so many transfers, in the order of their starts, must have ended


Command = Start | Run


def _earliest(tasks: Sequence[Task], hardware: TtaHardware) -> dict[Transfer, int]:
    """For each load, the first task before which its destination is free and its source is written."""
    sizes: dict[Memory, int] = {
        "image": hardware.image_bytes,
        "weight": hardware.weight_bytes,
        "bias": hardware.bias_bytes,
    }
    free_from = {memory: np.zeros(size, np.int32) for memory, size in sizes.items()}
    written_by: dict[Tensor | None, int] = {}
    found = {}
    for index, task in enumerate(tasks):
        for load in task.loads:
            place = free_from[load.span.memory][load.span.address : load.span.stop]
            found[load] = max(int(place.max()), written_by.get(load.tensor, 0))
        for span in task.spans:
            free_from[span.memory][span.address : span.stop] = index + 1
        if task.store:
            written_by[task.store.tensor] = index + 1
    return found


def _joined(first: Transfer, second: Transfer) -> Transfer | None:
    adjoin = first.span.stop == second.span.address and first.offset + first.span.size == second.offset
    if first.tensor or second.tensor or first.span.memory != second.span.memory or not adjoin:
        return None
    size = first.span.size + second.span.size
    return replace(first, span=replace(first.span, size=size), runs=(size, 1, 0, 1, 0))


class _Queue:
    """The DMA's queue, with estimated times."""

    def __init__(self, hardware: TtaHardware) -> None:
        self.hardware = hardware
        self.commands: list[Command] = []
        self.tickets: dict[Transfer, int] = {}
        self.ends = [0.0]  # by ticket: a transfer's number in the queue, from 1
        self.now = 0.0

    @property
    def has_room(self) -> bool:
        """Half of the queue is kept for pages, since queueing onto a full queue stalls the core."""
        return self.ends[max(len(self.ends) - 1 - self.hardware.dma_queue // 2, 0)] <= self.now

    def start(self, transfers: Sequence[Transfer], step: int, combine: bool = False) -> None:
        starts: list[Start] = []
        for transfer in sorted(transfers, key=lambda load: load.span.memory) if combine else transfers:
            if combine and starts and (joined := _joined(starts[-1].transfer, transfer)):
                starts[-1] = Start(joined, (*starts[-1].parts, transfer), step)
            else:
                starts.append(Start(transfer, (transfer,), step))
        for start in starts:
            self.tickets |= dict.fromkeys(start.parts, len(self.ends))
            self.ends.append(max(self.ends[-1], self.now) + start.transfer.cycles(self.hardware))
        self.commands += starts


def order_transfers(tasks: Sequence[Task], hardware: TtaHardware) -> list[Command]:
    """While a task runs, the next one's pages arrive; in the time that is left, later layers' segments do."""
    earliest, queue = _earliest(tasks, hardware), _Queue(hardware)
    segments = deque(load for task in tasks for load in task.loads if load.tensor is None)
    leaving: list[tuple[Span, int]] = []
    for index, task in enumerate(tasks):
        queue.start([load for load in task.loads if load not in queue.tickets], task.step)
        target = task.operands[-1].span
        after = max(
            [queue.tickets[load] for load in task.loads]
            + [ticket for span, ticket in leaving if span.overlaps(target)],
            default=0,
        )
        queue.now = max(queue.now, queue.ends[after])
        following = tasks[index + 1].loads if index + 1 < len(tasks) else []
        queue.start(
            [load for load in following if load not in queue.tickets and earliest[load] <= index], task.step
        )

        ahead: list[Transfer] = []
        idle = queue.now + task.cycles - max(queue.ends[-1], queue.now)
        while segments and queue.has_room and len(ahead) <= hardware.dma_queue // 2:
            if segments[0] not in queue.tickets:
                idle -= segments[0].cycles(hardware)
                if earliest[segments[0]] > index or idle < 0:
                    break
                ahead.append(segments[0])
            segments.popleft()
        queue.start(ahead, task.step, combine=True)

        queue.commands.append(Run(task, after))
        queue.now += task.cycles
        leaving = [(span, ticket) for span, ticket in leaving[-hardware.dma_queue :] if ticket > after]
        if task.store:
            queue.start([task.store], task.step)
            leaving.append((task.store.span, queue.tickets[task.store]))
    return queue.commands
