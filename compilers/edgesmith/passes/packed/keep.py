"""Makes the readers of dequantised weights read them packed, and notes the weights that are left to be widened."""

import math
from collections import defaultdict
from dataclasses import replace

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.ops.scaled import DequantizeBlocks
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.passes.packed.readers import rows_of, weights_of, why_not_packed

_OTHER_READERS = "weights that are read by other operators"


def keep_packed(graph: Graph) -> Graph:
    """Dequantize nodes of constants must be unfolded, and whole quantised layers already integer."""
    if not any(map(_stored_by, graph.nodes)):
        return graph
    packer = _Packer(graph)
    packed = packer.run(packer.visit)
    return replace(packed, notes=[*packed.notes, *packer.widened(packed)])


def _stored_by(node: Node) -> ScaledIntegers | None:
    if isinstance(node.op, DequantizeBlocks):
        return node.op.stored(node)
    if not isinstance(node.op, ops.Dequantize):
        return None
    (x,) = node.inputs
    return ScaledIntegers.of(x) if x.is_constant and x.size and x.rank > 1 and x.dtype.itemsize == 1 else None


class _Packer(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._producers = graph.producers()
        self._stored: dict[Tensor, ScaledIntegers] = {}
        self._origins: dict[Tensor, Tensor] = {}  # the integers that each of those is made from
        self._reasons: dict[Tensor, str] = {}  # why such integers are widened
        self._matrices: dict[tuple[Tensor, bool], PackedWeights | None] = {}

    def visit(self, node: Node) -> Tensor | None:
        self._follow(node)
        weights = weights_of(node)
        if weights is None or weights not in self._stored:
            return None
        reason = why_not_packed(node)
        if not reason and self._is_dequantised(node.inputs[0]):
            reason = "float layers of a quantised model"
        matrix = None if reason else self._matrix(weights, isinstance(node.op, ops.MatMul))
        if not matrix:
            self._reasons[self._origins[weights]] = reason or "weights whose scales change along the sum"
            return None
        if isinstance(node.op, ops.Gather):
            return self.packed_gather(self[node.inputs[1]], matrix, node.output.name)
        x, bias = rows_of(self, node, self[node.inputs[0]]), (self[each] for each in node.inputs[2:])
        return self.packed_dense(x, matrix, next(bias, None), name=node.output.name)

    def _follow(self, node: Node) -> None:
        op, x, stored = node.op, node.inputs[0], _stored_by(node)
        if x in self._stored and isinstance(op, ops.Transpose):
            stored = self._stored[x].transposed(op.permutation)
        elif x in self._stored and isinstance(op, ops.Reshape):
            stored = self._stored[x].reshaped(op.shape)
        if stored:
            self._stored[node.output], self._origins[node.output] = stored, self._origins.get(x, x)

    def _matrix(self, weights: Tensor, by_columns: bool) -> PackedWeights | None:
        if (weights, by_columns) not in self._matrices:
            stored: ScaledIntegers | None = self._stored[weights]
            if by_columns:
                stored = self._stored[weights].reshaped(weights.shape[-2:])
                stored = stored and stored.transposed((1, 0))
            self._matrices[weights, by_columns] = stored.packed() if stored else None
        return self._matrices[weights, by_columns]

    def _is_dequantised(self, x: Tensor) -> bool:
        maker = self._producers.get(x)
        while maker and isinstance(maker.op, Movement):
            maker = self._producers.get(maker.inputs[0])
        if not maker or not isinstance(maker.op, ops.Dequantize) or maker.inputs[0].is_constant:
            return False
        source = self._producers.get(maker.inputs[0])
        return not (source and source.inputs[0].is_constant)  # as the rows of an embedding are

    def widened(self, graph: Graph) -> list[str]:
        found: dict[str, list[Tensor]] = defaultdict(list)
        for x in dict.fromkeys(node.inputs[0] for node in graph.nodes if _stored_by(node)):
            found[self._reasons.get(x, _OTHER_READERS)].append(x)
        return [widening_note(reason, [math.prod(x.shape) for x in each]) for reason, each in found.items()]


def widening_note(which: str, sizes: list[int]) -> str:
    count = f"{len(sizes)} tensor{'s' * (len(sizes) > 1)}"
    return f"Quantised weights are widened to float32 for {which}: {count}, now of {4 * sum(sizes):,} bytes."
