"""Finds the float tensors that are only ever needed quantised, and in which form."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from edgesmith.ir import Array, Graph, Node, Op, Quant, Rounding, Tensor, ops
from edgesmith.ir.interpreter import evaluate
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.tensor import FLOAT, INT8, UINT8
from edgesmith.passes.integer.signed import SIGN_OFFSET, shifted


@dataclass(frozen=True)
class Demand:
    """A float tensor as int8: quantised, then held within `low` and `high`."""

    quant: Quant
    ties: Rounding = Rounding.EVEN
    low: int = -128
    high: int = 127
    name: str = field(default="", compare=False)
    sources: tuple[str, ...] = field(default=(), compare=False)  # of the nodes that it replaces

    def stored(self, values: ArrayLike) -> Array:
        real = np.asarray(values, FLOAT)
        node = Node(ops.Quantize(INT8, self.ties), (), Tensor("", real.shape, INT8, self.quant))
        return np.asarray(np.clip(evaluate(node, [real]), self.low, self.high), INT8)


def is_plain(x: Tensor) -> bool:
    """Whether it is 8-bit with one positive scale."""
    if x.dtype not in (INT8, UINT8) or x.quant is None or x.quant.axis is not None:
        return False
    return bool(0 < x.quant.scale < np.inf)


def selects(op: Op) -> bool:
    """Whether each output element is an input element, chosen by position or by comparison.

    Quantisation is element-wise and monotonic, so it commutes with such an operator.
    """
    if isinstance(op, ops.Reduce):
        return op.kind in ("min", "max")
    return isinstance(op, Movement | ops.MaskPadding | ops.MaxPool | ops.Gather | ops.GatherElements)


def data_inputs(node: Node) -> tuple[Tensor, ...]:
    """The inputs that an operator `selects` from. The others are indices."""
    return node.inputs if isinstance(node.op, ops.Concat) else node.inputs[:1]


def demand_of(node: Node) -> Demand | None:
    """What a Quantize node asks of its input."""
    if not isinstance(node.op, ops.Quantize) or not is_plain(y := node.output):
        return None
    quant = shifted(y.q, -SIGN_OFFSET) if y.dtype == UINT8 else y.q
    return Demand(quant, node.op.rounding, name=y.name, sources=node.sources)


def find_demands(graph: Graph) -> dict[Tensor, Demand]:
    """The tensors whose readers all demand the same quantisation."""
    asked: dict[Tensor, Demand | None] = dict.fromkeys(graph.results)
    for node in reversed(graph.nodes):
        on_output = asked.get(node.output) if len(node.outputs) == 1 else None
        for x in node.inputs:
            demand = _passed_back(node, x, on_output) if x.dtype == FLOAT else None
            asked[x] = demand if asked.get(x, demand) == demand else None
    return {tensor: demand for tensor, demand in asked.items() if demand}


def _passed_back(node: Node, x: Tensor, demand: Demand | None) -> Demand | None:
    op = node.op
    if demand and isinstance(op, ops.Clamp):
        low, high = demand.stored([min(op.low, op.high), op.high]).tolist()
        return replace(demand, low=low, high=high, sources=node.sources + demand.sources)
    if demand and selects(op):
        return replace(demand, name=x.name, sources=())
    return demand_of(node)
