"""Builds graphs node by node, inferring shapes and folding constants as it goes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.graph import Graph, Node, Op, Port, State
from edgesmith.ir.interpreter import evaluate_outputs
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.ops.scaled import DequantizeBlocks
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import COMPLEX, DOUBLE, FLOAT, DType, Quant, Tensor, held_dtype
from edgesmith.limits import MAX_TENSOR_BYTES, limits

Operand = Tensor | float


class Builder:
    """Methods return tensors. A node whose inputs are all constant is folded into constants."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: list[Port] = []
        self.states: list[State] = []
        self.notes: list[str] = []
        self.sources: tuple[str, ...] = ()
        self._count = 0
        self._packed: dict[PackedWeights, tuple[Tensor, ...]] = {}

    @contextmanager
    def source(self, *names: str) -> Iterator[None]:
        """Nodes added inside get these nodes of the user's model as their sources."""
        outer, self.sources = self.sources, names
        try:
            yield
        finally:
            self.sources = outer

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def finish(self, outputs: Sequence[Port]) -> Graph:
        return Graph(self.nodes, self.inputs, list(outputs), self.states, self.notes)

    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike, quant: Quant | None = None) -> Tensor:
        """A float16 input is held as float32. An empty input is a constant to its readers."""
        declared = np.dtype(dtype)
        sizes = (*shape, 2) if declared == COMPLEX else shape
        tensor = Tensor(name, tuple(map(int, sizes)), held_dtype(declared), quant)
        _check_size(tensor)
        self.inputs.append(Port.of(name, tensor, declared))
        return tensor if tensor.size else self.constant(np.empty(tensor.shape), tensor.dtype, quant=quant)

    def constant(
        self, value: ArrayLike, dtype: DTypeLike | None = None, *, quant: Quant | None = None, name: str = ""
    ) -> Tensor:
        """Floats become float32, unless `dtype` asks for float64."""
        data = np.asarray(value, dtype)
        if data.dtype.kind == "f" and (dtype is None or data.dtype != DOUBLE):
            with np.errstate(over="ignore"):
                data = data.astype(FLOAT, copy=False)
        return Tensor(name or self._fresh_name(), data.shape, data.dtype, quant, data)

    def add(self, op: Op, *inputs: Tensor, quant: Quant | None = None, name: str = "") -> Tensor:
        """Add a node with one output."""
        (output,) = self.add_outputs(op, *inputs, quants=[quant], names=[name])
        return output

    def add_outputs(
        self, op: Op, *inputs: Tensor, quants: Sequence[Quant | None] = (), names: Sequence[str] = ()
    ) -> tuple[Tensor, ...]:
        """Add any node. `quants` and `names` go by output. An empty output is a constant to its readers."""
        inputs = self._promoted(op, inputs)
        kept = inputs[0].quant if op.keeps_quant else None
        types = op.infer_outputs(*inputs)
        described = zip(types, quants or [None] * len(types), names or [""] * len(types), strict=True)
        outputs = tuple(
            Tensor(name or self._fresh_name(), tuple(map(int, shape)), dtype, quant or kept)
            for (shape, dtype), quant, name in described
        )
        for output in outputs:
            _check_size(output)
        node = Node(op, inputs, outputs, self.sources)
        if any(output.size for output in outputs):
            if all(tensor.is_constant for tensor in inputs) and self.folds(op):
                values = evaluate_outputs(node, [tensor.value for tensor in inputs])
                return tuple(replace(y, data=value) for y, value in zip(outputs, values, strict=True))
            self.nodes.append(node)
        return tuple(y if y.size else replace(y, data=np.empty(y.shape, y.dtype)) for y in outputs)

    def folds(self, op: Op) -> bool:
        """Whether to fold this operator. Weights stay quantised until their readers have been made integer."""
        return not isinstance(op, ops.Dequantize | DequantizeBlocks)

    def unary(self, function: ops.UnaryFunction, x: Tensor) -> Tensor:
        return self.add(ops.Unary(function), x)

    def binary(self, function: ops.BinaryFunction, a: Operand, b: Operand) -> Tensor:
        """A plain number takes the other operand's type."""
        return self.add(ops.Binary(function), *self._alike(a, b))

    def select(self, condition: Tensor, then: Operand, otherwise: Operand) -> Tensor:
        return self.add(ops.Select(), condition, *self._alike(then, otherwise))

    def clamp(self, x: Tensor, low: float = -math.inf, high: float = math.inf) -> Tensor:
        return self.add(ops.Clamp(low, high), x)

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        """A constant keeps its name."""
        name = x.name if x.is_constant else ""
        return x if x.dtype == dtype else self.add(ops.Cast(np.dtype(dtype)), x, name=name)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """One size may be -1."""
        known = math.prod(size for size in shape if size != -1)
        sizes = tuple(x.size // max(known, 1) if size == -1 else int(size) for size in shape)
        return x if sizes == x.shape else self.add(ops.Reshape(sizes), x)

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        order = tuple(map(int, permutation))
        if order == tuple(range(x.rank)):
            return x
        op = ops.Transpose(order)
        op.infer(x)
        quant = x.quant
        if quant and quant.axis is not None:
            quant = Quant(quant.scales, quant.zero_points, order.index(quant.axis))
        return self.add(op, x, quant=quant)

    def move_axis(self, x: Tensor, source: int, destination: int) -> Tensor:
        order = list(range(x.rank))
        order.insert(axis_of(x, destination), order.pop(axis_of(x, source)))
        return self.transpose(x, order)

    def slice(self, x: Tensor, cuts: dict[int, slice]) -> Tensor:
        """Python's slicing, by axis."""
        ranges = [range(size) for size in x.shape]
        for axis, cut in cuts.items():
            at = axis_of(x, axis)
            ranges[at] = range(x.shape[at])[cut]
        if ranges == [range(size) for size in x.shape]:
            return x
        starts = tuple(kept.start if kept else 0 for kept in ranges)
        steps = tuple(kept.step if len(kept) > 1 else 1 for kept in ranges)
        return self.add(ops.Slice(starts, steps, tuple(map(len, ranges))), x)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        kept = [part for part in parts if part.size] or list(parts)
        return kept[0] if len(kept) == 1 else self.add(ops.Concat(axis_of(kept[0], axis)), *kept)

    def broadcast(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return x if tuple(shape) == x.shape else self.add(ops.Broadcast(tuple(map(int, shape))), x)

    def reduce(self, kind: ops.ReduceKind, x: Tensor, axes: Sequence[int], keep: bool = True) -> Tensor:
        reduced = tuple(sorted({axis_of(x, axis) for axis in axes}))
        y = self.add(ops.Reduce(kind, reduced), x) if reduced else x
        return y if keep else self.reshape(y, [n for axis, n in enumerate(x.shape) if axis not in reduced])

    def scaled(self, stored: ScaledIntegers, name: str = "") -> Tensor:
        """Float weights that are not constant yet, so that a pass can let their readers take them packed."""
        arrays = stored.steps, stored.scales, stored.zero_points
        return self.add(DequantizeBlocks(stored.blocks), *map(self.constant, arrays), name=name)

    def packed_dense(
        self,
        x: Tensor,
        weights: PackedWeights,
        bias: Tensor | None = None,
        activations: Activations = Activations.FLOAT,
        given: Sequence[Tensor] = (),
        name: str = "",
    ) -> Tensor:
        bias = bias or self.constant(np.zeros(weights.shape[0], FLOAT))
        op = ops.PackedDense(weights.encoding, activations)
        return self.add(op, x, *self._packed_constants(weights), bias, *given, name=name)

    def packed_gather(self, indices: Tensor, table: PackedWeights, name: str = "") -> Tensor:
        return self.add(ops.PackedGather(table.encoding), indices, *self._packed_constants(table), name=name)

    def _packed_constants(self, weights: PackedWeights) -> tuple[Tensor, ...]:
        if weights not in self._packed:
            self._packed[weights] = tuple(map(self.constant, weights.arrays))
        return self._packed[weights]

    def _promoted(self, op: Op, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Cast float inputs to the widest type among the non-constant ones; for Quantize, to float32."""
        if isinstance(op, ops.Custom) or not any(x.dtype == DOUBLE for x in inputs):
            return inputs
        computed = {x.dtype for x in inputs if x.is_float and not x.is_constant}
        dtype = FLOAT if computed == {FLOAT} or isinstance(op, ops.Quantize) else DOUBLE
        return tuple(self.cast(x, dtype) if x.is_float else x for x in inputs)

    def _alike(self, a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
        dtype: DType = next((x.dtype for x in (a, b) if isinstance(x, Tensor)), FLOAT)
        left, right = (x if isinstance(x, Tensor) else self.constant(x, dtype) for x in (a, b))
        return left, right

    def _fresh_name(self) -> str:
        self._count += 1
        return f"{self.sources[0] if self.sources else 'tensor'}:{self._count}"


def axis_of(x: Tensor, axis: int) -> int:
    """Resolve a negative axis, and check that the axis exists."""
    if not -x.rank <= axis < x.rank:
        raise ModelError(f"axis {axis} does not exist in {x}")
    return int(axis) % x.rank


def _check_size(tensor: Tensor) -> None:
    if any(size < 0 for size in tensor.shape):
        raise ModelError(f"{tensor} has a negative size")
    if tensor.nbytes > (most := limits().tensor_bytes):
        limit = "2 GiB" if most == MAX_TENSOR_BYTES else f"{most:,} (EDGESMITH_MAX_TENSOR_BYTES)"
        raise UnsupportedError(f"{tensor} takes {tensor.nbytes:,} bytes; the limit for one tensor is {limit}")
