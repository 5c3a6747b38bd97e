"""The candidate blocks for each run of consecutive layers, each with its peak of RAM and its time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

from edgesmith.ir import Span, Tensor
from edgesmith.schedule.block import Block, K, MachineModel
from edgesmith.schedule.layer import Layer, Operand
from edgesmith.schedule.storage import Storages
from edgesmith.schedule.stream import can_stream, stream

MAX_BLOCK_LAYERS = 12
HEIGHTS = (1, 2, 3, 4, 8, 16)
# Each call is an entry of a table in flash, so stripes grow taller to keep a layer within this many calls.
MAX_CALLS = 256


@dataclass(frozen=True)
class Choice(Generic[K]):
    block: Block[K]
    start: int  # the index of its first layer
    peak: int  # all bytes alive while it runs
    cycles: float


class Candidates(Generic[K]):
    def __init__(
        self, kernels: Sequence[K], storages: Storages, machine: MachineModel, in_place: bool = True
    ) -> None:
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
        self.earliest = [min(self._starts(at), default=at + 1) for at in range(len(kernels))]
        self._streamed: dict[tuple[int, int, int | None], list[Choice[K]]] = {}

    def streamed(self, start: int, last: int, height: int | None = None) -> list[Choice[K]]:
        """For `earliest[last] <= start`: the streamed blocks on the Pareto front of RAM and time."""
        key = start, last, height
        if key not in self._streamed:
            rows = max(layer.rows for layer in self.layers[start : last + 1])
            heights = [h for unit in HEIGHTS if (h := unit * -(-rows // MAX_CALLS)) < rows]
            choices = [c for h in ([height] if height else heights) for c in self._streams(start, last, h)]
            self._streamed[key] = list(_pareto_front(choices))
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
        """Blocks on several cores that end with this layer. None for the last step if it also saves state."""
        cores, layer = self.machine.cores, self.layers[last]
        if cores == 1 or (self.storages.graph.states and last == len(self.kernels) - 1):
            return
        if self.kernels[last].tiles:
            yield self._single(last, -(-layer.rows // cores))
        for start in range(last - 1, max(last - cores, -1), -1):
            together = self.layers[start : last + 1]
            read = {self.storages[x.tensor] for other in together for x in other.operands}
            if any(self.storages[y] in read for other in together for y in other.outputs):
                return
            height = max(other.rows for other in together)
            yield self._choice(Block(tuple(self.kernels[start : last + 1]), height), start)

    def _starts(self, last: int) -> Iterator[int]:
        """The layers at which a streamed block that ends with `last` can start."""
        for start in range(last, max(last - MAX_BLOCK_LAYERS, -1), -1):
            if not can_stream(self.kernels[start : last + 1]):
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
        yield self._choice(Block(kernels, height, rows), start)
        if inputs := [tensor for tensor in rows.leads if self._reusable(tensor, start, last)]:
            yield self._choice(Block(kernels, height, rows, max(inputs, key=lambda x: x.nbytes)), start)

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
        return Choice(block, start, peak, block.cycles(machine))


def _pareto_front(choices: list[Choice[K]]) -> Iterator[Choice[K]]:
    fastest = float("inf")
    for choice in sorted(choices, key=lambda choice: (choice.peak, choice.cycles)):
        if choice.cycles < fastest:
            fastest = choice.cycles
            yield choice


def _row_for_row(operand: Operand, layer: Layer) -> bool:
    """Whether each core would overwrite just the rows that it alone reads."""
    span = operand.span
    return span is not None and span == Span(span.axis) and operand.row_bytes == layer.row_bytes
