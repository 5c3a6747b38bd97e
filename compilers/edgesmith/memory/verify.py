"""Replays a plan, tracking where every piece of every tensor is, and fails if a call would read anything else.

It uses the graph and the plan's addresses alone: nothing of lifetimes, storages or streams.
"""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.prologue import prologue_nodes, renewed, retained
from edgesmith.memory.plan import KernelCall, LaunchPlan, Move, Plan

LOST = -1


class PlanError(AssertionError):
    """The planner made a mistake."""


def verify_plan(graph: Graph, plan: Plan[Any]) -> None:
    replay = _replay_of(graph, plan)
    _verify_run(graph, plan, replay, graph.given, 0)
    if plan.prologue_steps:
        _check_prologue(graph, plan)
        _verify_run(graph, plan, replay, renewed(graph), plan.prologue_steps)


def _check_prologue(graph: Graph, plan: Plan[Any]) -> None:
    invariant = prologue_nodes(graph)
    for layer in (layer for step in plan.steps[: plan.prologue_steps] for layer in step.block.layers):
        if not invariant.issuperset(layer.nodes):
            raise PlanError(f"{layer.head} is in the prologue, but changes from run to run")


def _verify_run(
    graph: Graph, plan: Plan[Any], replay: "_Replay", given: Collection[Tensor], first_step: int
) -> None:
    for tensor in given:
        replay.write(tensor, 0, tensor.nbytes, plan.addresses[tensor])
    for number, step in enumerate(plan.steps[first_step:], first_step):
        _check_races(step.actions)
        for action in step.actions:
            if isinstance(action, Move):
                replay.move(action)
            else:
                replay.call(action)
        replay.forget(number)
    in_place = {
        *_updated_in_place(graph),
        *(state.current for state in graph.states if state.following is state.current),
    }
    for state in (each for each in graph.states if each.current in in_place):
        replay.expect(state.following, 0, state.following.nbytes, plan.addresses[state.current])
        if plan.addresses[state.current] + state.current.nbytes > plan.state_bytes:
            raise PlanError(f"{state.current} is outside the state's bytes")
    copied = [state for state in graph.states if state.current not in in_place]
    for state, move in zip(copied, plan.state_updates, strict=True):
        replay.expect(state.following, 0, state.following.nbytes, move.source)
        if (move.target, move.size) != (plan.addresses[state.current], state.current.nbytes):
            raise PlanError(f"the next value of {state.current} goes to the wrong place")
        if move.target + move.size > plan.state_bytes:
            raise PlanError(f"{state.current} is outside the state's bytes")
        if move.target != move.source:
            replay.destroy(move.target, move.size)
    for port in graph.outputs:
        replay.expect(port.tensor, 0, port.tensor.nbytes, plan.addresses[port.tensor])


def verify_launches(plan: LaunchPlan) -> None:
    graph, steps = replace(plan.graph, nodes=[*plan.graph.nodes, *plan.inner_nodes]), plan.steps
    tested = [[each.condition for each in step.controls if each.condition] for step in steps]
    order = _with_loops_twice(plan)
    last_use = {
        tensor: number
        for number, (at, _) in enumerate(order)
        for tensor in (*steps[at].reads, *steps[at].writes, *tested[at])
    }
    updated = _updated_in_place(graph)
    lasting = [*graph.results, *(state.current for state in graph.states if state.current not in updated)]
    kept = [*retained(plan.graph), *(x.tensor for x in graph.ranges if x.tensor)]
    last_use.update(dict.fromkeys([*lasting, *kept], len(order)))
    computed = {node for step in steps for node in step.nodes}
    replay = _Replay(graph, plan.arena_bytes, computed, last_use, {}, plan.halved)
    spans = {tensor: (address, replay.stored(tensor)) for tensor, address in plan.addresses.items()}
    placed: set[Tensor] = set()

    def access(reads: list[Tensor], writes: list[Tensor]) -> None:
        """A kernel's reads and writes come in any order, so all its tensors must be whole when it ends."""
        for state in (each for each in reads if updated.get(each) in writes):
            replay.expect(state, 0, spans[state][1], spans[updated[state]][0])
        reads = [each for each in reads if updated.get(each) not in writes]
        # A later launch that writes a tensor adds to it, so only the first may find its bytes overwritten.
        for tensor in (each for each in writes if each not in placed):
            address, size = spans[tensor]
            if _overlap(address, size, plan.status.start, len(plan.status)):
                raise PlanError(f"{tensor} covers the status word")
            replay.write(tensor, 0, size, address)
            placed.add(tensor)
        for tensor in (*reads, *writes):
            address, size = spans[tensor]
            replay.expect(tensor, 0, size, address)

    access([], list(graph.given))
    placed_before: dict[int, set[Tensor]] = {}
    for number, (at, is_repeat) in enumerate(order):
        if is_repeat:  # what the last step made is made again
            placed.intersection_update(placed_before[at])
        elif steps[at].controls:
            placed_before[at] = set(placed)
        access(tested[at], [])
        access(steps[at].reads, steps[at].writes)
        replay.forget(number)
    access(lasting, [])
    for tensor in renewed(plan.graph) if plan.prologue_steps else ():
        replay.write(tensor, 0, spans[tensor][1], spans[tensor][0])
    access(kept, [])
    if any(sum(spans[state.current]) > plan.state_bytes for state in graph.states):
        raise PlanError("a state is outside the state's bytes")
    _check_queues(plan, spans)


