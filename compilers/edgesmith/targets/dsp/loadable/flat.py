"""The generic kernels that have no window."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from edgesmith.codegen.vector.kernel import byte_table
from edgesmith.ir import Array, Requant, Rounding, ops
from edgesmith.ir.tensor import INT8, INT32, UINT8
from edgesmith.kernels.findings import first_misfit, fused_nodes, shapes_of
from edgesmith.kernels.layer_rules import same_shapes, unfused
from edgesmith.kernels.rules import rule
from edgesmith.memory.plan import KernelCall
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import VECTOR, divide_up, interleaved
from edgesmith.targets.dsp.loadable.base import GenericKernel
from edgesmith.targets.dsp.loadable.records import CallRecord, Invocation, KernelId, LayerRecord
from edgesmith.targets.dsp.loadable.requant import factors, with_requant


class _InPlace(GenericKernel):
    vector_packets: ClassVar[int]

    def cost(self, rows: int) -> float:
        return 40 + self.vector_packets * divide_up(self.output_bytes(rows), VECTOR)

    def overwrites(self, operand: int) -> bool:
        return True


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


class Add(_InPlace):
    name = "add"
    label = "generic hvx add"
    heads = (ops.QuantAdd,)
    rules = (rules.int8, same_shapes, usual_scaling, unfused)
    vector_packets = 55

    @property
    def _op(self) -> ops.QuantAdd:
        assert isinstance(self.layer.head.op, ops.QuantAdd)
        return self.layer.head.op

    def constants(self) -> list[Array]:
        op = self._op
        sides = [
            (x.zero_point, side.mantissas[0], -side.exponents[0])
            for x, side in zip(self.layer.head.inputs, (op.left, op.right), strict=True)
        ]
        return [np.array([*sides[0], *sides[1], op.shift, op.subtract, *factors(op.requant, 1)[0]], INT32)]

    def invocations(self, call: KernelCall[GenericKernel]) -> Iterator[Invocation]:
        record = with_requant(LayerRecord(KernelId.ADD), self._op.requant)
        left, right = (call.operands[self.layer.operand_index(self.layer.head, at)] for at in range(2))
        yield record, CallRecord(0, self.output_bytes(call.stop - call.first), call.output, left, right)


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
        if not isinstance(node.op, Table.heads):
            return fused_nodes([node])
        factors = len(node.op.requant.mantissas) if isinstance(node.op, ops.Rescale) else 1
        if factors > 1 or any(x.quant and x.quant.axis is not None for x in node.inputs):
            return f"{node.op.title} with a scale per channel"
    return None


class Table(_InPlace):
    name = "table"
    label = "generic hvx table"
    heads = (ops.Rescale, ops.Lookup, ops.Clamp)
    rules = (bytes_to_bytes, same_everywhere)
    vector_packets = 12

    def constants(self) -> list[Array]:
        table = byte_table(self.layer)
        assert table is not None
        return [interleaved(table)]

    def invocations(self, call: KernelCall[GenericKernel]) -> Iterator[Invocation]:
        size = self.output_bytes(call.stop - call.first)
        yield LayerRecord(KernelId.TABLE), CallRecord(0, size, call.output, call.operands[0])


class Softmax(_InPlace):
    name = "softmax"
    label = "generic scalar softmax"
    heads = (ops.QuantSoftmax,)
    rules = (rules.int8, unfused)
    vector_packets = 20 * VECTOR

    def constants(self) -> list[Array]:
        node = self.layer.head
        assert isinstance(node.op, ops.QuantSoftmax)
        return [node.op.exponentials(node.inputs[0])]

    def invocations(self, call: KernelCall[GenericKernel]) -> Iterator[Invocation]:
        depth = self.layer.output.shape[-1]
        pixels = self.output_bytes(call.stop - call.first) // depth
        yield LayerRecord(KernelId.SOFTMAX, depth=depth), CallRecord(0, pixels, call.output, call.operands[0])


@rule()
def computed_parts(layer: Layer) -> str | None:
    """computed tensors that are not empty."""
    return first_misfit(layer.head.inputs, lambda x: x.size and not x.is_constant)


class Concatenation(GenericKernel):
    name = "concatenation"
    label = "generic hvx copy"
    heads = (ops.Concat,)
    rules = (computed_parts, unfused)

    def _pixels(self, rows: int) -> int:
        """How many runs of bytes each part gives to these rows, or to the whole if it cannot be split."""
        op, y = self.layer.head.op, self.layer.output
        assert isinstance(op, ops.Concat)
        return math.prod(y.shape[: op.axis]) * rows // self.layer.rows

    def cost(self, rows: int) -> float:
        runs = self._pixels(rows) * len(self.layer.head.inputs)
        return 40 + 20 * runs + 3 * self.output_bytes(rows) / VECTOR

    def invocations(self, call: KernelCall[GenericKernel]) -> Iterator[Invocation]:
        node, y, place = self.layer.head, self.layer.output, call.output
        pixels = self._pixels(self.layer.rows)
        for at, x in enumerate(node.inputs):
            depth = x.nbytes // pixels
            record = LayerRecord(KernelId.COPY, depth=depth, channels=y.nbytes // pixels, width=depth)
            source = call.operands[self.layer.operand_index(node, at)]
            yield record, CallRecord(0, self._pixels(call.stop - call.first), place, source)
            place += record.depth
