"""The generic kernels that have no window."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from edgesmith.ir import Array, ops
from edgesmith.ir.tensor import INT32, UINT8
from edgesmith.kernels.findings import first_misfit
from edgesmith.kernels.layer_rules import same_shapes, unfused
from edgesmith.kernels.rules import rule
from edgesmith.memory.plan import KernelCall
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import VECTOR, divide_up
from edgesmith.targets.dsp.kernels.elementwise import bytes_to_bytes, same_everywhere, usual_scaling
from edgesmith.targets.dsp.kernels.requant import VectorRequant
from edgesmith.targets.dsp.loadable.base import GenericKernel, with_requant
from edgesmith.targets.dsp.loadable.records import CallRecord, Invocation, KernelId, LayerRecord


class _InPlace(GenericKernel):
    vector_packets: ClassVar[int]

    def cost(self, rows: int) -> float:
        return 40 + self.vector_packets * divide_up(self.output_bytes(rows), VECTOR)

    def overwrites(self, operand: int) -> bool:
        return True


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
        op, requant = self._op, VectorRequant.of(self._op.requant, 1)
        sides = [
            (x.zero_point, side.mantissas[0], -side.exponents[0])
            for x, side in zip(self.layer.head.inputs, (op.left, op.right), strict=True)
        ]
        return [
            np.array(
                [*sides[0], *sides[1], op.shift, op.subtract, *requant.mantissas, *requant.shifts], INT32
            )
        ]

    def invocations(self, call: KernelCall[GenericKernel]) -> Iterator[Invocation]:
        record = with_requant(LayerRecord(KernelId.ADD), VectorRequant.of(self._op.requant, 1))
        left, right = (call.operands[self.layer.operand_index(self.layer.head, at)] for at in range(2))
        yield record, CallRecord(0, self.output_bytes(call.stop - call.first), call.output, left, right)


class Table(_InPlace):
    name = "table"
    label = "generic hvx table"
    heads = (ops.Rescale, ops.Lookup, ops.Clamp)
    rules = (bytes_to_bytes, same_everywhere)
    vector_packets = 12

    def constants(self) -> list[Array]:
        """The result for each byte, with the halves of each 128 entries interleaved as HVX looks them up."""
        source = self.layer.operands[0].tensor
        values: dict[object, Array] = {source: np.arange(256, dtype=UINT8).view(source.dtype)}
        for node in self.layer.nodes:
            inputs = [x.value if x.is_constant else values[x] for x in node.inputs]
            values[node.output] = node.op.evaluate(node, *inputs).astype(node.output.dtype).ravel()
        return [values[self.layer.output].reshape(2, 2, VECTOR // 2).swapaxes(1, 2)]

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
