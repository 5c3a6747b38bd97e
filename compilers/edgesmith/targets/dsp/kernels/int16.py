"""Products of 16-bit integers, in which support vector machines compute."""

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import ops
from edgesmith.ir.tensor import INT16, INT32
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.findings import shapes_of, typed
from edgesmith.kernels.layer_rules import constant_parameters, unfused
from edgesmith.kernels.packing import padded
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, HvxKernel, divide_up, dot_panels, round_up

# Vectors of outputs that are summed at once. Each takes a pair of registers.
PANEL = 8


@rule()
def plain_int16(layer: Layer) -> str | None:
    """int16 factors without zero points, and an int32 result."""
    factors, y = layer.head.inputs[:2], layer.head.output
    for x in factors:
        if x.dtype != INT16 or not x.size or (x is factors[0] and x.is_constant):
            return typed(x)
        if x.quant and any(x.quant.zero_points):
            return f"zero point {max(x.quant.zero_points, key=abs)}"
    return None if y.dtype == INT32 else typed(y, "output")


class Int16Dense(HvxKernel):
    """A vector holds two weights of each of 32 outputs, and meets two inputs in a scalar register."""

    name = "16-bit dense"
    label = "hvx int16 dense"
    heads = (ops.Dense,)
    rules = (plain_int16, constant_parameters, unfused)

    def scratch(self, rows: int) -> int:
        """The input is copied, since it is read in 32-bit words but aligned only to 16 bits."""
        return round_up(2 * self.layer.head.inputs[0].shape[-1], VECTOR)

    def cost(self, rows: int) -> float:
        outputs, depth = self.layer.head.inputs[1].shape
        return self.layer.row_size // outputs * rows * divide_up(outputs, LANES) * (depth / 2 + 6)

    def code(self, rows: int, split: bool) -> Code:
        contraction = Contraction.of(self.layer.head)
        outputs, depth = contraction.outputs, contraction.depth
        vectors = divide_up(outputs, LANES)
        # A narrow panel takes several pairs of inputs in each iteration, which hides the loop's loads.
        unrolled = 4 if vectors <= 2 else 2
        filled = padded(contraction.filters[:, 0], 1, 2 * unrolled)
        packed = np.concatenate(dot_panels(filled, PANEL * LANES), axis=None)
        whole, rest = divmod(vectors - 1, PANEL)
        return self.render(
            "int16_dense.c.j2",
            [packed, padded(contraction.biases, 0, LANES)],
            row_samples=self.layer.row_size // outputs,
            depth=depth,
            outputs=outputs,
            pairs=filled.shape[1] // 2,
            unrolled=unrolled,
            whole_panels=whole,
            panel=PANEL,
            last_panel=rest + 1,
            last_bytes=4 * (outputs - (vectors - 1) * LANES),
        )


@rule()
def one_product(layer: Layer) -> str | None:
    """one computed row by one computed column."""
    fits = layer.output.size == 1 and not layer.head.inputs[1].is_constant
    return None if fits else shapes_of(layer.head.inputs)


class Int16Dot(HvxKernel):
    name = "16-bit dot product"
    label = "hvx int16 dot"
    heads = (ops.MatMul,)
    rules = (plain_int16, one_product, unfused)

    def cost(self, rows: int) -> float:
        return 2 * divide_up(self.layer.head.inputs[0].nbytes, VECTOR) + 16

    def scratch(self, rows: int) -> int:
        return VECTOR

    def code(self, rows: int, split: bool) -> Code:
        layer = self.layer
        whole, rest = divmod(layer.head.inputs[0].nbytes, VECTOR)
        left, right = (f"x{layer.operand_index(layer.head, at)}" for at in (0, 1))
        return self.render("int16_dot.c.j2", [], left=left, right=right, whole=whole, rest=rest)
