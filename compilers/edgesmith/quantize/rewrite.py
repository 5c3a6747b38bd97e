"""Writes a float graph in Quantize and Dequantize nodes, and has the integer passes fuse them.

The nodes of int16 streams are written in integers at once, since those passes make int8 only.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.ir import Array, DType, Graph, Node, Op, Quant, Requant, Rounding, Tensor, Window, ops
from edgesmith.ir.rewrite import Rewriter, joined_sources
from edgesmith.ir.tensor import INT8, INT16, limits
from edgesmith.passes.integer import forms, fuse_quantised, make_signed
from edgesmith.passes.integer.demand import Demand, data_inputs, selects
from edgesmith.passes.integer.normalise import affine_norm
from edgesmith.quantize import weights
from edgesmith.quantize.embeddings import int16_rows
from edgesmith.quantize.layers import channel_constant, function_roots, inside_norms, is_embedding


def to_int8(
    graph: Graph,
    integer: set[Node],
    points: Mapping[Tensor, Quant],
    streams: Mapping[Tensor, Quant],
    rounder: weights.LayerRounder,
) -> Graph:
    """Rewrites the `integer` nodes. Each tensor's int8 form in `points`, or int16 form in `streams`, keeps its name."""
    marker = _Marker(graph, integer, points, streams, rounder)
    fused = fuse_quantised(marker.run(marker.visit), Rounding.TWICE, strict=False)
    return make_signed(_Folder(fused).run(lambda node: None))


class _Folder(Rewriter):
    """Folds the Dequantize nodes of constants whose readers found no integer form."""

    def folds(self, op: Op) -> bool:
        return True


