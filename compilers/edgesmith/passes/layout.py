"""Moves transposes towards the outputs until they cancel, so that a channels-first model runs channels-last.

An operator that does not care about the order of axes is applied before the transpose that feeds it,
and a transpose follows it. Those that end up unread are dropped as dead.
"""

from dataclasses import replace

import numpy as np

from edgesmith.ir import Graph, Node, Op, Shape, Tensor, ops
from edgesmith.ir.rewrite import Rewriter


def sink_transposes(graph: Graph) -> Graph:
    sinker = _Sinker(graph)
    return sinker.run(sinker.visit)


class _Sinker(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._known: dict[tuple[Tensor, Shape], Tensor] = {}

    def visit(self, node: Node) -> Tensor | None:
        inputs = [self[tensor] for tensor in node.inputs]
        if any(_is_per_axis(x) for x in (*inputs, node.output)):
            return None
        if isinstance(node.op, ops.Transpose):
            return self._transposed(inputs[0], node.op.permutation, node.output.name)
        count = len(inputs) if _all_inputs_are_data(node.op) else 1
        order = self._cheapest_order(inputs[:count], node.output.rank)
        op = _before_transpose(node, order) if order else None
        if order is None or op is None:
            return None
        back = _inverse(order)
        held = [
            self._transposed(self._with_rank(x, len(order)), back) if x.size > 1 else x
            for x in inputs[:count]
        ]
        return self._transposed(self.like(node, op, *held, *inputs[count:]), order, node.output.name)

    def _with_rank(self, x: Tensor, rank: int) -> Tensor:
        return self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def _composed(self, x: Tensor, order: Shape) -> tuple[Tensor, Shape]:
        """transpose(x, order) as (tensor, permutation), composed with the transpose that made x, if any."""
        maker = self.made.get(x)
        if maker and isinstance(maker.op, ops.Transpose):
            return maker.inputs[0], tuple(maker.op.permutation[axis] for axis in order)
        return x, order

    def _transposed(self, x: Tensor, order: Shape, name: str = "") -> Tensor:
        key = x, order = self._composed(x, order)
        if order == tuple(range(x.rank)):
            return x
        if key not in self._known:
            self._known[key] = self.add(ops.Transpose(order), x, name=name)
        return self._known[key]

    def _cheapest_order(self, inputs: list[Tensor], rank: int) -> Shape | None:
        """Of the permutations that feed the inputs, the one whose sinking moves the fewest bytes, or None."""
        plain = tuple(range(rank))
        whole = [x for x in inputs if x.rank == rank and not x.is_constant]
        pending = [order for x in whole if (order := self._composed(x, plain)[1]) != plain]

        def moved(order: Shape) -> int:
            origins = [self._composed(x, _inverse(order)) for x in whole]
            fresh = [(x, way) for x, way in origins if order == plain or (x, way) not in self._known]
            return sum(x.nbytes for x, way in fresh if moves_data(x.shape, way))

        # On a tie an image stays channels-last, since a convolution is likely to follow.
        best = min([*pending, plain] if rank >= 4 or len(whole) == 1 else [plain, *pending], key=moved)
        return None if best == plain else best


def moves_data(shape: Shape, order: Shape) -> bool:
    """False for a transpose that only moves axes of size 1."""
    real = [axis for axis in order if shape[axis] != 1]
    return real != sorted(real)


def _inverse(order: Shape) -> Shape:
    return tuple(np.argsort(order).tolist())


def _is_per_axis(x: Tensor) -> bool:
    return x.quant is not None and x.quant.axis is not None


def _all_inputs_are_data(op: Op) -> bool:
    return isinstance(op, ops.Elementwise | ops.Concat) and not isinstance(op, ops.Lookup | ops.Interpolate)


def _before_transpose(node: Node, order: Shape) -> Op | None:
    """The operator that gives y, where the node's own output is transpose(y, order)."""
    op = node.op

    def held(values: Shape) -> Shape:
        return tuple(values[axis] for axis in _inverse(order))

    if isinstance(op, ops.Elementwise):
        return None if isinstance(op, ops.Rescale) and len(op.requant.mantissas) > 1 else op
    if isinstance(op, ops.Concat | ops.ArgReduce | ops.CumSum | ops.Resample) or (
        isinstance(op, ops.Gather) and node.inputs[1].rank == 1
    ):
        return replace(op, axis=order[op.axis])
    if isinstance(op, ops.Reduce):
        return replace(op, axes=tuple(sorted(order[axis] for axis in op.axes)))
    if isinstance(op, ops.Pad):
        return replace(op, before=held(op.before), after=held(op.after))
    if isinstance(op, ops.Slice):
        return ops.Slice(held(op.starts), held(op.steps), held(op.shape))
    return None