def _with_loops_twice(plan: LaunchPlan) -> list[tuple[int, bool]]:
    """The launches in the order of a run that takes both branches, and whether each starts a loop's second step.

    A second step finds all that the first has overwritten.
    """
    order: list[tuple[int, bool]] = []
    started: list[tuple[int, int]] = []  # of each open loop: where it starts in `order`, and its last launch
    for at, step in enumerate(plan.steps):
        started += [(len(order), at + each.body - 1) for each in step.controls if each.steps > 1]
        order.append((at, False))
        while started and started[-1][1] == at:
            (first, _), *rest = order[started.pop()[0] :]
            order += [(first, True), *rest]
    return order


def _updated_in_place(graph: Graph) -> dict[Tensor, Tensor]:
    """The states that are updated in place, each with its next value."""
    return {node.inputs[0]: node.output for node in graph.nodes if node.op.updates_state}


def _check_queues(plan: LaunchPlan, spans: Mapping[Tensor, tuple[int, int]]) -> None:
    """A launch must wait for each earlier one with which it shares a byte that either writes."""
    if not any(step.queue for step in plan.steps):
        return
    finished: list[set[int]] = []  # for each launch, those that have surely ended when it starts
    latest: dict[int, list[int]] = {}
    for at, step in enumerate(plan.steps):
        awaited = [*step.after, *latest.get(step.queue, [])]
        finished.append(set(awaited).union(*(finished[each] for each in awaited)))
        latest[step.queue] = [at]
        for before in set(range(at)) - finished[at]:
            for writer, other in itertools.permutations((step, plan.steps[before])):
                pairs = itertools.product(writer.writes, (*other.reads, *other.writes))
                if any(_overlap(*spans[written], *spans[used]) for written, used in pairs):
                    raise PlanError(f"launches {before} and {at} may use the same bytes at once")


