"""Kernels for 16- and 32-bit integers, in which support vector machines compute."""

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Node, Tensor, ops
from edgesmith.ir.tensor import INT16, INT32
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.kernels import rules
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, HvxKernel, divide_up, padded, round_up

# Vectors of outputs that are summed at once. Each takes a pair of registers.
PANEL = 8
# Below this, moving scalars into vectors and masking the store cost more than the scalar unit takes.
FEWEST_ELEMENTS = 16

_FUNCTIONS = ("add", "sub", "mul", "min", "max", "and", "shl", "shr")


def plain_int16(layer: Layer) -> bool:
    """int16 factors without zero points, and an int32 result."""
    factors = layer.head.inputs[:2]
    return (
        layer.head.output.dtype == INT32
        and not factors[0].is_constant
        and all(x.dtype == INT16 and x.size and not (x.quant and any(x.quant.zero_points)) for x in factors)
    )


def constant_parameters(layer: Layer) -> bool:
    """constant weights and bias."""
    return all(x.is_constant for x in layer.head.inputs[1:])


class Int16Dense(HvxKernel):
    """A vector holds two weights of each of 32 outputs, and meets two inputs in a scalar register."""

    family = "16-bit dense"
    label = "hvx int16 dense"
    heads = (ops.Dense,)
    rules = (plain_int16, constant_parameters, rules.alone)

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


def one_product(layer: Layer) -> bool:
    """one computed row by one computed column."""
    return layer.output.size == 1 and not layer.head.inputs[1].is_constant


class Int16Dot(HvxKernel):
    family = "16-bit dot product"
    label = "hvx int16 dot"
    heads = (ops.MatMul,)
    rules = (plain_int16, one_product, rules.alone)

    def cost(self, rows: int) -> float:
        return 2 * divide_up(self.layer.head.inputs[0].nbytes, VECTOR) + 16

    def scratch(self, rows: int) -> int:
        return VECTOR

    def code(self, rows: int, split: bool) -> Code:
        layer = self.layer
        whole, rest = divmod(layer.head.inputs[0].nbytes, VECTOR)
        left, right = (f"x{layer.operand_index(layer.head, at)}" for at in (0, 1))
        return self.render("int16_dot.c.j2", [], left=left, right=right, whole=whole, rest=rest)


def integer_arithmetic(layer: Layer) -> bool:
    """sums, products, bounds, masks and shifts of int32; clamps and casts of int16 and int32."""

    def fits(node: Node) -> bool:
        types = {x.dtype for x in (*node.inputs, node.output)}
        if isinstance(node.op, ops.Binary):
            return node.op.function in _FUNCTIONS and types == {INT32}
        return isinstance(node.op, ops.Clamp | ops.Cast) and types <= {INT16, INT32}

    return all(map(fits, layer.nodes))


def long_operands(layer: Layer) -> bool:
    """at least 16 elements, from operands of that size or single numbers."""
    y = layer.output
    sizes = {x.size for node in layer.nodes for x in node.inputs}
    return y.size >= FEWEST_ELEMENTS and sizes <= {1, y.size}


class Int32Arithmetic(HvxKernel):
    """All the layer's nodes on two vectors of 32-bit lanes at a time, whose chains fill each other's gaps."""

    family = "integer arithmetic"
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
