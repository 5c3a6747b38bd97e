"""Lays a sequence of blocks out in one arena."""

from collections.abc import Iterator, Sequence
from typing import Generic

from edgesmith.ir import State, Tensor
from edgesmith.ir.prologue import renewed
from edgesmith.memory.allocation import Group, Use, allocate, find_lifetimes
from edgesmith.memory.pack import Extent
from edgesmith.memory.plan import Buffer, KernelCall, Move, Plan, Step
from edgesmith.schedule.block import Block, K, MachineModel
from edgesmith.schedule.storage import Storage, Storages


def plan_memory(blocks: Sequence[Block[K]], storages: Storages, machine: MachineModel) -> Plan[K]:
    return _Planner(blocks, storages, machine).plan()


class _Planner(Generic[K]):
    def __init__(self, blocks: Sequence[Block[K]], storages: Storages, machine: MachineModel) -> None:
        self.blocks, self.storages, self.machine, self.graph = blocks, storages, machine, storages.graph
        self.scratch: dict[Block[K], Buffer] = {}
        self.lines: dict[Tensor, Buffer] = {}
        uses = []
        for step, block in enumerate(blocks):
            scratch = block.scratch(machine) * block.cores
            name = f"scratch of {block.outputs[-1].name}"
            self.scratch[block] = Buffer(name, "scratch", scratch, step, step)
            for layer, size in zip(block.layers, block.line_bytes, strict=False):
                self.lines[layer.output] = Buffer(layer.output.name, "lines", size, step, step)
            tensors = (*(x.tensor for layer in block.layers for x in layer.operands), *block.outputs)
            uses += [Use(storages[tensor], step, step) for tensor in tensors if tensor not in block.inner]
        start = self.prologue_steps = sum(block.layers[0].head in storages.prologue for block in blocks)
        if 0 < start < len(blocks):  # a later run's inputs are written there, also those that nothing reads
            uses = [Use(storages[tensor], start, start) for tensor in renewed(self.graph)] + uses
        self.buffers = find_lifetimes(storages, uses, len(blocks))
        self.successors = dict(self._successors(uses)) if machine.updates_state_early else {}
        for block in blocks if machine.regions else ():
            self._count_accesses(block)

    def _successors(self, uses: Sequence[Use]) -> Iterator[tuple[Storage, Storage]]:
        """The next values that can be written straight over their state, each with that state."""
        storages, last_read = self.storages, {use.storage: use.last for use in uses}
        shared = {storages[x] for block in self.blocks if block.reuses for x in (block.reuses, block.output)}
        shared.update(map(storages.__getitem__, self.graph.given))
        for state in self.graph.states:
            old, new = storages[state.current], storages[state.following]
            if new in shared or not 0 < new.size == old.size == state.following.nbytes:
                continue
            written, read = self.buffers[new].first, last_read.get(old, -1)
            if read < written or (read == written and self._overwrites(self.blocks[read], state)):
                shared.add(new)
                yield new, old

    def _overwrites(self, block: Block[K], state: State) -> bool:
        kernel, old = block.kernels[0], self.storages[state.current]
        reads = [at for at, x in enumerate(kernel.layer.operands) if self.storages[x.tensor] is old]
        is_whole = len(block.stripes) == 1 and [y.nbytes for y in block.outputs] == [old.size]
        return is_whole and all(map(kernel.overwrites, reads))

    def _count_accesses(self, block: Block[K]) -> None:
        """A layer reads one element for each product: from its scratch if it has any, or else from its input."""

        def buffer(tensor: Tensor) -> Buffer:
            if tensor not in block.inner:
                return self.buffers[self.storages[tensor]]
            pool = self.lines.get(block.layers[0].output) or self.buffers[self.storages[block.output]]
            return self.lines.get(tensor, pool)

        for kernel in block.kernels:
            layer = kernel.layer
            for tensor in (*(x.tensor for x in layer.operands), *layer.outputs):
                buffer(tensor).accesses += tensor.nbytes
            if kernel.scratch(block.rows(kernel)):
                self.scratch[block].accesses += max(layer.head.macs, layer.outputs[0].nbytes)
            elif layer.operands:
                buffer(layer.operands[0].tensor).accesses += layer.head.macs

    def plan(self) -> Plan[K]:
        graph, allocation = self.graph, allocate(self.buffers, self._groups(), self.machine, len(self.blocks))
        for new, old in self.successors.items():
            self.buffers[new].offset = self.buffers[old].offset
            allocation.buffers.remove(self.buffers[new])
        return Plan(
            **vars(allocation),
            graph=graph,
            steps=[Step(block, self._actions(block)) for block in self.blocks],
            state_updates=[
                Move(self._address(s.current), self._address(s.following), s.current.nbytes)
                for s in graph.states
                if self.storages[s.following] is not self.storages[s.current]
            ],
            addresses={
                tensor: self._address(tensor) for storage in self.buffers for tensor in storage.members
            },
            cycles=sum(block.cycles(self.machine) for block in self.blocks),
            prologue_steps=self.prologue_steps * (self.prologue_steps < len(self.blocks)),
        )

    def _groups(self) -> list[Group]:
        aligned = self.machine.aligned
        overwriters = {self.storages[block.reuses]: block for block in self.blocks if block.reuses}
        in_place_outputs = {self.storages[block.output] for block in overwriters.values()}
        groups = []
        for storage in self.buffers:
            if storage.is_state or storage in in_place_outputs or storage in self.successors:
                continue
            group, extents = [self.buffers[storage]], []
            first = group[0].first
            while block := overwriters.get(storage):
                step = group[-1].last
                extents.append(Extent(first, step - 1, aligned(storage.size)))
                extents.append(Extent(step, step, aligned(block.shared_bytes(self.machine))))
                storage, first = self.storages[block.output], step + 1
                group.append(self.buffers[storage])
            extents.append(Extent(first, group[-1].last, aligned(storage.size)))
            groups.append(Group(group, [extent for extent in extents if extent.first <= extent.last]))
        within_steps = (*self.lines.values(), *self.scratch.values())
        return groups + [Group.alone(buffer, self.machine) for buffer in within_steps if buffer.size]

    def _address(self, tensor: Tensor) -> int:
        return self.buffers[self.storages[tensor]].offset + self.storages.offset(tensor)

    def _actions(self, block: Block[K]) -> list[KernelCall[K] | Move]:
        actions: list[KernelCall[K] | Move] = []
        # Where byte 0 of a tensor would be, for line buffers and for an input that was moved up.
        origins = {y: self.lines[y].offset for x in block.layers for y in x.outputs if y in self.lines}
        if block.reuses and (lead := block.lead(self.machine)):
            origins[block.reuses] = self._address(block.reuses) + lead
            actions.append(Move(origins[block.reuses], self._address(block.reuses), block.reuses.nbytes))

        layers = block.layers
        pool = self._address(block.output) if block.reuses else origins.get(layers[0].outputs[0], 0)

        def address(tensor: Tensor, offset: int) -> int:
            return (origins[tensor] if tensor in origins else self._address(tensor)) + offset

        for number, stripe in enumerate(block.stripes):
            at, first, stop, keep = stripe
            kernel = block.kernels[at]
            layer = kernel.layer
            if block.pool:
                slides, places = block.pool.placements[number]
                actions += [Move(pool + target, pool + source, size) for target, source, size in slides]
                origins.update(
                    (each.output, pool + place) for each, place in zip(layers, places, strict=False)
                )
            elif block.stream and stripe in block.stream.slides:
                output, pitch, start = layer.output, layer.row_bytes, self.lines[layer.output].offset
                if keep < first:
                    actions.append(Move(start, address(output, keep * pitch), (first - keep) * pitch))
                origins[output] = start - keep * pitch
            outputs = tuple(address(y, first * y.nbytes // layer.rows) for y in layer.outputs)
            reads = [(x.tensor, *x.byte_range(first, stop)) for x in layer.operands]
            # A call that sees only padding reads nothing; its pointer must still be inside the arena.
            operands = tuple(address(tensor, low) if low < high else 0 for tensor, low, high in reads)
            core = 0 if block.stream else number
            scratch = self.scratch[block].offset + core * block.scratch(self.machine)
            rows = block.rows(kernel)
            actions.append(KernelCall(kernel, first, stop, outputs, operands, scratch, rows, core))
        return actions
