"""Element-wise layers on bytes: the requantising add, and any function of one tensor."""

from typing import Any, ClassVar

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Requant, Rounding, ops
from edgesmith.ir.tensor import INT8, UINT8
from edgesmith.kernels.findings import first_misfit, fused_nodes, shapes_of
from edgesmith.kernels.layer_rules import same_shapes, unfused
from edgesmith.kernels.rules import rule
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


@rule()
def usual_scaling(layer: Layer) -> str | None:
    """inputs that are shifted by 17 to 22 bits and then scaled down, as in TFLite."""
    op = layer.head.op
    assert isinstance(op, ops.QuantAdd)
    for side in (op.left, op.right):
        if side != Requant(side.mantissas, side.exponents, Rounding.TWICE):
            return "an input with its own rounding, offset or clamp"
        if len(side.exponents) > 1:
            return "an input with a factor per channel"
        if side.exponents[0] > 0:
            return f"an input rescaled by {side.factors[0]:.6g}"
    return None if 17 <= op.shift <= 22 else f"a shift of {op.shift} bits"


class Add(_Elementwise):
    name = "add"
    label = "hvx add"
    heads = (ops.QuantAdd,)
    rules = (rules.int8, same_shapes, usual_scaling, unfused)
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


@rule()
def bytes_to_bytes(layer: Layer) -> str | None:
    """one 8-bit input, and an 8-bit output of its shape."""
    y, inputs = layer.output, [operand.tensor for operand in layer.operands]
    if len(inputs) != 1:
        return f"{len(inputs)} computed inputs"
    if inputs[0].shape != y.shape:
        return shapes_of((*inputs, y))
    return first_misfit((*inputs, y), lambda x: x.dtype in (INT8, UINT8))


@rule()
def same_everywhere(layer: Layer) -> str | None:
    """chains of Rescale, Lookup and Clamp that treat all channels alike."""
    for node in layer.nodes:
        if not isinstance(node.op, ByteMap.heads):
            return fused_nodes([node])
        factors = len(node.op.requant.mantissas) if isinstance(node.op, ops.Rescale) else 1
        if factors > 1 or any(x.quant and x.quant.axis is not None for x in node.inputs):
            return f"{node.op.title} with a scale per channel"
    return None


class ByteMap(_Elementwise):
    name = "byte map"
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