class _Marker(Rewriter):
    def __init__(
        self,
        graph: Graph,
        integer: set[Node],
        points: Mapping[Tensor, Quant],
        streams: Mapping[Tensor, Quant],
        rounder: weights.LayerRounder,
    ) -> None:
        super().__init__(graph)
        self.integer, self.points, self.streams, self.rounder = integer, points, streams, rounder
        self.roots, self.inside_norms = function_roots(graph), inside_norms(graph, integer)
        self.producers = graph.producers()
        # By old tensor:
        self.int8: dict[Tensor, Tensor] = {}
        self.int16: dict[Tensor, Tensor] = {}
        self.rounded: dict[Tensor, Tensor] = {}  # the int8 form, dequantised
        self.weights: dict[Tensor, Tensor] = {}  # a recurrent layer's steps share them

    def visit(self, node: Node) -> Tensor | None:
        if node not in self.integer:
            return None
        y = node.output
        if y in self.streams:
            self.int16[y] = self._in_stream(node, self.streams[y])
            return self._dequantise(self.int16[y])
        if y not in self.points:
            return self._layer(node)
        if is_embedding(node):
            self.int8[y] = self._embedding(node, self.points[y])
        elif (scaled := self._positive_scaling(y)) and scaled[0] in self.int16:
            self.int8[y] = self._rescaled(self.int16[scaled[0]], self.points[y], INT8, scaled[1], y.name)
        else:
            self.int8[y] = self.add(ops.Quantize(), self._layer(node), quant=self.points[y], name=y.name)
        return self._read(y)

    def _layer(self, node: Node) -> Tensor:
        op, first = node.op, node.inputs[0]
        if isinstance(op, ops.Conv | ops.Dense):
            return self._weighted(node)
        if any(x in self.inside_norms for x in node.inputs):
            return self.copy(node)[0]
        if isinstance(op, ops.Normalise) and first in self.streams:
            return self.like(node, op, self._dequantise(self._widened(first, self.streams[first])))
        if scaled := channel_constant(node, "mul", "div"):
            return self._scale_channels(node, *scaled)
        count = {ops.Attention: 3, ops.Resample: 1}.get(type(op), len(node.inputs))
        inputs = [self._read(x) for x in node.inputs[:count]]
        is_bias = channel_constant(node, "add") and not any(x in self.points for x in node.inputs)
        if not (selects(op) or node.output in self.roots or is_bias):
            inputs = [self._dequantise(weights.per_tensor(x)) if x.is_constant else x for x in inputs]
        return self.like(node, op, *inputs, *(self[x] for x in node.inputs[count:]))

    def _weighted(self, node: Node) -> Tensor:
        x = node.inputs[0]
        rounded, bias = self.rounder.round(node, self.points[x].scale)
        if rounded not in self.weights:
            self.weights[rounded] = self._dequantise(rounded)
        return self.like(node, node.op, self._read(x), self.weights[rounded], self.constant(bias))

    def _scale_channels(self, node: Node, x: Tensor, factors: Array) -> Tensor:
        """As a depthwise 1 x 1 convolution, in which each factor has its own scale and so is exact."""
        channels = len(factors)
        image = self.reshape(self._read(x), x.shape if x.rank == 4 else (1, -1, 1, channels))
        zeros = self.constant(np.zeros(channels))
        filters = weights.per_channel(self.constant(factors.reshape(-1, 1, 1, 1)), zeros.value, 1)
        y = self.add(ops.Conv(Window.of((1, 1)), channels), image, self._dequantise(filters), zeros)
        return self.reshape(y, node.output.shape)

    def _embedding(self, node: Node, quant: Quant) -> Tensor:
        table = self.add(ops.Quantize(), node.inputs[0], quant=quant, name=node.inputs[0].name)
        return self.add(node.op, table, self[node.inputs[1]], name=node.output.name)

    def _in_stream(self, node: Node, quant: Quant) -> Tensor:
        op, name = node.op, node.output.name
        if is_embedding(node):
            return int16_rows(self, node.inputs[0], self[node.inputs[1]], quant, name)
        if selects(op):
            parts = [self._widened(x, quant) for x in data_inputs(node)]
            return self.add(op, *parts, *(self[x] for x in node.inputs[len(parts) :]), name=name)
        if isinstance(op, ops.AveragePool | ops.Reduce):
            x = node.inputs[0]
            terms = self.int16.get(x) or self._widened(x, Quant.of(self.points[x].scale / 128))
            mean = forms.plain(op, [terms], Demand(quant, low=-(2**15), high=2**15 - 1), Rounding.TWICE)
            return self.add(*(mean or (ops.Quantize(INT16), self._layer(node))), quant=quant, name=name)
        if isinstance(op, ops.Binary) and self.inside_norms.isdisjoint(node.inputs):
            addition = ops.QuantAdd.plain(*limits(INT16), subtract=op.function == "sub")
            return self.add(addition, *(self._widened(x, quant) for x in node.inputs), quant=quant, name=name)
        norm = affine_norm(node, self.producers)
        assert norm
        x = norm.source
        stored = self._widened(x, self.streams[x]) if x in self.streams else self._stored(x)
        form = norm.in_integers(stored, quant, INT16, *limits(INT16))
        self.sources = joined_sources([each.sources for each in norm.nodes])
        return self.add(*(form or (ops.Quantize(INT16), self._layer(node))), quant=quant, name=name)

    def _widened(self, x: Tensor, quant: Quant) -> Tensor:
        """The old tensor in int16, at this scale."""
        if x in self.int16:
            return self._rescaled(self.int16[x], quant, INT16)
        if self.producers.get(x) not in self.integer:
            return self.add(ops.Quantize(INT16), self[x], quant=quant)
        source, factors = self._positive_scaling(x) or (x, np.ones(1))
        return self._rescaled(self.int16.get(source) or self._stored(source), quant, INT16, factors)

    def _positive_scaling(self, y: Tensor) -> tuple[Tensor, Array] | None:
        """The tensor and the factors, if y is a product by channel that a Rescale can make."""
        scaled = channel_constant(self.producers[y], "mul", "div")
        return scaled if scaled and scaled[0] in self.points and np.all(scaled[1] > 0) else None

    def _rescaled(self, x: Tensor, quant: Quant, dtype: DType, by: ArrayLike = 1, name: str = "") -> Tensor:
        if (x.quant, x.dtype) == (quant, dtype) and np.all(np.equal(by, 1)):
            return x
        # A factor that takes one step past the output's range saturates it, as would any greater one.
        factors = np.minimum(np.multiply(by, x.q.scale / quant.scale), 2**15 - 1)
        requant = Requant.of(factors, Rounding.TWICE, quant.zero_point, *limits(dtype))
        return self.add(ops.Rescale(requant, dtype), x, quant=quant, name=name)

    def _stored(self, x: Tensor) -> Tensor:
        """The old tensor in int8."""
        if x not in self.int8:
            maker, quant = self.producers.get(x), self.points[x]
            with self.source(*(maker.sources if maker else ())):
                # Rounding ties away from zero tells the integer passes not to fuse the float node before it.
                rounding = ops.Quantize(rounding=Rounding.AWAY if maker else Rounding.EVEN)
                self.int8[x] = (
                    self._rescaled(self.int16[x], quant, INT8, name=x.name)
                    if x in self.int16
                    else self.add(rounding, self[x], quant=quant, name=x.name)
                )
        return self.int8[x]

    def _read(self, x: Tensor) -> Tensor:
        if x in self.points and x not in self.rounded:
            stored = self._stored(x)
            with self.source(*self.made[stored].sources):
                self.rounded[x] = self._dequantise(stored)
        return self.rounded.get(x) or self[x]

    def _dequantise(self, x: Tensor) -> Tensor:
        return self.add(ops.Dequantize(), x, name=x.name)

    def _fresh_name(self) -> str:
        """The error report finds a float tensor's integer form by name, so no other may share one."""
        return f"{super()._fresh_name()}/marked"
