"""Builds a graph's scheduler, and those of rewritten graphs that may need less RAM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic

from edgesmith.ir import Graph, Node
from edgesmith.schedule.block import K, MachineModel
from edgesmith.schedule.candidates import Candidates
from edgesmith.schedule.channels import CHANNEL_STEP, can_split, chain_from, split_channels
from edgesmith.schedule.fuse import Fuses, fuse_layers
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.order import order_layers
from edgesmith.schedule.samples import split_samples
from edgesmith.schedule.scheduler import Scheduler
from edgesmith.schedule.storage import Storages
from edgesmith.schedule.transpose_1d import transpose_1d

MAX_CHANNEL_ROUNDS = 8


@dataclass(frozen=True)
class ScheduleBuilder(Generic[K]):
    machine: MachineModel
    kernel: Callable[[Layer], K]
    fuses: Fuses
    in_place: bool = True
    # Gives a slower kernel for the same layer that needs less RAM, or else the same kernel.
    low_memory: Callable[[K], K] = lambda kernel: kernel
    for_cache: bool = False  # layers are fused and split where that is quicker, and not only to save RAM
    pools: bool = False  # the target can move rows to any aligned address
    for_frames: bool = False  # an input frame's way to the first layer is split, with or without a budget

    def scheduler(self, graph: Graph) -> Scheduler[K]:
        storages = Storages(graph, self.machine.view_alignment)
        layers = order_layers(fuse_layers(graph, storages.views, self.fuses), storages)
        candidates = Candidates(
            [self.kernel(layer) for layer in layers], storages, self.machine, self.in_place
        )
        return Scheduler(candidates, for_cache=self.for_cache, for_frames=self.for_frames)

    def forms_for_cores(self, graph: Graph) -> Iterator[Graph]:
        """With several cores, also one whose 1-D signals are columns, so that the cores can share their rows."""
        yield self._split_for_cores(graph)
        if self.machine.cores > 1 and (transposed := transpose_1d(graph)):
            yield self._split_for_cores(transposed)

    def _split_for_cores(self, graph: Graph) -> Graph:
        """Split by channels the layers that have one row only, but are slow enough to run on several cores."""
        machine, sole = self.machine, graph.sole_consumers()
        chains = [
            (chain_from(node, sole), machine.cores)
            for node in graph.nodes
            if splits_by_channels(node, self.kernel, machine)
        ]
        return split_channels(graph, chains) if chains else graph

    def _with_kernels(self, scheduler: Scheduler[K], replacement: Callable[[K], K]) -> Scheduler[K] | None:
        """A scheduler that may also give any block these slower kernels. None if no layer has one."""
        usual = scheduler.candidates
        kernels = [replacement(kernel) for kernel in usual.kernels]
        if kernels == list(usual.kernels):
            return None
        slower = Candidates(kernels, usual.storages, self.machine, self.in_place, self.pools)
        return Scheduler(*scheduler.alternatives, slower)

    def with_low_memory_kernels(self, scheduler: Scheduler[K]) -> Scheduler[K] | None:
        return self._with_kernels(scheduler, self.low_memory)

    def _tightened(self, scheduler: Scheduler[K]) -> Scheduler[K]:
        """With pools, and with kernels that take less scratch."""
        usual = scheduler.candidates
        if self.pools:
            scheduler = Scheduler(
                usual, Candidates(usual.kernels, usual.storages, self.machine, self.in_place, True)
            )
        return self._with_kernels(scheduler, lambda kernel: kernel.lean()) or scheduler

    def smaller_schedulers(self, scheduler: Scheduler[K]) -> Iterator[Scheduler[K]]:
        """Schedulers with more choices, or for rewritten graphs. Each can reach a lower peak of RAM than the last."""
        for rewrite in (split_samples, transpose_1d):
            rewritten = rewrite(scheduler.candidates.storages.graph)
            if rewritten and (trial := self.scheduler(rewritten)).least_peak < scheduler.least_peak:
                yield (scheduler := trial)
        if (trial := self._tightened(scheduler)).least_peak < scheduler.least_peak:
            yield (scheduler := trial)
        least = scheduler.least_peak
        graph = scheduler.candidates.storages.graph
        chains = _shrinking_chains(graph)
        parts = dict.fromkeys(chains, 1)
        for _ in range(MAX_CHANNEL_ROUNDS):
            blocks = (
                [choice.block for choice in scheduler.any_lowest_peak if choice.peak == least]
                if chains
                else []
            )
            at_peak = {layer.head.name for block in blocks for layer in block.layers}
            to_split = [
                head
                for head, chain in chains.items()
                if any(node.name in at_peak for node in chain)
                and parts[head] * CHANNEL_STEP < head.output.shape[-1]
            ]
            if not to_split:
                return
            parts.update({head: parts[head] * 4 for head in to_split})
            rewritten = split_channels(graph, [(chains[h], n) for h, n in parts.items() if n > 1])
            scheduler = self._tightened(self.scheduler(rewritten))
            if (peak := scheduler.least_peak) >= least:
                return
            yield scheduler
            least = peak


def splits_by_channels(node: Node, kernel: Callable[[Layer], K], machine: MachineModel) -> bool:
    return (
        machine.cores > 1
        and can_split(node)
        and node.output.size == node.output.shape[-1]
        and not (alone := kernel(Layer((node,)))).divides
        and alone.cost(1) > 4 * machine.join_cycles
    )


def _shrinking_chains(graph: Graph) -> dict[Node, list[Node]]:
    """Chains whose output is under half their largest tensor, so that splitting and joining saves RAM."""
    sole = graph.sole_consumers()
    chains = {node: chain_from(node, sole) for node in graph.nodes if can_split(node)}
    return {
        head: chain
        for head, chain in chains.items()
        if 2 * chain[-1].output.nbytes < max(node.output.nbytes for node in chain)
    }
