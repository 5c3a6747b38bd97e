"""TFLite's fixed-point softmax. An output depends only on its distance below the greatest input, so each
distribution's 256 possible outputs are computed once and then looked up."""

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import ops
from edgesmith.ir.ops.normalise import SUM_BITS
from edgesmith.ir.tensor import INT32, INT64, UINT8
from edgesmith.kernels.layer_rules import unfused
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import VECTOR, HvxKernel, divide_up, interleaved


@rule()
def usual_length(layer: Layer) -> str | None:
    """8 to 8,191 classes."""
    classes = layer.output.shape[-1]
    # Shorter distributions are faster on the scalar unit, and the sum of longer ones can overflow 32 bits.
    return None if 8 <= classes < 2**13 else f"{classes:,} classes"


class Softmax(HvxKernel):
    name = "softmax"
    label = "hvx softmax"
    heads = (ops.QuantSoftmax,)
    rules = (rules.int8, usual_length, unfused)

    def cost(self, rows: int) -> float:
        output = self.layer.output
        count = rows * self.layer.row_size // output.shape[-1]
        return 20 + count * (110 + 40 * divide_up(output.shape[-1], VECTOR))

    def overwrites(self, operand: int) -> bool:
        return True

    def code(self, rows: int, split: bool) -> Code:
        node, output = self.layer.head, self.layer.output
        assert isinstance(node.op, ops.QuantSoftmax)
        powers = interleaved(node.op.exponentials(node.inputs[0])).astype(INT64)
        terms = (powers + (1 << (SUM_BITS - 1))) >> SUM_BITS
        planes = np.concatenate([terms >> shift & 0xFF for shift in (0, 8, 16)])
        return self.render(
            "softmax.c.j2",
            [powers.astype(INT32), planes.astype(UINT8)],
            classes=output.shape[-1],
            row_bytes=self.layer.row_bytes,
        )
