"""Turns quantised uint8 into int8: values and zero points both fall by 128, so every result is the same."""

from dataclasses import replace

import numpy as np

from edgesmith.ir import DType, Graph, Node, Op, Quant, Requant, Rounding, Tensor, ops
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import INT8, INT16, UINT8, limits

SIGN_OFFSET = 128


def make_signed(graph: Graph) -> Graph:
    """Ports, states and the operands of plain integer arithmetic keep their type."""
    if not any(_is_unsigned(tensor) for node in graph.nodes for tensor in (*node.inputs, *node.outputs)):
        return graph
    signer = _Signer(graph)
    return signer.run(signer.sign)


class Retyper(Rewriter):
    """A rewriter that converts between int8 and uint8, and caches both forms to avoid round trips."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.twins: dict[Tensor, Tensor] = {}

    def retyped(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype == dtype:
            return x
        if x not in self.twins:
            twin = self._convert(x, dtype)
            self.twins[x] = twin
            self.twins[twin] = x
        return self.twins[x]

    def _convert(self, x: Tensor, dtype: DType) -> Tensor:
        offset = SIGN_OFFSET if dtype == UINT8 else -SIGN_OFFSET
        quant = x.quant and shifted(x.quant, offset)
        if x.is_constant:
            return self.constant(x.value.astype(INT16) + offset, dtype, quant=quant, name=x.name)
        maker = self.made.get(x)
        if maker and isinstance(maker.op, ops.Rescale | ops.Lookup | ops.Quantize):
            op, inputs = self._with_result_type(dtype, offset, maker.op, maker.inputs)
            with self.source(*maker.sources):
                return self.add(op, *inputs, quant=quant, name=x.name)
        by_one = Requant.of(1, Rounding.TWICE, x.zero_point + offset, *limits(dtype))
        return self.add(ops.Rescale(by_one, dtype), x, quant=quant, name=x.name)

    def _with_result_type(
        self, dtype: DType, offset: int, op: Op, inputs: tuple[Tensor, ...]
    ) -> tuple[Op, tuple[Tensor, ...]]:
        """The same conversion, with a result of the other type."""
        if isinstance(op, ops.Rescale):
            return ops.Rescale(_moved(op.requant, offset), dtype), inputs
        if isinstance(op, ops.Quantize):
            return replace(op, dtype=dtype), inputs
        return op, (inputs[0], self.retyped(inputs[1], dtype))


def shifted(quant: Quant, offset: int) -> Quant:
    return replace(quant, zero_points=tuple(zero + offset for zero in quant.zero_points))


class _Signer(Retyper):
    def sign(self, node: Node) -> Tensor | None:
        inputs = tuple(self[tensor] for tensor in node.inputs)
        if isinstance(node.op, ops.Rescale | ops.Lookup | ops.Quantize | ops.Dequantize):
            return self._conversion(node, inputs)
        operands = _operands(node)
        if not any(_is_unsigned(inputs[at]) for at in operands):
            return None
        mixes_types = isinstance(node.op, ops.Conv | ops.Dense | ops.MatMul)
        if not mixes_types and not all(_is_unsigned(inputs[at]) for at in operands):
            return None
        converts_output = node.output.dtype == UINT8 and _is_unsigned(inputs[0])
        if converts_output and not _is_unsigned(node.output):
            return None
        signed = [
            self.retyped(x, INT8) if at in operands and _is_unsigned(x) else x for at, x in enumerate(inputs)
        ]
        if not converts_output:
            return self.like(node, node.op, *signed)
        quant = shifted(node.output.q, -SIGN_OFFSET)
        return self.retyped(self.add(_signed_op(node.op), *signed, quant=quant, name=node.output.name), UINT8)

    def _conversion(self, node: Node, inputs: tuple[Tensor, ...]) -> Tensor:
        """These read either type, so a uint8 port needs no conversion of its own before them."""
        x, y = inputs[0], node.output
        if x.dtype == UINT8 and x in self.made:
            x = self.twins.get(x, x)
        if x.dtype == INT8 and only_changes_type(node):
            return self.retyped(x, y.dtype)
        maker = self.made.get(x)
        if maker and x.dtype == INT8 and only_changes_type(maker):
            x = maker.inputs[0]
        result = self.like(node, node.op, x, *inputs[1:])
        if _is_unsigned(result):
            self.retyped(result, INT8)
        return result


def _is_unsigned(x: Tensor) -> bool:
    return x.dtype == UINT8 and x.quant is not None and (x.is_constant or x.quant.axis is None)


def _operands(node: Node) -> range:
    """The inputs that may be shifted, if the output is shifted with them."""
    match node.op:
        case ops.Conv() | ops.Dense() | ops.MatMul() | ops.QuantAdd() | ops.QuantMul():
            return range(2)
        case ops.Concat():
            return range(len(node.inputs))
        case ops.Reduce(kind=kind, requant=requant):
            return range(1 if requant or kind in ("min", "max") else 0)
        case Movement() | ops.MaskPadding() | ops.MaxPool() | ops.AveragePool() | ops.Clamp():
            return range(1)
        case ops.Gather() | ops.GatherElements() | ops.ArgReduce() | ops.ArgSort():
            return range(1)
    return range(0)


def _signed_op(op: Op) -> Op:
    match op:
        case ops.AveragePool(requant=None):
            return replace(op, offset=op.offset + SIGN_OFFSET)
        case ops.Clamp():
            low, high = op.bounds(UINT8)
            return ops.Clamp(low - SIGN_OFFSET, high - SIGN_OFFSET)
        case ops.MaskPadding():
            return replace(op, fill=op.fill - SIGN_OFFSET)
        case ops.Pad():
            return replace(op, value=op.value - SIGN_OFFSET)
        case ops.Conv() | ops.Dense() | ops.MatMul() | ops.AveragePool() | ops.Reduce():
            return replace(op, requant=op.requant and _moved(op.requant, -SIGN_OFFSET))
        case ops.QuantAdd() | ops.QuantMul():
            return replace(op, requant=_moved(op.requant, -SIGN_OFFSET))
    return op


def _moved(requant: Requant, offset: int) -> Requant:
    return replace(
        requant, zero_point=requant.zero_point + offset, low=requant.low + offset, high=requant.high + offset
    )


def only_changes_type(node: Node) -> bool:
    if not isinstance(node.op, ops.Rescale):
        return False
    x, y = node.inputs[0], node.output
    if {x.dtype, y.dtype} != {INT8, UINT8}:
        return False
    offset = SIGN_OFFSET if y.dtype == UINT8 else -SIGN_OFFSET
    if x.quant is None or x.quant.axis is not None or y.quant != shifted(x.quant, offset):
        return False
    requant = node.op.requant
    return bool(np.all(requant.factors == 1)) and (
        (requant.zero_point, requant.low, requant.high) == (y.zero_point, *limits(y.dtype))
    )
