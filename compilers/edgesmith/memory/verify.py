"""Replays a plan, tracking where every piece of every tensor is, and fails if a call would read anything else.

It uses the graph and the plan's addresses alone: nothing of lifetimes, storages or streams.
"""

import itertools
import math
from typing import Any

import numpy as np

from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.memory.plan import KernelCall, Move, Plan

LOST = -1


class PlanError(AssertionError):
    """The planner made a mistake."""


def verify_plan(graph: Graph, plan: Plan[Any]) -> None:
    replay = _Replay(graph, plan)
    for tensor in graph.given:
        replay.write(tensor, 0, tensor.nbytes, plan.addresses[tensor])
    for number, step in enumerate(plan.steps):
        _check_races(step.actions)
        for action in step.actions:
            if isinstance(action, Move):
                replay.move(action)
            else:
                replay.call(action)
        replay.forget(number)
    for state, move in zip(graph.states, plan.state_updates, strict=True):
        replay.expect(state.following, 0, state.following.nbytes, move.source)
        if (move.target, move.size) != (plan.addresses[state.current], state.current.nbytes):
            raise PlanError(f"the next value of {state.current} goes to the wrong place")
        if move.target + move.size > plan.state_bytes:
            raise PlanError(f"{state.current} is outside the state's bytes")
        replay.destroy(move.target, move.size)
    for port in graph.outputs:
        replay.expect(port.tensor, 0, port.tensor.nbytes, plan.addresses[port.tensor])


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
        written += [(call.core, address, size) for _, _, size, address in _writes(call)]
        written.append((call.core, call.scratch, call.scratch_bytes))
        for operand, address in zip(layer.operands, call.operands, strict=True):
            low, high = operand.byte_range(call.first, call.stop)
            read.append((call.core, address, high - low))
    for core, address, size in written:
        if any(other != core and _overlap(address, size, *range_) for other, *range_ in written + read):
            raise PlanError(f"core {core} writes at {address} while another uses those bytes")


class _Replay:
    def __init__(self, graph: Graph, plan: Plan[Any]) -> None:
        self.limit = plan.arena_bytes
        self.pieces: dict[Tensor, Array] = {}  # the address of each piece, or LOST
        self.ranges: dict[
            Tensor, tuple[int, int]
        ] = {}  # an address range that covers all of a tensor's pieces
        calls = [
            (at, a) for at, step in enumerate(plan.steps) for a in step.actions if isinstance(a, KernelCall)
        ]
        computed = {node for _, call in calls for node in call.kernel.layer.nodes}
        self.views = {node.output: node for node in graph.nodes if node not in computed}
        last_read = {x.tensor: at for at, call in calls for x in call.kernel.layer.operands}
        last_read.update(dict.fromkeys(graph.results, len(plan.steps)))
        # The bytes in a piece of each tensor: the largest size that no call and no view cuts through.
        self.grain = {tensor: tensor.nbytes or 1 for tensor in (*graph.given, *graph.producers())}
        for layer in {call.kernel.layer for _, call in calls}:
            for y in layer.outputs:
                self.grain[y] = math.gcd(self.grain[y], y.nbytes // layer.rows)
            for x in layer.operands:
                self.grain[x.tensor] = math.gcd(self.grain[x.tensor], x.row_bytes)
        for tensor, node in reversed(self.views.items()):
            for source, start in _parts(node):
                self.grain[source] = math.gcd(self.grain[source], self.grain[tensor], start)
                last_read[source] = max(last_read.get(source, 0), last_read.get(tensor, 0))
        self.dying: dict[int, list[Tensor]] = {}
        for tensor, at in last_read.items():
            self.dying.setdefault(at, []).append(tensor)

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
        if address % tensor.dtype.itemsize:
            raise PlanError(f"{tensor} is misaligned at {address}")
        self.destroy(address, size)
        grain = self.grain[tensor]
        if tensor not in self.pieces:
            self.pieces[tensor] = np.full(tensor.nbytes // grain, LOST)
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
                for source, start in _parts(self.views[tensor]):
                    pending.append(
                        (source, max(low - start, 0), min(high - start, source.nbytes), origin + start)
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
