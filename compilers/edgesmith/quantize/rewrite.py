"""Writes a float graph in Quantize and Dequantize nodes, and has the integer passes fuse them."""

from collections.abc import Mapping

import numpy as np

from edgesmith.ir import Array, Graph, Node, Op, Quant, Rounding, Tensor, Window, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.passes.integer import fuse_quantised, make_signed
from edgesmith.passes.integer.demand import selects
from edgesmith.quantize import weights
from edgesmith.quantize.layers import channel_constant, function_roots


def to_int8(
    graph: Graph, integer: set[Node], points: Mapping[Tensor, Quant], rounder: weights.LayerRounder
) -> Graph:
    """Rewrites the `integer` nodes in int8. The int8 form of each tensor in `points` keeps that tensor's name."""
    marker = _Marker(graph, integer, points, rounder)
    fused = fuse_quantised(marker.run(marker.visit), Rounding.TWICE)
    return make_signed(_Folder(fused).run(lambda node: None))


class _Folder(Rewriter):
    """Folds the Dequantize nodes of constants whose readers found no integer form."""

    def folds(self, op: Op) -> bool:
        return True


class _Marker(Rewriter):
    def __init__(
        self, graph: Graph, integer: set[Node], points: Mapping[Tensor, Quant], rounder: weights.LayerRounder
    ) -> None:
        super().__init__(graph)
        self.integer, self.points, self.rounder = integer, points, rounder
        self.roots = function_roots(graph)
        self.producers = graph.producers()
        self.rounded: dict[Tensor, Tensor] = {}  # by old tensor
        self.weights: dict[Tensor, Tensor] = {}  # a recurrent layer's steps share them

    def visit(self, node: Node) -> Tensor | None:
        if node not in self.integer:
            return None
        y = self._layer(node)
        if node.output not in self.points:
            return y
        self.rounded[node.output] = self._round(y, node.output, Rounding.EVEN)
        return self.rounded[node.output]

    def _layer(self, node: Node) -> Tensor:
        op = node.op
        if isinstance(op, ops.Conv | ops.Dense):
            return self._weighted(node)
        if scaled := channel_constant(node, "mul", "div"):
            return self._scale_channels(node, *scaled)
        inputs = [self._read(x) for x in node.inputs]
        is_bias = channel_constant(node, "add") and not any(x in self.points for x in node.inputs)
        if not (selects(op) or node.output in self.roots or is_bias):
            inputs = [self._dequantise(weights.per_tensor(x)) if x.is_constant else x for x in inputs]
        return self.like(node, op, *inputs)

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

    def _read(self, x: Tensor) -> Tensor:
        if x in self.points and x not in self.rounded:
            maker = self.producers.get(x)
            # Rounding ties away from zero tells the integer passes not to fuse the float node before it.
            with self.source(*(maker.sources if maker else ())):
                self.rounded[x] = self._round(self[x], x, Rounding.AWAY if maker else Rounding.EVEN)
        return self.rounded.get(x) or self[x]

    def _round(self, x: Tensor, point: Tensor, ties: Rounding) -> Tensor:
        stored = self.add(ops.Quantize(rounding=ties), x, quant=self.points[point], name=point.name)
        return self.add(ops.Dequantize(), stored, name=point.name)

    def _dequantise(self, x: Tensor) -> Tensor:
        return self.add(ops.Dequantize(), x, name=x.name)
