"""Translates operators in the order in which LiteRT runs them, inlining the subgraphs that they call."""

import math
from collections.abc import Mapping, Sequence

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.bounds import Bounds
from edgesmith.formats.checks import at_node, require_node_count
from edgesmith.formats.tflite.call import Part, TfliteCall
from edgesmith.formats.tflite.extents import require_taken
from edgesmith.formats.tflite.operators import handler_of
from edgesmith.formats.tflite.storage import (
    PACKED_BITS,
    blockwise_of,
    dtype_of,
    packed_limits,
    quant_of,
    require_modest,
    values_of,
)
from edgesmith.formats.tflite.stored import Operator, StoredModel, StoredTensor
from edgesmith.formats.tflite.variables import Variables
from edgesmith.ir import Op, Quant, Tensor, ops
from edgesmith.ir.extents import ExtentBuilder
from edgesmith.ir.ops.elementwise import NARROW_FLOATS
from edgesmith.ir.ops.scaled import DequantizeBlocks
from edgesmith.ir.tensor import held_dtype

MAX_NESTING = 16


class _FoldingBuilder(ExtentBuilder):
    def folds(self, op: Op) -> bool:
        """Dequantised weights become float constants, since TFLite already says which operators are integer."""
        return not isinstance(op, DequantizeBlocks)

    def add(self, op: Op, *inputs: Tensor, quant: Quant | None = None, name: str = "") -> Tensor:
        if self.follows_extents and self.varies(*inputs):
            return super().add(op, *inputs, quant=quant, name=name)  # its rule comes back here
        shape, dtype = op.infer(*inputs)
        if math.prod(filter(None, shape)) >= 2**31:
            raise UnsupportedError(f"its result {list(shape)} is over the limit of 2 GiB for one tensor")
        if all(tensor.is_constant for tensor in inputs) and self.folds(op):
            require_modest("its result", math.prod(shape), dtype.itemsize, sum(t.nbytes for t in inputs))
        return super().add(op, *inputs, quant=quant, name=name)


def _narrowing(stored: StoredTensor) -> Op | None:
    """What storing a result does to it, where the graph holds it in a wider type than the file's."""
    if stored.type in PACKED_BITS:
        return ops.Clamp(*packed_limits(stored.type))
    return ops.RoundFloat(stored.type.lower()) if stored.type.lower() in NARROW_FLOATS else None


class Translator:
    def __init__(self, model: StoredModel, bounds: Bounds) -> None:
        self.model = model
        self.bounds = bounds
        self.builder: ExtentBuilder = _FoldingBuilder()
        self.variables = Variables(model, self.builder)
        self._constants: dict[StoredTensor, Tensor] = {}
        self._parts: dict[StoredTensor | None, Part] = {}
        self._calls = 0
        self._depth = 0

    def run(
        self,
        operators: Sequence[Operator],
        given: Mapping[StoredTensor, Tensor],
        wanted: Sequence[StoredTensor],
    ) -> list[Tensor]:
        values = dict(given)
        for operator in operators:
            with at_node(self.builder, operator.name, operator.kind):
                values.update(self._translate(operator, values))
        return [self._value(tensor, values) for tensor in wanted]

    def _translate(
        self, operator: Operator, values: dict[StoredTensor, Tensor]
    ) -> dict[StoredTensor, Tensor]:
        self._calls += 1
        require_node_count(self._calls)
        inputs = [self._value(tensor, values) if tensor else None for tensor in operator.inputs]
        require_taken(self.builder, operator.kind, inputs)
        first = len(self.builder.nodes)
        call = TfliteCall(
            self.builder, operator, inputs, self.variables, self._inline, self.bounds, self._parts
        )
        made = handler_of(call)(call)
        results = [made] if isinstance(made, Tensor) else made
        if len(results) != len(operator.outputs):
            raise ModelError(f"it gives {len(results)} outputs, but the file lists {len(operator.outputs)}")
        added = self.builder.nodes[first:]
        # A tensor that some node already reads must keep the scale that the reader saw.
        unclaimed = {y: node.op for node in added for y in node.outputs}
        for tensor in (tensor for node in added for tensor in node.inputs):
            unclaimed.pop(tensor, None)
        return {
            stored: self._labelled(result, stored, unclaimed)
            for stored, result in zip(operator.outputs, results, strict=True)
        }

    def _labelled(self, result: Tensor, stored: StoredTensor, unclaimed: dict[Tensor, Op]) -> Tensor:
        """The result with the file's name and quantisation. Its shape is inferred, as LiteRT infers it."""
        declared = dtype_of(stored)
        if result.dtype != held_dtype(declared):
            raise ModelError(f"it gives {result.dtype}, but the file says that its output is {declared}")
        maker, quant = unclaimed.pop(result, None), quant_of(stored)
        if narrowing := _narrowing(stored):
            result = self.builder.add(narrowing, result)
        elif maker is None or (isinstance(maker, ops.Quantize) and result.quant != quant):
            result = self.builder.add(ops.Reshape(result.shape), result)
        result.name, result.quant = stored.name, quant
        if result.quant and result.quant.axis is not None and result.shape != stored.shape:
            raise ModelError(f"its output {result} has the scales of one of shape {list(stored.shape)}")
        return result

    def _value(self, stored: StoredTensor, values: dict[StoredTensor, Tensor]) -> Tensor:
        if stored in values:
            return values[stored]
        if stored.is_variable:
            return self.variables.read(stored, stored)
        if stored.data is None and 0 not in stored.shape and not stored.sparsity:
            raise ModelError(f'tensor "{stored.name}" has no stored values, and no earlier node makes it.')
        if stored.blocks:
            return self.builder.scaled(blockwise_of(stored), stored.name)
        if stored not in self._constants:
            data = values_of(stored)
            constant = self.builder.constant(data, data.dtype, quant=quant_of(stored), name=stored.name)
            self._constants[stored] = constant
        return self._constants[stored]

    def _inline(self, index: int, arguments: Sequence[Tensor]) -> list[Tensor]:
        if index == self.model.entry or not 0 <= index < len(self.model.subgraphs):
            raise ModelError(f"it cannot call subgraph {index}")
        subgraph = self.model.subgraphs[index]
        if len(arguments) != len(subgraph.inputs):
            raise ModelError(
                f"it gives {len(arguments)} inputs to a subgraph that takes {len(subgraph.inputs)}"
            )
        if self._depth >= MAX_NESTING:
            raise UnsupportedError(
                f"subgraphs call each other more than {MAX_NESTING} deep, which is the limit"
            )
        self._depth += 1
        results = self.run(
            subgraph.operators, dict(zip(subgraph.inputs, arguments, strict=True)), subgraph.outputs
        )
        self._depth -= 1
        return results
