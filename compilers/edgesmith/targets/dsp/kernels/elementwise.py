"""Element-wise layers on bytes: the requantising add, and any function of one tensor."""

from typing import Any, ClassVar

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Requant, Rounding, ops
from edgesmith.ir.tensor import INT8, UINT8
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import VECTOR, HvxKernel, divide_up, interleaved
from edgesmith.targets.dsp.kernels.requant import VectorRequant


class _Elementwise(HvxKernel):
    vector_packets: ClassVar[int]

    def cost(self, rows: int) -> float:
        return 15 + self.vector_packets * divide_up(rows * self.layer.row_bytes, VECTOR)

    def overwrites(self, operand: int) -> bool:
        return True

    def _code(self, template: str, constants: list[Array], **values: Any) -> Code:
        return self.render(template, constants, "es_hvx_bytes.h", row_bytes=self.layer.row_bytes, **values)


def same_shapes(layer: Layer) -> bool:
    """two computed tensors of the same shape."""
    return all(x.shape == layer.output.shape and not x.is_constant for x in layer.head.inputs)


def usual_scaling(layer: Layer) -> bool:
    """inputs that are scaled as TFLite scales them."""
    op = layer.head.op

    def scales_down(side: Requant) -> bool:
        plain = side == Requant(side.mantissas, side.exponents, Rounding.TWICE)
        return plain and len(side.exponents) == 1 and side.exponents[0] <= 0

    return (
        isinstance(op, ops.QuantAdd) and 17 <= op.shift <= 22 and all(map(scales_down, (op.left, op.right)))
    )


class Add(_Elementwise):
    family = "add"
    label = "hvx add"
    heads = (ops.QuantAdd,)
    rules = (rules.int8, same_shapes, usual_scaling, rules.alone)
    vector_packets = 34

    def code(self, rows: int, split: bool) -> Code:
        node, op = self.layer.head, self.layer.head.op
        assert isinstance(op, ops.QuantAdd)
        sides = [
            {
                "operand": self.layer.operand_index(node, at),
                "zero_point": node.inputs[at].zero_point,
                "mantissa": side.mantissas[0],
                "shift": -side.exponents[0],
            }
            for at, side in enumerate((op.left, op.right))
        ]
        return self._code("add.c.j2", [], op=op, sides=sides, requant=VectorRequant.of(op.requant, 1))


def bytes_to_bytes(layer: Layer) -> bool:
    """one 8-bit input, and an 8-bit output of its shape."""
    tensors = [layer.output, *(operand.tensor for operand in layer.operands)]
    return len(tensors) == 2 and all(
        x.dtype in (INT8, UINT8) and x.shape == layer.output.shape for x in tensors
    )


def same_everywhere(layer: Layer) -> bool:
    """chains of these operators that treat all channels alike."""
    return all(
        isinstance(node.op, ByteMap.heads)
        and (not isinstance(node.op, ops.Rescale) or len(node.op.requant.mantissas) == 1)
        and all(x.quant is None or x.quant.axis is None for x in node.inputs)
        for node in layer.nodes
    )


class ByteMap(_Elementwise):
    family = "byte map"
    label = "hvx byte map"
    heads = (ops.Rescale, ops.Lookup, ops.Clamp)
    rules = (bytes_to_bytes, same_everywhere)
    vector_packets = 8

    def code(self, rows: int, split: bool) -> Code:
        table = self._table()
        codes = np.arange(256, dtype=UINT8)
        if np.array_equal(table.view(UINT8), codes ^ 0x80):
            return self._code("byte_map.c.j2", [], form="flip")
        low, high = int(table.min()), int(table.max())
        if table.dtype == INT8 and np.array_equal(table, np.clip(codes.view(INT8), low, high)):
            return self._code("byte_map.c.j2", [], form="clamp", low=low, high=high)
        return self._code("byte_map.c.j2", [interleaved(table.view(UINT8))], form="table")

    def _table(self) -> Array:
        """The layer's result for each input byte, read as unsigned."""
        source = self.layer.operands[0].tensor
        values = {source: np.arange(256, dtype=UINT8).view(source.dtype)}
        for node in self.layer.nodes:
            inputs = [x.value if x.is_constant else values[x] for x in node.inputs]
            values[node.output] = node.op.evaluate(node, *inputs).astype(node.output.dtype).ravel()
        return values[self.layer.output]
