"""Chooses the residual streams that are held in int16, and their scales.

A stream is the sums, and their rearrangements, that lead to a norm. Every block adds to it and rounds it again, and
in a trained transformer a few of its channels are far larger than the rest, so 8 bits are often too few.
"""

from collections.abc import Mapping

import numpy as np

from edgesmith.ir import Graph, Node, Quant, Tensor, Window, ops
from edgesmith.ir.ops.quant_normalise import LONGEST_ROW
from edgesmith.ir.tensor import INT16
from edgesmith.passes.integer.demand import selects
from edgesmith.passes.integer.normalise import affine_norm
from edgesmith.quantize.layers import (
    activations,
    channel_constant,
    ends_norm,
    final_tensors,
    function_roots,
    inside_norms,
    is_embedding,
)
from edgesmith.quantize.ranges import STEPS, RangeObserver, symmetric

# A stream stays int8 if all its roundings together leave this ratio of signal to noise: 40 dB.
LEAST_INT8_RATIO = 1e4
# An int16 step this many times smaller than a typical value is fine enough. Tensors can then share one scale.
FINE_STEPS = 1024


def choose_streams(
    graph: Graph, integer: set[Node], observers: Mapping[Tensor, RangeObserver], headroom: float
) -> dict[Tensor, Quant]:
    """The tensors to hold in int16. `headroom` is how many times further than calibration saw they must reach."""
    finder = StreamFinder(graph, integer)
    wide = {x for stream in finder.streams() if finder.needs_int16(stream, observers) for x in stream}

    def least_scale(x: Tensor) -> float:
        maker = finder.producers.get(x)
        table = maker.inputs[0] if maker and is_embedding(maker) else x
        if table.is_constant:
            return symmetric(float(np.abs(table.value).max())).scale
        return observers[x].int16_range(headroom).scale

    quants: dict[Tensor, Quant] = {}
    for x in (x for x in finder.members if x in wide):
        maker = finder.producers.get(x)
        if maker and _moves(maker):
            quants[x] = quants[maker.inputs[0]]
            continue
        parts = maker.inputs if maker and maker in finder.joins else ()
        least, fine = max(map(least_scale, (x, *parts))), observers[x].typical / FINE_STEPS
        shared = (quants[part] for part in parts if part in quants)
        fitting = (quant for quant in shared if least <= quant.scale <= max(least, 2 * fine))
        quants[x] = next(fitting, Quant.of(max(least, fine)))
    return quants


def _adds(node: Node) -> bool:
    return node.op in (ops.Binary("add"), ops.Binary("sub"))


def _moves(node: Node) -> bool:
    """Whether it only rearranges one computed tensor."""
    chooses = isinstance(
        node.op, ops.Concat | ops.Pad | ops.MaskPadding | ops.MaxPool | ops.Reduce
    ) or is_embedding(node)
    return selects(node.op) and not chooses


def _averages(node: Node) -> bool:
    """Whether it is a mean over a whole image or sequence, whose int16 sum fits 32 bits."""
    op, x = node.op, node.inputs[0]
    is_global = isinstance(op, ops.AveragePool) and op.window == Window.of(x.shape[1:-1])
    return (
        is_global or (isinstance(op, ops.Reduce) and op.kind == "mean")
    ) and x.size < 2**16 * node.output.size


class StreamFinder:
    """`members` are the tensors that may be int16, in order, each with the earlier ones of its stream that it reads."""

    def __init__(self, graph: Graph, integer: set[Node]) -> None:
        self.producers, self.readers = graph.producers(), graph.consumers()
        roots, inside = function_roots(graph), inside_norms(graph, integer)
        nodes = [node for node in graph.nodes if node in integer and node.output not in inside]
        self.norms = {
            n: norm for n in nodes if ends_norm(n, inside) and (norm := affine_norm(n, self.producers))
        }
        self.joins = {
            n for n in nodes if isinstance(n.op, ops.Concat) or (_adds(n) and n.output not in roots)
        }
        self.joins -= self.norms.keys()
        leading, final = {norm.source for norm in self.norms.values()}, final_tensors(graph)
        for node in reversed(nodes):
            if node.output in leading and (node in self.joins or _moves(node) or _averages(node)):
                leading.update(activations(node))
        self.members: dict[Tensor, list[Tensor]] = {x: [] for x in graph.given if x in leading}
        for node in nodes:
            y, norm = node.output, self.norms.get(node)
            earlier = [x for x in ([norm.source] if norm else activations(node)) if x in self.members]
            is_sum = node in self.joins and (earlier or not channel_constant(node, "add"))
            if y in leading and (_averages(node) or is_embedding(node)):
                self.members[y] = []
            elif (y in leading and is_sum) or (
                (y in leading or y in final) and (norm or (_moves(node) and earlier))
            ):
                self.members[y] = earlier

    def streams(self) -> list[set[Tensor]]:
        """The members that are connected."""
        streams: dict[Tensor, set[Tensor]] = {}
        for x, earlier in self.members.items():
            joined = {x}.union(*(streams[each] for each in earlier))
            streams |= dict.fromkeys(joined, joined)
        return list({id(stream): stream for stream in streams.values()}.values())

    def needs_int16(self, stream: set[Tensor], observers: Mapping[Tensor, RangeObserver]) -> bool:
        readers = [(x, reader) for x in stream for reader in self.readers[x]]
        if any(isinstance(n.op, ops.Normalise) and x.shape[-1] > LONGEST_ROW[INT16] for x, n in readers):
            return False
        makers = [self.producers[x] for x in stream if x in self.producers]
        # A model that starts with a norm expects inputs of any level. A mean has far less noise than int8 would add.
        if len(makers) < len(stream) or any(map(_averages, makers)):
            return True
        # Beside int16, a product by channel is part of a rescaling that is needed anyway.
        branches = (self.producers.get(x) for node in makers if node in self.joins for x in node.inputs)
        beside = {*branches, *(reader for _, reader in readers)} - self.norms.keys()
        if any(node and channel_constant(node, "mul", "div") for node in beside):
            return True
        rounded = [observers[node.output] for node in makers if not _moves(node)]
        if not all(each.typical for each in rounded):
            return True
        return LEAST_INT8_RATIO * sum((each.width / STEPS / each.typical) ** 2 / 12 for each in rounded) > 1