def _replay_of(graph: Graph, plan: Plan[Any]) -> "_Replay":
    calls = [(at, a) for at, step in enumerate(plan.steps) for a in step.actions if isinstance(a, KernelCall)]
    last_read = {x.tensor: at for at, call in calls for x in call.kernel.layer.operands}
    last_read.update(dict.fromkeys([*graph.results, *retained(graph)], len(plan.steps)))
    layers, cuts = {call.kernel.layer for _, call in calls}, dict[Tensor, int]()
    for layer in layers:
        for y in layer.outputs:
            cuts[y] = math.gcd(cuts.get(y, 0), y.nbytes // layer.rows)
        for x in layer.operands:
            cuts[x.tensor] = math.gcd(cuts.get(x.tensor, 0), x.row_bytes)
    return _Replay(
        graph, plan.arena_bytes, {node for layer in layers for node in layer.nodes}, last_read, cuts
    )


def _writes(call: KernelCall[Any]) -> list[tuple[Tensor, int, int, int]]:
    """For each output: the tensor, the first of its bytes that the call writes, how many, and their address."""
    layer, count = call.kernel.layer, call.stop - call.first
    return [
        (y, call.first * y.nbytes // layer.rows, count * y.nbytes // layer.rows, address)
        for y, address in zip(layer.outputs, call.outputs, strict=True)
    ]


def _check_races(actions: list[KernelCall[Any] | Move]) -> None:
    """No core may read or write the bytes that another writes in the same step."""
    calls = [action for action in actions if isinstance(action, KernelCall)]
    if not any(call.core for call in calls):
        return
    if len(calls) < len(actions):
        raise PlanError("a step on several cores moves bytes")
    written, read = [], []
    for call in calls:
        layer = call.kernel.layer
        # A kernel that divides its work keeps its parts' outputs apart itself.
        if call is next(each for each in calls if each.kernel is call.kernel) or not call.kernel.divides:
            written += [(call.core, address, size) for _, _, size, address in _writes(call)]
        written.append((call.core, call.scratch, call.scratch_bytes))
        for operand, address in zip(layer.operands, call.operands, strict=True):
            low, high = operand.byte_range(call.first, call.stop)
            read.append((call.core, address, high - low))
    for core, address, size in written:
        if any(other != core and _overlap(address, size, *range_) for other, *range_ in written + read):
            raise PlanError(f"core {core} writes at {address} while another uses those bytes")


class _Replay:
    """Sizes and positions within a tensor count its bytes as they are stored."""

    def __init__(
        self,
        graph: Graph,
        arena_bytes: int,
        computed: Collection[Node],
        last_read: dict[Tensor, int],
        cuts: Mapping[Tensor, int],
        halved: Collection[Tensor] = (),
    ) -> None:
        """Calls read and write a tensor of `cuts` in multiples of that many bytes, and any other whole."""
        self.limit, self.halved = arena_bytes, halved
        self.pieces: dict[Tensor, Array] = {}  # the address of each piece, or LOST
        self.ranges: dict[Tensor, tuple[int, int]] = {}  # addresses that cover all of a tensor's pieces
        # For the output of each node that no kernel computes: its parts, and where each one starts in it.
        self.views = {
            node.output: [(source, self.stored(source, start)) for source, start in _parts(node)]
            for node in graph.nodes
            if node not in computed
        }
        # A region's input may be among these alone, if it never leaves a kernel's local memory.
        viewed = [source for parts in self.views.values() for source, _ in parts]
        # The bytes in a piece of each tensor: the largest size that no call and no view cuts through.
        self.grain = {
            tensor: math.gcd(self.stored(tensor) or 1, cuts.get(tensor, 0))
            for tensor in (*graph.given, *graph.producers(), *last_read, *viewed)
        }
        for tensor, parts in reversed(self.views.items()):
            for source, start in parts:
                self.grain[source] = math.gcd(self.grain[source], self.grain[tensor], start)
                last_read[source] = max(last_read.get(source, 0), last_read.get(tensor, 0))
        self.dying: dict[int, list[Tensor]] = {}
        for tensor, at in last_read.items():
            self.dying.setdefault(at, []).append(tensor)

    def stored(self, tensor: Tensor, size: int | None = None) -> int:
        """The bytes that hold `size` bytes of the tensor's own type; by default, all of them."""
        return (tensor.nbytes if size is None else size) // (2 if tensor in self.halved else 1)

    def forget(self, step: int) -> None:
        for tensor in self.dying.get(step, ()):
            self.pieces.pop(tensor, None)
            self.ranges.pop(tensor, None)

    def destroy(self, address: int, size: int) -> None:
        if address < 0 or address + size > self.limit:
            raise PlanError(f"{size} bytes at {address} leave the arena")
        for tensor, (low, high) in self.ranges.items():
            if size and low < address + size and address < high:
                pieces = self.pieces[tensor]
                pieces[(pieces < address + size) & (pieces + self.grain[tensor] > address)] = LOST

    def write(self, tensor: Tensor, start: int, size: int, address: int) -> None:
        """`size` bytes of the tensor, from its byte `start` on, are now at this address."""
        if address % self.stored(tensor, tensor.dtype.itemsize):
            raise PlanError(f"{tensor} is misaligned at {address}")
        self.destroy(address, size)
        grain = self.grain[tensor]
        if tensor not in self.pieces:
            self.pieces[tensor] = np.full(self.stored(tensor) // grain, LOST)
        pieces = self.pieces[tensor]
        pieces[start // grain : (start + size) // grain] = np.arange(address, address + size, grain)
        self._widen(tensor, address, size)

    def move(self, move: Move) -> None:
        carried = []
        for tensor, pieces in self.pieces.items():
            inside = (pieces >= move.source) & (pieces + self.grain[tensor] <= move.source + move.size)
            if inside.any():
                carried.append((tensor, inside, pieces[inside] + move.target - move.source))
        self.destroy(move.target, move.size)
        for tensor, inside, addresses in carried:
            self.pieces[tensor][inside] = addresses
            self._widen(tensor, move.target, move.size)

    def call(self, call: KernelCall[Any]) -> None:
        layer, writes = call.kernel.layer, _writes(call)
        written = [(address, size) for _, _, size, address in writes]
        if not 0 < call.stop - call.first <= call.rows:
            raise PlanError(f"{layer.head} is called on more rows than it is made for")
        if any(
            _overlap(*a, *b)
            for a, b in itertools.combinations([(call.scratch, call.scratch_bytes), *written], 2)
        ):
            raise PlanError(f"the scratch and outputs of {layer.head} overlap")
        self.destroy(call.scratch, call.scratch_bytes)
        for index, (operand, address) in enumerate(zip(layer.operands, call.operands, strict=True)):
            low, high = operand.byte_range(call.first, call.stop)
            self.expect(operand.tensor, low, high, address)
            in_place = call.outputs == (address,) and call.kernel.overwrites(index)
            if layer.head.op.updates_state and index == 0 and not in_place:
                raise PlanError(f"{layer.head} does not write into its state")
            if not in_place and any(_overlap(address, high - low, *each) for each in written):
                raise PlanError(f"{layer.head} writes over {operand.tensor} while it reads it")
        for write in writes:
            self.write(*write)

    def expect(self, tensor: Tensor, low: int, high: int, address: int) -> None:
        """Bytes [low, high) of the tensor must be at this address."""
        pending = [(tensor, low, high, address - low)]
        while pending:
            tensor, low, high, origin = pending.pop()
            if low >= high:
                continue
            if tensor in self.views:
                for source, start in self.views[tensor]:
                    pending.append(
                        (source, max(low - start, 0), min(high - start, self.stored(source)), origin + start)
                    )
                continue
            grain = self.grain[tensor]
            numbers = np.arange(low // grain, -(-high // grain))
            found = self.pieces[tensor][numbers] if tensor in self.pieces else np.array(LOST)
            if np.any(found == LOST) or np.any(found != origin + numbers * grain):
                raise PlanError(f"bytes {low} to {high} of {tensor} are not at {origin + low} when read")

    def _widen(self, tensor: Tensor, address: int, size: int) -> None:
        low, high = self.ranges.get(tensor, (address, address))
        self.ranges[tensor] = min(low, address), max(high, address + size)


def _overlap(a: int, a_size: int, b: int, b_size: int) -> bool:
    return max(a, b) < min(a + a_size, b + b_size)


def _parts(node: Node) -> list[tuple[Tensor, int]]:
    """For a node that no kernel computes: where each input's first byte is, from the output's first."""
    op, x = node.op, node.inputs[0]
    if isinstance(op, ops.Reshape):
        return [(x, 0)]
    if isinstance(op, ops.Concat) and set(x.shape[: op.axis]) <= {1}:
        starts = np.cumsum([0, *(part.nbytes for part in node.inputs)]).tolist()
        return list(zip(node.inputs, starts, strict=False))
    if isinstance(op, ops.Slice) and min(op.steps) > 0:
        ends = [
            start + (count - 1) * step
            for start, step, count in zip(op.starts, op.steps, op.shape, strict=True)
        ]
        first, last = (int(np.ravel_multi_index(tuple(corner), x.shape)) for corner in (op.starts, ends))
        if last - first + 1 == node.output.size:
            return [(x, -first * x.dtype.itemsize)]
    raise PlanError(f"nothing computes {node}")
