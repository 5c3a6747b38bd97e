"""Attention with a query in each lane, so that a softmax needs no reduction across a vector.

For each head, K and V are packed once. Then a few vectors of queries at a time are transposed into a panel, and
multiplied by K into scores. Their weights are the panel that is multiplied by V, and the result is transposed back.
"""

import itertools
from typing import NamedTuple

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, ops
from edgesmith.ir.tensor import UINT8
from edgesmith.kernels.layer_rules import plain_attention, unfused
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.softmax import NEWTON
from edgesmith.targets.cpu.kernels.vector_only import VectorOnlyKernel
from edgesmith.targets.cpu.kernels.word_product import WordProduct, ceil_div

# Words are transposed in squares of this size, and this many keys' weights are looked up in one register of bytes.
_BLOCK = 4
# For a vector of scores, and for a vector of outputs.
_SOFTMAX_INSTRUCTIONS, _OUTPUT_INSTRUCTIONS = 20, 16
# A weight that a byte cannot hold is two digits of this many bits.
_DIGIT_BITS = 7


class _Input(NamedTuple):
    pointer: str
    shape: tuple[int, ...]
    tiled_axis: int | None  # along which the pointer is at `first`


class AttentionKernel(VectorOnlyKernel):
    name = "attention"
    heads = (ops.Attention,)
    rules = (plain_attention, unfused)

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        op = layer.head.op
        assert isinstance(op, ops.Attention)
        self.op, self.product = op, WordProduct(self.vectors, self.is_float)
        self.queries, self.keys = layer.output.shape[1], layer.head.inputs[1].shape[1]
        self.label = f"{self.vectors.name} {self.dtype} attention"
        self.digits = 2 if op.integer and op.integer.peak > np.iinfo(UINT8).max else 1
        self.padded_keys = _blocks(self.keys)
        self.query_steps = self.product.steps(op.query.depth)
        # The words of an output row, each with four channels if those are bytes.
        self.output_words = _blocks(ceil_div(op.value.depth * self.dtype.itemsize, 4))

    @classmethod
    def pays(cls, layer: Layer, hardware: CpuHardware) -> bool:
        """One or two queries would leave most lanes idle; the loops put channels in them."""
        return super().pays(layer, hardware) and layer.output.shape[1] > 2

    def _queries_in(self, rows: int) -> int:
        return rows if self.layer.axis == 1 else self.queries

    def _width(self, rows: int) -> int:
        """The vectors of queries in a tile. Those that are left over go one at a time."""
        count, widest = ceil_div(self._queries_in(rows), self.vectors.lanes), self.product.widest
        return min(range(2, min(widest, count) + 1), key=lambda width: (count % width, -width), default=1)

    def _buffers(self, rows: int) -> dict[str, int]:
        """The parts of the scratch, in words, each a whole number of vectors."""
        op, product, lanes = self.op, self.product, self.vectors.lanes
        span, key_steps = self._width(rows) * lanes, product.steps(self.keys)
        # A computed bias that differs by query is transposed as Q is.
        is_biased_by_query = any(x.shape[2] > 1 and not x.is_constant for x in self.layer.head.inputs[3:])
        staged = max(_blocks(self.query_steps), self.output_words, self.padded_keys * is_biased_by_query)
        planes = self.digits if product.has_bytes else 1
        sizes = {
            "key_rows": self.keys * self.query_steps,
            "value_rows": key_steps * op.value.depth,
            "key_starts": self.keys * product.has_bytes,
            "value_sums": op.value.depth * bool(self.weight_offset),
            "staged": _BLOCK * staged,
            "panel": max(_blocks(self.query_steps), self.output_words * 4 // self.dtype.itemsize) * span,
            "biases": self.padded_keys * span * is_biased_by_query,
            "scores": self.padded_keys * span,
            "weights": planes * product.steps(self.padded_keys) * span * (not self.is_float),
        }
        return {name: ceil_div(size, lanes) * lanes for name, size in sizes.items() if size}

    def scratch(self, rows: int) -> int:
        return 4 * sum(self._buffers(rows).values())

    def cost(self, rows: int) -> float:
        op, product, vectors, width = self.op, self.product, self.vectors, self._width(rows)
        products = sum(
            steps * product.cycles(count, product.height(count, width), width) / width
            for count, steps in ((self.keys, self.query_steps), (op.value.depth, product.steps(self.keys)))
        )
        rest = (self.keys * _SOFTMAX_INSTRUCTIONS + op.value.depth * _OUTPUT_INSTRUCTIONS) * vectors.cycles
        packing = 2 * self.keys * (op.key.depth + op.value.depth) / vectors.lanes
        heads = op.query.count * (rows if self.layer.axis == 0 else 1)
        return heads * (packing + (products + rest) * ceil_div(self._queries_in(rows), vectors.lanes))

    def code(self, rows: int, split: bool) -> Code:
        layer, node, constants = self.layer, self.layer.head, self._tables()
        inputs = []
        for position, x in enumerate(node.inputs):
            if x.is_constant:
                inputs.append(_Input(f"c{len(constants)}", x.shape, None))
                constants.append(x.value if position < 3 else self._by_key(x.value))
            else:
                span = layer.operands[at := layer.operand_index(node, position)].span
                inputs.append(_Input(f"x{at}", x.shape, span.axis if span and split else None))
        buffers, width = self._buffers(rows), self._width(rows)
        rest = ceil_div(self.queries, self.vectors.lanes) % width or (split and layer.axis == 1)
        return self.render_unfused(
            "attention.c.j2",
            constants,
            k=self,
            product=self.product,
            inputs=inputs,
            output=_Input("y", layer.output.shape, layer.axis if split else None),
            zero_points=[x.zero_point for x in node.inputs[:3]],
            buffers=dict(zip(buffers, itertools.accumulate(buffers.values(), initial=0), strict=False)),
            widths=list(dict.fromkeys([width, 1] if rest else [width])),
            newton=NEWTON,
            digit_bits=_DIGIT_BITS,
        )

    @property
    def weight_offset(self) -> int:
        """What is added to a weight so that a signed byte holds it."""
        return -128 * (self.product.has_bytes and not self.product.is_unsigned and self.digits == 1)

    def _by_key(self, bias: Array) -> Array:
        """With queries along its rows, and room for the spare lanes of the last vector."""
        return np.pad(bias.swapaxes(2, 3).ravel(), (0, self.vectors.lanes * (bias.shape[2] > 1)))

    def _tables(self) -> list[Array]:
        """The weights by distance: one table of bytes, or the high digits and then the low ones."""
        if not self.op.integer:
            return []
        weights = self.op.integer.weights
        digits = [weights + self.weight_offset] if self.digits == 1 else np.divmod(weights, 2**_DIGIT_BITS)
        return [digit.astype(UINT8) for digit in digits]


def _blocks(size: int) -> int:
    return ceil_div(size, _BLOCK) * _BLOCK
