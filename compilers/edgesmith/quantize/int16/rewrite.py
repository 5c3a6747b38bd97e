"""Writes a float graph's layers with symmetric int16 activations.

Sums stay 32 bits wide, as in int8, so that the same kernels and hardware take them. Where a sum could overflow, the
layer's input is first rescaled to a range that rules this out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.ir import Array, Graph, Node, Op, Quant, Requant, Rounding, Tensor, ops
from edgesmith.ir.rewrite import Rewriter, joined_sources
from edgesmith.ir.tensor import FLOAT, INT16, INT32
from edgesmith.passes.integer import forms, make_signed
from edgesmith.passes.integer.demand import data_inputs, selects
from edgesmith.passes.integer.normalise import affine_norm
from edgesmith.passes.integer.resize import resized
from edgesmith.quantize.embeddings import LEAST_PACKED_VALUES, int16_rows
from edgesmith.quantize.int16.functions import EVERY_INT16, GREATEST, function_of, softmax, stored
from edgesmith.quantize.layers import (
    channel_constant,
    dequantised,
    ends_norm,
    function_roots,
    inside_norms,
    is_embedding,
)
from edgesmith.quantize.ranges import symmetric
from edgesmith.quantize.splicing import Splicer
from edgesmith.quantize.weights import LayerRounder

_SUM_LIMIT = 2**31 - 1
# A bias may take this many times the units that it takes in int8: an eighth of the sum's range.
_BIAS_ROOM = 16
_ARITHMETIC = (ops.Binary("add"), ops.Binary("sub"), ops.Binary("mul"))


def to_int16(
    graph: Graph, integer: set[Node], range_of: Callable[[Tensor], Quant], rounder: LayerRounder
) -> tuple[Graph, list[Tensor]]:
    """Also gives the float tensors that the result holds in int16, under their own names."""
    rewriter = Int16Rewriter(graph, integer, range_of, rounder)
    return make_signed(rewriter.run(rewriter.visit)), list(rewriter.held)


def with_int16_layers(
    graph: Graph, integer: set[Node], range_of: Callable[[Tensor], Quant], rounder: LayerRounder
) -> tuple[Graph, list[Tensor]]:
    """As `to_int16`, but the other nodes and their tensors are kept, for int8 to take next."""
    splicer = _Int16Splicer(graph, integer, range_of, rounder)
    return splicer.run(splicer.visit), list(splicer.held)


@dataclass(frozen=True)
class Result:
    """The form in which a layer gives its output, with the clamp that follows it."""

    name: str
    quant: Quant
    low: int = -GREATEST
    high: int = GREATEST


class Int16Rewriter(Rewriter):
    def __init__(
        self, graph: Graph, integer: set[Node], range_of: Callable[[Tensor], Quant], rounder: LayerRounder
    ) -> None:
        super().__init__(graph)
        self.integer, self.range_of, self.rounder = integer, range_of, rounder
        self.readers = {x: reader for x, reader in graph.sole_consumers().items() if reader in integer}
        self.roots, self.bytes, self.producers = function_roots(graph), dequantised(graph), graph.producers()
        self.inside_norms = inside_norms(graph, integer)
        # By old tensor:
        self.held: dict[Tensor, Tensor] = {}
        self.curves: dict[
            Tensor, tuple[Tensor, Array]
        ] = {}  # an int16 argument, and the values for each of its
        self.clamped: set[Node] = set()  # the clamps that are fused into the layer before them

    def visit(self, node: Node) -> Tensor | None:
        y = self._layer(node) if node in self.integer else None
        if y is None:
            return None
        self.held[node.output] = y
        return self._real(node.output)

    def _real(self, y: Tensor) -> Tensor:
        return self.add(ops.Dequantize(), self.held[y], name=y.name)

    def _layer(self, node: Node) -> Tensor | None:
        op, first = node.op, node.inputs[0]
        if node in self.clamped:
            return self.held[first]
        if node.output in self.inside_norms:
            return None
        if ends_norm(node, self.inside_norms):
            return self._norm(node)
        if node.output in self.roots:
            is_chained = any(x in self.curves for x in node.inputs)
            curve = self._follow(node)
            has_own_form = isinstance(op, ops.Clamp) or op in _ARITHMETIC
            if curve and node.output.dtype == FLOAT and (is_chained or not has_own_form):
                return function_of(self, *curve, self._range(node.output), node.output.name)
            if not has_own_form:
                return None
        if is_embedding(node) and first.size >= LEAST_PACKED_VALUES:
            quant = symmetric(float(np.abs(first.value).max()))
            return int16_rows(self, first, self[node.inputs[1]], quant, node.output.name)
        if selects(op):
            return self._selection(node)
        match op:
            case ops.Conv() | ops.Dense():
                return self._weighted(node, op)
            case ops.MatMul():
                largest = math.isqrt(_SUM_LIMIT // first.shape[-1])
                a, b = (self._within(self._read(x), largest) for x in node.inputs)
                return self._requantised(node, a.q.scale * b.q.scale, ops.MatMul, a, b)
            case ops.Binary():
                return self._binary(node, op)
            case ops.Clamp():
                # Its ends may lie beyond all that its input holds.
                x = self._read(first)
                x = self._rescaled(x, self._range(node.output, x.q.scale))
                return self.add(ops.Clamp(*_ends(op, x.q)), x, name=node.output.name)
            case ops.Softmax():
                return softmax(self, self._read(first), node.output.name)
            case ops.Reduce():
                count = first.size // node.output.size
                x = self._within(self._read(first), _SUM_LIMIT // count)
                unit = x.q.scale / (count if op.kind == "mean" else 1)
                return self._requantised(node, unit, lambda requant: ops.Reduce("sum", op.axes, requant), x)
            case ops.Resample():
                x = self._read(first)
                return resized(self, node, x, x.q, INT16, node.output.name)
            case ops.AveragePool():
                return self._average(node, op)
        return None

    def _weighted(self, node: Node, op: ops.Conv | ops.Dense) -> Tensor:
        x = self._read(node.inputs[0])
        weights, bias = self.rounder.round(node, x.q.scale * _BIAS_ROOM)
        scales = np.array(weights.q.scales)
        gains = np.abs(weights.value).reshape(len(bias), -1).sum(axis=1, dtype=np.int64)
        room = _SUM_LIMIT - 1 - np.abs(bias / (x.q.scale * scales))
        x = self._within(x, int((room / np.maximum(gains, 1)).min()))
        unit = x.q.scale * scales
        steps = self.constant(np.rint(bias / unit), INT32, quant=Quant.of(unit, 0, 0))
        return self._requantised(node, unit, lambda requant: replace(op, requant=requant), x, weights, steps)

    def _norm(self, node: Node) -> Tensor | None:
        norm = affine_norm(node, self.producers)
        assert norm
        quant = self._range(node.output)
        form = norm.in_integers(self._read(norm.source), quant, INT16, -GREATEST, GREATEST)
        self.sources = joined_sources([each.sources for each in norm.nodes]) if form else self.sources
        return form and self.add(*form, quant=quant, name=node.output.name)

    def _binary(self, node: Node, op: ops.Binary) -> Tensor:
        operands = node.inputs
        scaled = channel_constant(node, "mul", "div")
        if scaled and np.all(scaled[1] > 0):
            # Each factor then has 31 bits of its own, however small it is beside the others.
            x = self._read(scaled[0])
            result = self._result(node, x.q.scale * float(scaled[1].max()) / 2**14)
            rescale = ops.Rescale(self._requant(result, x.q.scale * scaled[1].astype(np.float64)), INT16)
            return self.add(rescale, x, quant=result.quant, name=result.name)
        if divided := channel_constant(node, "div"):
            operands = (divided[0], self.constant(divided[1]))
        a, b = map(self._read, operands)
        if op.function in ("mul", "div"):
            return self._requantised(node, a.q.scale * b.q.scale, ops.QuantMul, a, b)
        result = self._result(node, max(a.q.scale, b.q.scale) / 256)
        addition = ops.QuantAdd.of(a, b, result.quant, result.low, result.high, op.function == "sub")
        return self.add(addition, a, b, quant=result.quant, name=result.name)

    def _average(self, node: Node, op: ops.AveragePool) -> Tensor:
        x = self._within(self._read(node.inputs[0]), _SUM_LIMIT // (op.window.taps + 1))
        if not forms.has_one_divisor(op, x):
            return self.add(op, x, name=node.output.name)
        unit = x.q.scale / math.prod(int(counts[0]) for counts in op.divisors(x.shape))
        return self._requantised(node, unit, lambda requant: ops.AveragePool(op.window, requant=requant), x)

    def _selection(self, node: Node) -> Tensor:
        op, data = node.op, data_inputs(node)
        parts = [self._read(x) for x in data]
        if isinstance(op, ops.Concat) or (isinstance(op, ops.Pad) and op.value):
            quant = self._range(node.output, max(part.q.scale for part in parts))
            parts = [self._rescaled(part, quant) for part in parts]
        if isinstance(op, ops.Pad):
            op = replace(op, value=int(stored(np.array(op.value), parts[0].q)))
        if isinstance(op, ops.MaskPadding):
            op = replace(op, fill=int(stored(np.array(op.fill), parts[0].q)))
        return self.add(op, *parts, *(self[x] for x in node.inputs[len(data) :]), name=node.output.name)

    def _follow(self, node: Node) -> tuple[Tensor, Array] | None:
        """Extends a chain of element-wise functions, which becomes one table. Its earlier tables become dead nodes."""
        curves = {x: self._curve(x) for x in node.inputs if not x.is_constant}
        arguments = {argument for argument, _ in curves.values()}
        if len(arguments) > 1:
            return None
        values = [x.value.reshape(1) if x.is_constant else curves[x][1] for x in node.inputs]
        with np.errstate(all="ignore"):
            results = np.asarray(node.op.evaluate(node, *values)).astype(node.output.dtype)
        self.curves[node.output] = arguments.pop(), results
        return self.curves[node.output]

    def _curve(self, x: Tensor) -> tuple[Tensor, Array]:
        if x in self.curves:
            return self.curves[x]
        argument = self._read(x)
        return argument, (EVERY_INT16 * argument.q.scale).astype(FLOAT)

    def _requantised(
        self, node: Node, unit: ArrayLike, make: Callable[[Requant], Op], *inputs: Tensor
    ) -> Tensor:
        """`unit` is the real value of one step of the operator's sum or product."""
        result = self._result(node, 1.001 * float(np.max(unit)))
        return self.add(make(self._requant(result, unit)), *inputs, quant=result.quant, name=result.name)

    def _requant(self, result: Result, unit: ArrayLike) -> Requant:
        return Requant.of(np.asarray(unit) / result.quant.scale, Rounding.TWICE, 0, result.low, result.high)

    def _result(self, node: Node, finest: float) -> Result:
        reader = self.readers.get(node.output)
        if not reader or not isinstance(reader.op, ops.Clamp):
            return Result(node.output.name, self._range(node.output, finest))
        self.clamped.add(reader)
        self.sources = joined_sources([self.sources, reader.sources])
        quant = self._range(reader.output, finest)
        return Result(reader.output.name, quant, *_ends(reader.op, quant))

    def _range(self, x: Tensor, finest: float = 0) -> Quant:
        """A part of a concatenation takes the range of the whole, and so needs no rescaling."""
        while (reader := self.readers.get(x)) and isinstance(reader.op, ops.Concat):
            x = reader.output
        return Quant.of(max(self.range_of(x).scale, finest))

    def _read(self, x: Tensor) -> Tensor:
        if x.is_constant:
            quant = symmetric(float(np.abs(x.value).max(initial=0)))
            return self.constant(stored(x.value, quant), quant=quant, name=x.name)
        if x not in self.held:
            maker = self.producers.get(x)
            with self.source(*(maker.sources if maker else self.sources)):
                if x in self.bytes:
                    self.held[x] = self._rescaled(self[self.bytes[x]], Quant.of(self.bytes[x].q.scale / 128))
                else:
                    self.held[x] = self.add(ops.Quantize(INT16), self[x], quant=self._range(x), name=x.name)
        return self.held[x]

    def _fresh_name(self) -> str:
        """The error report finds a float tensor's int16 form by name, so no other may share one."""
        return f"{super()._fresh_name()}/int16"

    def _within(self, x: Tensor, largest: int) -> Tensor:
        if largest > GREATEST:
            return x
        return self._rescaled(x, Quant.of(x.q.scale * (GREATEST + 1) / largest), largest)

    def _rescaled(self, x: Tensor, quant: Quant, largest: int = GREATEST) -> Tensor:
        if x.quant == quant and x.dtype == INT16:
            return x
        requant = Requant.of(x.q.scale / quant.scale, Rounding.TWICE, 0, -largest, largest)
        return self.add(ops.Rescale(requant, INT16), x, quant=quant)


class _Int16Splicer(Splicer, Int16Rewriter):
    def _real(self, y: Tensor) -> Tensor:
        return self.give(y, ops.Dequantize(), self.held[y])


def _ends(op: ops.Clamp, quant: Quant) -> tuple[int, int]:
    low, high = stored(np.array([min(op.low, op.high), op.high]), quant).tolist()
    return low, high
