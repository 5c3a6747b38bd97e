"""Kernels for 16- and 32-bit integers, in which support vector machines compute."""

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.tensor import INT16, INT32
from edgesmith.kernels.findings import shapes_of, typed
from edgesmith.kernels.layer_rules import constant_parameters, unfused
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, HvxKernel, divide_up, padded, round_up

# Vectors of outputs that are summed at once. Each takes a pair of registers.
PANEL = 8
# Below this, moving scalars into vectors and masking the store cost more than the scalar unit takes.
FEWEST_ELEMENTS = 16

_FUNCTIONS = ("add", "sub", "mul", "min", "max", "and", "shl", "shr")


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
        """The input is copied, since it is read in words and may lie on half of one."""
        return round_up(2 * self.layer.head.inputs[0].shape[-1], VECTOR)

    def cost(self, rows: int) -> float:
        outputs, depth = self.layer.head.inputs[1].shape
        return self.layer.row_size // outputs * rows * divide_up(outputs, LANES) * (depth / 2 + 6)

    def code(self, rows: int, split: bool) -> Code:
        _, weights, bias = self.layer.head.inputs
        outputs, depth = weights.shape
        vectors = divide_up(outputs, LANES)
        # A narrow panel takes several pairs of inputs in a turn of its loop, which hides the loop's loads.
        unrolled = 4 if vectors <= 2 else 2
        filled = padded(padded(weights.value, 0, LANES), 1, 2 * unrolled)
        panels = [filled[start : start + PANEL * LANES] for start in range(0, len(filled), PANEL * LANES)]
        packed = np.concatenate([panel.reshape(len(panel), -1, 2).swapaxes(0, 1).ravel() for panel in panels])
        whole, rest = divmod(vectors - 1, PANEL)
        return self.render(
            "int16_dense.c.j2",
            [packed, padded(bias.value, 0, LANES)],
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


@rule()
def integer_arithmetic(layer: Layer) -> str | None:
    """sums, products, bounds, masks and shifts of int32; clamps and casts of int16 and int32."""
    for node in layer.nodes:
        types = {x.dtype for x in (*node.inputs, node.output)}
        if isinstance(node.op, ops.Binary):
            fits = node.op.function in _FUNCTIONS and types == {INT32}
        else:
            fits = isinstance(node.op, ops.Clamp | ops.Cast) and types <= {INT16, INT32}
        if not fits:
            return f"{node.op.title} of {' and '.join(sorted(map(str, types)))}"
    return None


@rule()
def long_operands(layer: Layer) -> str | None:
    """at least 16 elements, from operands of that size or single numbers."""
    size = layer.output.size
    if size < FEWEST_ELEMENTS:
        return f"an output of size {size}"
    others = [x.size for node in layer.nodes for x in node.inputs if x.size not in (1, size)]
    return f"an operand of {others[0]:,} elements for {size:,}" if others else None


class Int32Arithmetic(HvxKernel):
    """All the layer's nodes on two vectors of 32-bit lanes at a time, whose chains fill each other's gaps."""

    name = "integer arithmetic"
    label = "hvx int32 arithmetic"
    heads = (ops.Binary, ops.Clamp, ops.Cast)
    rules = (integer_arithmetic, long_operands)

    def cost(self, rows: int) -> float:
        return divide_up(rows * self.layer.row_size, 2 * LANES) * (len(self.layer.nodes) + 4) + 8

    def code(self, rows: int, split: bool) -> Code:
        layer = self.layer
        constants: list[Array] = []
        numbers: dict[Tensor, str] = {}  # the same in every lane
        arrays: dict[Tensor, str] = {}
        made = {node.output for node in layer.nodes}
        for node in layer.nodes:
            for at, x in enumerate(node.inputs):
                if x.is_constant and x.size == 1:
                    numbers[x] = f"(int32_t){int(x.value.item())}ll"
                elif x.is_constant and x not in arrays:
                    arrays[x] = f"c{len(constants)}" + f" + first * {layer.row_size}" * split
                    constants.append(x.value)
                elif not x.is_constant and x not in made:
                    pointer = f"x{layer.operand_index(node, at)}"
                    (numbers if x.size == 1 else arrays)[x] = f"{pointer}[0]" if x.size == 1 else pointer
        names = {x: f"v{at}" for at, x in enumerate([*numbers, *arrays, *(n.output for n in layer.nodes)])}
        return self.render(
            "int32_arithmetic.c.j2",
            constants,
            "es_hvx_wide.h",
            layer=layer,
            split=split,
            numbers=numbers,
            arrays=arrays,
            names=names,
            INT32=INT32,
        )
