"""Int8 attention. Its weights need a row's greatest score, so K and V are packed whole, and a tile has all scores."""

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array
from edgesmith.ir.tensor import UINT8
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.attention import SQUARE, AttentionKernel, in_squares
from edgesmith.targets.cpu.kernels.softmax import NEWTON

# A weight that a byte cannot hold is two digits of this many bits.
_DIGIT_BITS = 7


class IntegerAttentionKernel(AttentionKernel):
    name = "integer attention"

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        assert self.op.integer
        self.form, self.padded_keys = self.op.integer, in_squares(self.keys)
        self.digits = 2 if self.form.peak > np.iinfo(UINT8).max else 1

    @classmethod
    def pays(cls, layer: Layer, hardware: CpuHardware) -> bool:
        """One or two queries would leave most lanes idle; the loops put channels in them."""
        y = layer.head.output
        return not y.is_float and super().pays(layer, hardware) and y.shape[1] > 2

    @property
    def weight_offset(self) -> int:
        """What is added to a weight so that a signed byte holds it."""
        return -128 * (self.product.has_bytes and not self.product.is_unsigned and self.digits == 1)

    def buffers(self, rows: int) -> dict[str, int]:
        op, product, span = self.op, self.product, self.width(rows) * self.vectors.lanes
        biases, planes = self.padded_keys * self.transposes_bias, self.digits if product.has_bytes else 1
        return {
            "key_rows": self.keys * self.query_steps,
            "value_rows": product.steps(self.keys) * op.value.depth,
            "key_starts": self.keys * product.has_bytes,
            "value_sums": op.value.depth * bool(self.weight_offset),
            "staged": SQUARE * max(in_squares(self.query_steps), self.output_words, biases),
            "panel": max(in_squares(self.query_steps), 4 * self.output_words) * span,
            "biases": biases * span,
            "scores": self.padded_keys * span,
            "weights": planes * product.steps(self.padded_keys) * span,
        }

    def code(self, rows: int, split: bool) -> Code:
        return self.render_attention(
            "integer_attention.c.j2",
            self._tables(),
            rows,
            split,
            zero_points=[x.zero_point for x in self.layer.head.inputs[:3]],
            newton=NEWTON,
            digit_bits=_DIGIT_BITS,
        )

    def _tables(self) -> list[Array]:
        """The weights by distance: one table of bytes, or the high digits and then the low ones."""
        weights = self.form.weights
        digits = [weights + self.weight_offset] if self.digits == 1 else np.divmod(weights, 2**_DIGIT_BITS)
        return [digit.astype(UINT8) for digit in digits]
