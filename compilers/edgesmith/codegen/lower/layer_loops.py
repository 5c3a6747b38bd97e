"""The loops of one layer: its arrays, its output's loop nest, and the element-wise nodes at each store."""

import functools
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edgesmith.codegen.expr import Bounds, Expr, Variable, clamp, number
from edgesmith.codegen.loops import Loops, Memory
from edgesmith.codegen.lower.elementwise import Element, lower_element
from edgesmith.ir import Array, DType, Node, Op, Shape, Tensor, ops
from edgesmith.ir.tensor import INT32
from edgesmith.schedule.layer import Layer

# Where iterations of parallel loops run at once, each has a private array of its own in its own memory, or a
# job array of its own in the arena, which may be large; all see one shared array.
Scope = Literal["private", "job", "shared"]


@dataclass(frozen=True)
class Scratch:
    memory: Memory
    scope: Scope

    @property
    def nbytes(self) -> int:
        return self.memory.shape[0] * self.memory.dtype.itemsize


def output_name(position: int) -> str:
    return f"y{position or ''}"


class LayerLoops(Loops):
    """With `split`, the loops cover only `first` to `stop` along the layer's axis, which is then `axis`.

    An operand's pointer is at the first row that the call reads or, with `whole_operands`, at its tensor's start.
    Along each axis K of `limits`, `each_output` ends at the variable stopK; `limited` has those where it did.
    """

    def __init__(
        self, layer: Layer, split: bool, whole_operands: bool = False, limits: Collection[int] = ()
    ) -> None:
        super().__init__()
        self._limits, self.limited = limits, set[int]()
        self.layer, self._whole_operands = layer, whole_operands
        self.axis = layer.axis if split else None
        self.constants: list[Array] = []
        self.scratch: list[Scratch] = []
        self.phase_starts: list[int] = []  # places in `body`
        rows = layer.rows
        self.first: Expr = Variable(INT32, (0, rows - 1), "first") if split else number(0)
        self.stop: Expr = Variable(INT32, (1, rows), "stop") if split else number(rows)
        origin = None if self.axis is None else (self.axis, self.first)
        self.outputs = [
            Memory(output_name(at), y.shape, y.dtype, origin) for at, y in enumerate(layer.outputs)
        ]
        self.output = self.outputs[0]
        # Runs of output axes that one loop covers.
        self._runs = [[axis] for axis in range(layer.outputs[0].rank)]

    @property
    def runs_jobs_at_once(self) -> bool:
        """Whether its parallel loops become a device's work-items. Only those are given whole operands."""
        return self._whole_operands

    def table(self, data: Array) -> Memory:
        """A constant array."""
        at = next((at for at, known in enumerate(self.constants) if known is data), len(self.constants))
        self.constants[at : at + 1] = [data]
        bounds = (int(data.min()), int(data.max())) if data.dtype.kind in "iu" and data.size else None
        return Memory(f"c{at}", data.shape, data.dtype, bounds=bounds)

    def reserve_scratch(
        self, size: int, dtype: DType, scope: Scope = "private", bounds: Bounds | None = None
    ) -> Memory:
        """A working array. The lowering promises that what it stores there is within `bounds`."""
        memory = Memory(f"work{len(self.scratch) or ''}", (size,), dtype, bounds=bounds)
        self.scratch.append(Scratch(memory, scope))
        return memory

    def next_phase(self) -> None:
        """Between outermost statements: a device that runs parallel loops at once finishes those so far.

        Only outputs and shared scratch outlive a phase; no variable does.
        """
        self.phase_starts.append(len(self.body))

    def input(self, node: Node, position: int) -> Memory:
        tensor = node.inputs[position]
        if tensor.is_constant:
            return self.table(tensor.value)
        at = self.layer.operand_index(node, position)
        operand, origin = self.layer.operands[at], None
        if (span := operand.span) and not self._whole_operands:
            origin = span.axis, clamp(self.first * span.stride / span.divisor - span.before, 0, operand.rows)
        return Memory(f"x{at}", tensor.shape, tensor.dtype, origin)

    def pick(self, data: Array, index: Sequence[Expr]) -> Expr:
        """A scale or zero point, from an array that broadcasts against `index`; a literal if all are alike."""
        if np.all(data == data.flat[0]):
            return number(data.flat[0].item(), data.dtype)
        return broadcast_load(self.table(data), index)

    @contextmanager
    def each_output(self, skip: Collection[int] = ()) -> Iterator[list[Expr]]:
        """Parallel loops over the output, but for the axes in `skip`, whose index is 0."""
        with ExitStack() as stack:
            index: list[Expr] = []
            for axis, size in enumerate(self.output.shape):
                start, stop = (self.first, self.stop) if axis == self.axis else (number(0), number(size))
                if axis in self._limits and axis not in skip:
                    stop = Variable(INT32, (1, size), f"stop{axis}")
                    self.limited.add(axis)
                index.append(number(0) if axis in skip else stack.enter_context(self.loop(start, stop, True)))
            yield index

    def write(self, index: Sequence[Expr], value: Expr | None) -> None:
        """Store the head's value, through the nodes fused onto it. None if the head is element-wise too."""
        self.assign(self.output[index], self.finished(index, value))

    def finished(self, index: Sequence[Expr], value: Expr | None) -> Expr:
        """The element that `write` stores."""
        nodes = self.layer.nodes
        known: dict[Tensor, Expr] = {}
        if value is not None:
            known[nodes[0].output] = self.let(value) if len(nodes) > 1 else value
        for node in nodes[len(known) :]:
            positions = range(_elementwise_count(node))
            arguments = [known.get(node.inputs[at]) or self.read(node, at, index) for at in positions]
            element = Element(node, arguments, self, self.table, lambda data: self.pick(data, index))
            result = lower_element(node.op, element)
            known[node.output] = result if node is nodes[-1] else self.let(result)
        return known[self.layer.output]

    def merge_axes(self) -> None:
        """Cover with one loop the neighbouring axes along which every array is contiguous or broadcast."""
        nodes, shape = self.layer.nodes, self.output.shape
        quants = [tensor.quant for node in nodes for tensor in (*node.inputs, node.output)]
        requants = [node.op.requant for node in nodes if isinstance(node.op, ops.Rescale)]
        if any(q and q.axis is not None for q in quants) or any(len(r.mantissas) > 1 for r in requants):
            return
        shapes = [
            _aligned(x.shape, len(shape)) for node in nodes for x in node.inputs[: _elementwise_count(node)]
        ]
        self._runs = []
        previous = None
        for axis, size in enumerate(shape):
            pattern = [sizes[axis] == 1 for sizes in shapes] if size > 1 else previous
            # A tiled or limited axis keeps a loop of its own, and its place among the axes.
            apart = any(own is not None and axis <= own + 1 for own in (self.axis, *self._limits))
            if not self._runs or (previous and pattern != previous) or apart:
                self._runs.append([])
            self._runs[-1].append(axis)
            previous = pattern
        self.output = replace(self.output, shape=self._merged(shape))

    def _merged(self, shape: Shape) -> Shape:
        sizes = _aligned(shape, self.layer.output.rank)
        return tuple(math.prod(sizes[axis] for axis in run) for run in self._runs)

    def read(self, node: Node, position: int, index: Sequence[Expr]) -> Expr:
        tensor = node.inputs[position]
        if tensor.is_constant and tensor.size == 1:
            return number(tensor.value.item(), tensor.dtype)
        memory = self.input(node, position)
        # Its shape is aligned with the output's, so its tiled axis is the output's too.
        origin = (self.axis, memory.origin[1]) if memory.origin and self.axis is not None else None
        return self.let(
            broadcast_load(replace(memory, shape=self._merged(tensor.shape), origin=origin), index)
        )


def _elementwise_count(node: Node) -> int:
    """A lookup's table is no element-wise input."""
    return 1 if isinstance(node.op, ops.Lookup | ops.Interpolate) else len(node.inputs)


def _aligned(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def broadcast_load(memory: Memory, index: Sequence[Expr]) -> Expr:
    """NumPy's rule: axes align at the end, and one of size 1 ignores its index."""
    trailing = index[len(index) - len(memory.shape) :]
    return memory[[number(0) if size == 1 else at for size, at in zip(memory.shape, trailing, strict=True)]]


def replaced(index: Sequence[Expr], axis: int, *values: Expr) -> list[Expr]:
    return [*index[:axis], *values, *index[axis + 1 :]]


@functools.singledispatch
def lower_head(op: Op, node: Node, loops: LayerLoops) -> None:
    """Write the loops that compute `node` and pass each of its elements to `loops.write`."""
    raise NotImplementedError(f"{node} has no lowering")


@lower_head.register
def _elementwise(op: ops.Elementwise, node: Node, loops: LayerLoops) -> None:
    loops.merge_axes()
    with loops.each_output() as index:
        loops.write(index, None)
