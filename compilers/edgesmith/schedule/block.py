"""A block is one step of a run. It has one of five forms:

- one layer, called once;
- a chain of layers, fused depth-first: called in turn on a few rows each (it has a `stream`);
- one layer whose rows are spread over cores;
- one layer that all cores call on all rows, whose kernel divides the work (it has `parts`);
- independent layers, in parallel, one on each core.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from edgesmith.ir import Tensor
from edgesmith.schedule.layer import KernelCost, Layer
from edgesmith.schedule.pool import Pool
from edgesmith.schedule.stream import Stream, Stripe

K = TypeVar("K", bound=KernelCost)


class Region(NamedTuple):
    """One of several memories that hold the arena together."""

    name: str
    size: int


@dataclass(frozen=True)
class MachineModel:
    """The facts about a processor that scheduling and memory planning use."""

    alignment: int  # of the arena and of every buffer, in bytes
    copy_bytes_per_cycle: float
    call_cycles: float  # to dispatch one call of a split block
    slack: int = 0  # bytes at the arena's end, for kernels that read whole vectors past a tensor
    view_alignment: int = 1  # a slice or a part of a join that would start elsewhere is copied
    reserved: int = 0  # bytes at the arena's end that no step may touch: an accelerator's context
    regions: tuple[Region, ...] = ()  # fastest first; none for one memory of any size
    cores: int = 1
    join_cycles: float = 0  # to start a step on all cores and wait for them
    share_bytes_per_cycle: float = 1  # at which one core reads what another has written
    cache_bytes: int = 0  # the largest cache that a core has to itself; 0 if all memory is as quick
    hit_bytes_per_cycle: float = 64  # from that cache
    miss_bytes_per_cycle: float = 12  # from the memory behind it
    # A run may write over its state before it ends, as the step of a loop may, since nothing outlives its failure.
    updates_state_early: bool = False

    def miss_share(self, working_set: float) -> float:
        """Of bytes that are used again after this many others. From half the cache on, ever more miss it."""
        return min(max(working_set / self.cache_bytes - 0.5, 0), 1)

    def aligned(self, size: int) -> int:
        return -(-size // self.alignment) * self.alignment


@dataclass(frozen=True, eq=False)
class Block(Generic[K]):
    kernels: tuple[K, ...]
    height: int  # the most rows in one call
    stream: Stream | None = None
    reuses: Tensor | None = None  # an input that the output overwrites in place
    pool: Pool | None = None  # of a stream's rows, in place of a line buffer for each tensor
    parts: int = 1

    @property
    def layers(self) -> list[Layer]:
        return [kernel.layer for kernel in self.kernels]

    @property
    def output(self) -> Tensor:
        """For a block that has a stream or reuses an input, and so has exactly one."""
        return self.kernels[-1].layer.output

    @property
    def outputs(self) -> list[Tensor]:
        """The tensors that exist whole when it ends."""
        return [self.output] if self.stream else [y for layer in self.layers for y in layer.outputs]

    @cached_property
    def stripes(self) -> list[Stripe]:
        """Its kernel calls. Without a stream, they run in parallel, one on each core."""
        if self.stream:
            return self.stream.stripes
        return [
            Stripe(at, first, min(first + self.height, layer.rows), first)
            for at, layer in enumerate(self.layers)
            for first in range(0, layer.rows, self.height)
        ] * self.parts

    @property
    def cores(self) -> int:
        return 1 if self.stream else len(self.stripes)

    def rows(self, kernel: K) -> int:
        return min(self.height, kernel.layer.rows)

    def splits(self, kernel: K) -> bool:
        """Whether this kernel is called on ranges of rows."""
        return self.stream is not None or self.height < kernel.layer.rows

    def scratch(self, machine: MachineModel) -> int:
        """Bytes of scratch for each core."""
        return machine.aligned(self._scratch)

    @cached_property
    def inner(self) -> set[Tensor]:
        """The tensors of which a stream holds only some rows."""
        return {layer.output for layer in self.layers[:-1] if self.stream}

    @cached_property
    def _scratch(self) -> int:
        return max(kernel.scratch(self.rows(kernel)) for kernel in self.kernels)

    @property
    def line_bytes(self) -> list[int]:
        """A pool that shares the output's bytes has none of its own."""
        if self.pool:
            return [] if self.reuses else [self.pool.lead]
        lines = self.stream.lines if self.stream else []
        return [rows * kernel.layer.row_bytes for rows, kernel in zip(lines, self.kernels, strict=False)]

    def lead(self, machine: MachineModel) -> int:
        """By how many bytes the reused input is moved up first, so that the output never overtakes its reads."""
        if not (self.stream and self.reuses):
            return 0
        return machine.aligned(self.pool.lead if self.pool else self.stream.leads[self.reuses])

    def shared_bytes(self, machine: MachineModel) -> int:
        """The bytes that the output and the reused input take together."""
        return max(self.output.nbytes, self.lead(machine) + self.reuses.nbytes if self.reuses else 0)

    def cycles(self, machine: MachineModel) -> float:
        """Estimated: the kernels' own costs, the dispatch of each call, and the bytes that are moved or miss."""
        busy = self._kernel_cycles
        waits = self.cache_cycles(machine)
        if self.stream is None:
            slowest = max(busy) + waits
            if self.cores == 1:
                return slowest
            shared = sum(tensor.nbytes for tensor in self.outputs) / self.cores
            return slowest + machine.join_cycles + shared / machine.share_bytes_per_cycle
        pitches = [layer.row_bytes for layer in self.layers]
        moved = self.reuses.nbytes if self.reuses and self.lead(machine) else 0
        if self.pool:
            slides = [slide.size for placement in self.pool.placements for slide in placement.slides]
        else:
            slides = [
                (first - keep) * pitches[at] for at, first, _, keep in self.stream.slides if keep < first
            ]
        dispatch = (len(self.stripes) + len(slides)) * machine.call_cycles
        return sum(busy) + dispatch + (moved + sum(slides)) / machine.copy_bytes_per_cycle + waits

    @cached_property
    def _calls(self) -> list[Counter[int]]:
        """For each kernel, how many calls it gets of each number of rows."""
        calls = [Counter[int]() for _ in self.kernels]
        for at, first, stop, _ in self.stripes:
            calls[at][stop - first] += 1
        return calls

    @cached_property
    def _kernel_cycles(self) -> list[float]:
        """For each kernel: all its calls in a stream, or else the slowest of those that run at once."""
        return [
            sum(count * kernel.cost(rows) for rows, count in calls.items())
            if self.stream
            else max(map(kernel.cost, calls)) / self.parts
            for kernel, calls in zip(self.kernels, self._calls, strict=True)
        ]

    def cache_cycles(self, machine: MachineModel) -> float:
        """The wait for tensors that overflow the cache, and for the weights that a stream reads again in each call.

        Prefetching overlaps a layer's misses with its arithmetic, so the two add like the sides of a right triangle.
        """
        if not machine.cache_bytes:
            return 0
        layers = self.layers
        inner = {layer.output for layer in layers[:-1]} if self.stream else set()
        used = [{*(x.tensor for x in layer.operands), *layer.outputs} for layer in layers]
        outer = sum(tensor.nbytes for tensor in set().union(*used) - inner) / self.cores
        resident = (
            sum(layer.constant_bytes for layer in layers) + sum(self.line_bytes) + self.scratch(machine)
        )
        outer_share = machine.miss_share(resident + outer)
        stripe_share = machine.miss_share(resident + outer / self._calls[-1].total())
        cycles = 0.0
        for layer, tensors, calls, busy in zip(layers, used, self._calls, self._kernel_cycles, strict=True):
            again = (calls.total() - 1) * layer.constant_bytes if self.stream else 0
            missed = again * stripe_share
            missed += (
                sum(x.nbytes * (stripe_share if x in inner else outer_share) for x in tensors) / self.cores
            )
            cycles += math.hypot(busy, missed / machine.miss_bytes_per_cycle) - busy
            cycles += again / machine.hit_bytes_per_cycle
        return cycles
