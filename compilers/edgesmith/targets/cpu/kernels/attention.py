"""What float and integer attention share. attention.j2 has the C.

A *group* is the heads of Q that share a head of K and V. Its queries are numbered by token and then by head, and each
takes a lane, so that a softmax needs no reduction across a vector. A *tile* is a few vectors of them: it is transposed
into a panel and multiplied by K into scores, whose weights are the panel that is multiplied by V.
"""

import itertools
import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, ops
from edgesmith.kernels.layer_rules import unfused
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.vector_only import VectorOnlyKernel
from edgesmith.targets.cpu.kernels.word_product import WordProduct, ceil_div

# Words are transposed in squares of this size, and this many keys' weights are looked up in one register of bytes.
SQUARE = 4
# For a vector of scores, and for a vector of outputs.
_SOFTMAX_INSTRUCTIONS, _OUTPUT_INSTRUCTIONS = 20, 16


class _Input(NamedTuple):
    pointer: str
    shape: tuple[int, ...]
    tiled_axis: int | None  # along which the pointer is at `first`


class AttentionKernel(VectorOnlyKernel):
    heads = (ops.Attention,)
    rules = (unfused,)
    divides = True

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        op, inputs = layer.head.op, layer.head.inputs
        assert isinstance(op, ops.Attention)
        self.op, self.product = op, WordProduct(self.vectors, self.is_float)
        self.label = f"{self.vectors.name} {self.dtype} attention"
        self.queries, self.keys, self.is_sized = (
            layer.output.shape[1],
            inputs[1].shape[-2],
            op.is_sized(inputs),
        )
        self.bias = next(iter(op.biases(inputs)), None)
        self.group = math.gcd(op.query.count // op.key.count, op.query.count // op.value.count)
        self.query_steps = self.product.steps(op.query.depth)
        # The words of an output row, each with four channels if those are bytes.
        self.output_words = in_squares(ceil_div(op.value.depth * self.dtype.itemsize, 4))

    @property
    def has_transposed_bias(self) -> bool:
        """Whether the bias is a constant that is stored with queries along its rows."""
        bias = self.bias
        return bool(bias and bias.is_constant and self.group == 1 and bias.shape[2] > 2 and not self.is_sized)

    @property
    def transposes_bias(self) -> bool:
        """Whether the bias differs by lane, and so is transposed as Q is."""
        bias = self.bias
        differs = bias and (bias.shape[2] > 1 or min(bias.shape[1], self.group) > 1)
        return bool(differs) and not self.has_transposed_bias

    def vectors_in(self, rows: int) -> int:
        """Of a group's queries, in a call."""
        return ceil_div((rows if self.layer.axis == 1 else self.queries) * self.group, self.vectors.lanes)

    def groups_in(self, rows: int) -> int:
        return self.op.query.count // self.group * (rows if self.layer.axis == 0 else 1)

    def width(self, rows: int) -> int:
        """The vectors in a tile. Those that are left over go one at a time."""
        count = self.vectors_in(rows)
        widths = range(2, min(self.product.widest, count) + 1)
        return min(widths, key=lambda width: (0 if self.is_sized else count % width, -width), default=1)

    @abstractmethod
    def buffers(self, rows: int) -> dict[str, int]:
        """The parts of the scratch, in words."""

    def _padded_buffers(self, rows: int) -> dict[str, int]:
        return {name: size + -size % self.vectors.lanes for name, size in self.buffers(rows).items() if size}

    def scratch(self, rows: int) -> int:
        return 4 * sum(self._padded_buffers(rows).values())

    def cost(self, rows: int) -> float:
        op, product, vectors, width = self.op, self.product, self.vectors, self.width(rows)
        products = sum(
            steps * product.cycles(count, product.height(count, width), width) / width
            for count, steps in ((self.keys, self.query_steps), (op.value.depth, product.steps(self.keys)))
        )
        rest = (self.keys * _SOFTMAX_INSTRUCTIONS + op.value.depth * _OUTPUT_INSTRUCTIONS) * vectors.cycles
        packing = 2 * self.keys * (op.key.depth + op.value.depth) / vectors.lanes
        return self.groups_in(rows) * (packing + (products + rest) * self.vectors_in(rows))

    def render_attention(
        self, template: str, constants: list[Array], rows: int, split: bool, **values: Any
    ) -> Code:
        layer, node, inputs = self.layer, self.layer.head, []
        for position, x in enumerate(node.inputs):
            if x.is_constant:
                inputs.append(_Input(f"c{len(constants)}", x.shape, None))
                is_transposed = position == 3 and self.has_transposed_bias
                constants.append(self._by_key(x.value) if is_transposed else x.value)
            else:
                span = layer.operands[at := layer.operand_index(node, position)].span
                inputs.append(_Input(f"x{at}", x.shape, span.axis if span and split else None))
        buffers, width = self._padded_buffers(rows), self.width(rows)
        is_fixed = not (self.is_sized or self.op.causal or (split and layer.axis == 1))
        return self.render_unfused(
            template,
            constants,
            k=self,
            op=self.op,
            product=self.product,
            Q=inputs[0],
            K=inputs[1],
            VALUES=inputs[2],
            bias=self.bias and inputs[3],
            sizes=inputs[-1] if self.is_sized else None,
            output=_Input("y", layer.output.shape, layer.axis if split else None),
            buffers=dict(zip(buffers, itertools.accumulate(buffers.values(), initial=0), strict=False)),
            widest=width,
            has_rest=width > 1 and not (is_fixed and self.vectors_in(rows) % width == 0),
            **values,
        )

    def _by_key(self, bias: Array) -> Array:
        """With queries along its rows, and room for the spare lanes of the last vector."""
        return np.pad(bias.swapaxes(2, 3).ravel(), (0, self.vectors.lanes))


def in_squares(size: int) -> int:
    return ceil_div(size, SQUARE) * SQUARE
