"""The candidate blocks for each run of consecutive layers, each with its peak of RAM and its time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple

from edgesmith.ir import Span, Tensor, ops
from edgesmith.schedule.block import Block, K, MachineModel
from edgesmith.schedule.bounds import StripeTotals
from edgesmith.schedule.layer import Layer, Operand
from edgesmith.schedule.pool import Pool
from edgesmith.schedule.storage import Storages
from edgesmith.schedule.stream import read_whole, stream

MAX_BLOCK_LAYERS = 12
# A pool may hold the parts of layers that were split by channels.
MAX_POOLED_LAYERS = 18
HEIGHTS = (1, 2, 3, 4, 8, 16)
# Each call is an entry of a table in flash, so stripes grow taller to keep a layer within this many calls.
MAX_CALLS = 256


@dataclass(frozen=True)
class Choice(Generic[K]):
    block: Block[K]
    start: int  # the index of its first layer
    peak: int  # all bytes alive while it runs
    machine: MachineModel

    @cached_property
    def cycles(self) -> float:
        return self.block.cycles(self.machine)


class Candidates(Generic[K]):
    def __init__(
        self,
        kernels: Sequence[K],
        storages: Storages,
        machine: MachineModel,
        in_place: bool = True,
        pooled: bool = False,
    ) -> None:
        """`pooled` streams of several layers keep their rows in a pool."""
        self.pooled = pooled
        self.kernels, self.storages, self.machine, self.in_place = kernels, storages, machine, in_place
        self.layers = [kernel.layer for kernel in kernels]
        self.lifetimes = storages.lifetimes(self.layers)
        self.kept = storages.kept()
        self.given = {storages[tensor] for tensor in storages.graph.given}
        change = [0] * (len(kernels) + 2)
        for storage, (first, last) in self.lifetimes.items():
            change[0 if storage in self.given else first + 1] += machine.aligned(storage.size)
            change[last + 1] -= machine.aligned(storage.size)
        # The bytes that are alive when each layer starts.
        self.before = list(itertools.accumulate(change))
        self.whole = [self._single(at, layer.rows) for at, layer in enumerate(self.layers)]
        self.parallel = [list(self._parallel(at)) for at in range(len(kernels))]
        self._rows = [layer.rows for layer in self.layers]
        self._largest = [max((x.tensor.nbytes for x in layer.operands), default=0) for layer in self.layers]
        self._totals: dict[int, StripeTotals] = {}
        self._read_whole = read_whole(self.layers)
        self.earliest = [min(self._starts(at), default=at + 1) for at in range(len(kernels))]
        self._streamed: dict[tuple[int, int, int], list[Choice[K]]] = {}

    def offers(self, start: int, last: int, budget: float, height: int | None = None) -> Iterator["Offer[K]"]:
        """For `earliest[last] <= start`: the streamed blocks that may be within the budget, lowest stripes first."""
        rows = max(self._rows[start : last + 1])
        output = self.layers[last].output
        growth = (
            0
            if self.storages[output].is_joined
            else max(output.nbytes - max(self._largest[start : last + 1]), 0)
        )
        floor = 0
        for each in (
            [height] if height else [h for unit in HEIGHTS if (h := unit * -(-rows // MAX_CALLS)) < rows]
        ):
            held = self.totals(each).held_bytes(start, last, self.pooled)
            floor = max(floor, self.before[start] + (max(held, growth) if self.pooled else held + growth))
            if floor > budget:
                return
            yield Offer(self, start, last, each, floor)

    def totals(self, height: int) -> StripeTotals:
        if height not in self._totals:
            self._totals[height] = StripeTotals(self.kernels, height, self.machine)
        return self._totals[height]

    def streamed(self, start: int, last: int, height: int, floor: int) -> list[Choice[K]]:
        """Each counts as at least its offer's `floor`, so that any budget that holds its peak also finds it."""
        if (key := (start, last, height)) not in self._streamed:
            self._streamed[key] = [replace(each, peak=max(each.peak, floor)) for each in self._streams(*key)]
        return self._streamed[key]

    def _single(self, at: int, height: int) -> Choice[K]:
        kernel, operands = self.kernels[at], self.layers[at].operands
        reusable = (
            x.tensor
            for x in operands
            if self.in_place
            and all(kernel.overwrites(i) for i, other in enumerate(operands) if other.tensor is x.tensor)
            and self._reusable(x.tensor, at, at)
            and (height >= kernel.layer.rows or _row_for_row(x, kernel.layer))
        )
        return self._choice(Block((kernel,), height, None, next(reusable, None)), at)

    def _parallel(self, last: int) -> Iterator[Choice[K]]:
        """Blocks on several cores that end with this layer. In the last step, the first core also saves the state."""
        cores, kernel, layer = self.machine.cores, self.kernels[last], self.layers[last]
        if cores == 1:
            return
        saved = self.storages.graph.states if last == len(self.kernels) - 1 else ()
        used = {self.storages[x] for x in (*(each.tensor for each in layer.operands), *layer.outputs)}
        moved = [{self.storages[state.current], self.storages[state.following]} for state in saved]
        if kernel.divides and all(len(ends) == 1 or used.isdisjoint(ends) for ends in moved):
            yield self._choice(Block((kernel,), layer.rows, parts=cores), last)
        if saved:
            return
        if kernel.tiles and not kernel.divides:
            yield self._single(last, -(-layer.rows // cores))
        for start in range(last - 1, max(last - cores, -1), -1):
            together = self.layers[start : last + 1]
            if len({other.head in self.storages.prologue for other in together}) > 1:
                return
            read = {self.storages[x.tensor] for other in together for x in other.operands}
            if any(isinstance(other.head.op, ops.ControlFlow) for other in together) or any(
                self.storages[y] in read for other in together for y in other.outputs
            ):
                return
            height = max(other.rows for other in together)
            yield self._choice(Block(tuple(self.kernels[start : last + 1]), height), start)

    def _starts(self, last: int) -> Iterator[int]:
        """The layers at which a streamed block that ends with `last` can start."""
        for start in range(
            last, max(last - (MAX_POOLED_LAYERS if self.pooled else MAX_BLOCK_LAYERS), -1), -1
        ):
            if not self.kernels[start].tiles or (
                start < last and self.layers[start].output in self._read_whole
            ):
                return
            storage = self.storages[self.layers[start].output]
            escapes = len(storage.members) > 1 or storage in self.kept or self.lifetimes[storage][1] > last
            if start < last and escapes:
                return
            yield start

    def _streams(self, start: int, last: int, height: int) -> Iterator[Choice[K]]:
        kernels = tuple(self.kernels[start : last + 1])
        rows = stream(self.layers[start : last + 1], height)
        # A layer whose readers see only padding is never called, and would be missing from the plan.
        if len({stripe.layer for stripe in rows.stripes}) < len(kernels):
            return
        inputs = [tensor for tensor in rows.leads if self._reusable(tensor, start, last)]
        for reused in [None, max(inputs, key=lambda x: x.nbytes)] if inputs else [None]:
            pool = Pool(self.layers[start : last + 1], rows, reused) if self.pooled and start < last else None
            yield self._choice(Block(kernels, height, rows, reused, pool), start)

    def _reusable(self, tensor: Tensor, start: int, last: int) -> bool:
        """Whether the output may overwrite the tensor: it fills a storage that dies here, and no alias is read."""
        storage, target = self.storages[tensor], self.storages[self.layers[last].output]
        operands = (x.tensor for layer in self.layers[start : last + 1] for x in layer.operands)
        return (
            storage.size == tensor.nbytes
            and storage not in self.kept
            and self.lifetimes[storage][1] <= last
            and not target.is_joined
            and all(other is tensor or self.storages[other] is not storage for other in operands)
        )

    def _choice(self, block: Block[K], start: int) -> Choice[K]:
        machine, aligned = self.machine, self.machine.aligned
        peak = self.before[start] + block.scratch(machine) * block.cores + sum(map(aligned, block.line_bytes))
        if block.reuses:
            peak += aligned(block.shared_bytes(machine)) - aligned(block.reuses.nbytes)
        else:
            made = {self.storages[tensor] for tensor in block.outputs} - self.given
            peak += sum(aligned(storage.size) for storage in made if self.lifetimes[storage][0] >= start)
        return Choice(block, start, peak, machine)


class Offer(NamedTuple, Generic[K]):
    """A streamed block that has not been simulated."""

    candidates: Candidates[K]
    start: int
    last: int
    height: int
    floor: int  # bytes below which its peak does not lie

    def estimate(self) -> float:
        return self.candidates.totals(self.height).cycles(self.start, self.last)

    def choices(self) -> list[Choice[K]]:
        return self.candidates.streamed(self.start, self.last, self.height, self.floor)


def _row_for_row(operand: Operand, layer: Layer) -> bool:
    """Whether each core would overwrite just the rows that it alone reads."""
    span = operand.span
    return span is not None and span == Span(span.axis) and operand.row_bytes == layer.row_bytes
