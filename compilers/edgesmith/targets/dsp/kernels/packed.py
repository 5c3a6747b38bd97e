"""Products and look-ups on packed weights. HVX makes each group's integer sums, and the scalar unit scales them."""

from dataclasses import replace

import numpy as np

from edgesmith.codegen.emit import Emitter
from edgesmith.codegen.kernel import Code
from edgesmith.codegen.loops import Loops, Memory
from edgesmith.codegen.lower.packed import quantise_row
from edgesmith.ir import Array, ops
from edgesmith.ir.encoding import PackedWeights, in_blocks
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import FLOAT, INT16, INT32
from edgesmith.kernels.layer_rules import unfused
from edgesmith.kernels.packing import padded
from edgesmith.kernels.rules import rule
from edgesmith.passes.packed.integer_form import IntegerForm
from edgesmith.schedule.layer import Layer
from edgesmith.targets.dsp.hardware import DspHardware
from edgesmith.targets.dsp.kernels.base import LANES, VECTOR, Accesses, HvxKernel, divide_up, round_up
from edgesmith.targets.dsp.kernels.operands import Operands

PANEL = 2 * LANES
_WORD = 4
# Rows that are quantised together, and so share each panel of weights while it is in the cache.
_TILE_ROWS = 8


@rule()
def short_groups(layer: Layer) -> str | None:
    """a computed input, and blocks whose sums fit 32 bits."""
    op = layer.head.op
    if layer.head.inputs[0].is_constant:
        return "a constant input"
    return str(op.encoding) if isinstance(op, ops.PackedDense) and not IntegerForm.of(op).fits else None


def _panels(weights: PackedWeights) -> list[Array]:
    """Codes as [panel][block][word][half][channel][4], where 4-bit codes have both halves in one byte.

    Scales, and zero points if there are any, follow as [panel][block][channel].
    """
    encoding = weights.encoding
    blocks = padded(padded(in_blocks(weights.unpacked_codes(), encoding.block), 2, _WORD), 0, PANEL)
    codes = blocks.reshape(-1, 2, LANES, encoding.blocks, blocks.shape[2] // _WORD, _WORD)
    codes = codes.transpose(0, 3, 4, 1, 2, 5)
    if encoding.bits == 4:
        codes = codes[:, :, :, 0] | codes[:, :, :, 1] << 4
    others = (
        padded(x, 0, PANEL).reshape(-1, PANEL, encoding.blocks).swapaxes(1, 2) for x in weights.arrays[1:]
    )
    return [np.ascontiguousarray(x).ravel() for x in (codes, *others)]


class _PackedKernel(HvxKernel):
    rules = (short_groups, unfused)

    def __init__(self, layer: Layer, hardware: DspHardware) -> None:
        super().__init__(layer, hardware)
        assert isinstance(layer.head.op, ops.PackedOp)
        self.weights = layer.head.op.weights(layer.head)
        self.encoding = self.weights.encoding
        self.row_vectors = layer.row_size // layer.output.shape[-1]

    def generated(self, template: str, operands: Operands, **values: object) -> Code:
        return self.render(
            template,
            operands.constants,
            "es_hvx_packed.h",
            encoding=self.encoding,
            channels=self.weights.shape[0],
            row_vectors=self.row_vectors,
            block_words=divide_up(self.encoding.block, _WORD),
            scale="es_from_half" if self.weights.scales.dtype != FLOAT else "",
            **values,
        )


class PackedProduct(_PackedKernel):
    name = "packed product"
    label = "hvx packed product"
    heads = (ops.PackedDense,)

    def __init__(self, layer: Layer, hardware: DspHardware) -> None:
        super().__init__(layer, hardware)
        assert isinstance(layer.head.op, ops.PackedDense)
        self.op, self.form = layer.head.op, IntegerForm.of(layer.head.op)
        self.planes = self.form.dtype.itemsize
        # Of a row in the scratch: each plane's steps, then each group's scale and sum of steps, and the zero point.
        self.plane_bytes = self.form.groups * round_up(self.form.group, _WORD)
        self.row_bytes = self.planes * self.plane_bytes + _WORD * (2 * self.form.groups + 1)

    def _tile(self, rows: int) -> int:
        return min(rows * self.row_vectors, _TILE_ROWS)

    def scratch(self, rows: int) -> int:
        return round_up(2 * VECTOR + self._tile(rows) * self.row_bytes + 2 * self.encoding.depth, VECTOR)

    def cost(self, rows: int) -> float:
        channels, depth = self.weights.shape
        sums = divide_up(channels, PANEL) * self.planes * depth / 2
        scaling = channels * self.form.groups * (5 + 2 * self.encoding.has_zero_points)
        return 30 + rows * self.row_vectors * (16 * depth + sums + scaling)

    def accesses(self, rows: int) -> Accesses:
        return Accesses(scalar_bytes=self.layer.head.inputs[0].nbytes + self.weights.scales.nbytes)

    def code(self, rows: int, split: bool) -> Code:
        operands, form = Operands(self.layer, _panels(self.weights)), self.form
        is_symmetric = self.op.activations == Activations.FLOAT or self.op.activations.is_symmetric
        return self.generated(
            "packed_product.c.j2",
            operands,
            form=form,
            planes=self.planes,
            plane_bytes=self.plane_bytes,
            row_bytes=self.row_bytes,
            tile=self._tile(rows),
            x=operands.pointer(0),
            bias=operands.pointer(self.op.bias_position),
            given=self.op.activations == Activations.GIVEN and operands.pointer(self.op.bias_position + 1),
            row_sums=not is_symmetric and operands.table(self.weights.row_sums()),
            quantise=self._quantising(),
        )

    def _quantising(self) -> str:
        loops, form, depth = Loops(), self.form, self.encoding.depth
        row, given = Memory("row", (depth,), FLOAT), Memory("given", (2,), FLOAT)
        steps, scales = Memory("steps", (depth,), INT16), Memory("scales", (form.scales,), FLOAT)
        zero = quantise_row(
            loops, form.activations, form.scaled, row.__getitem__, given, steps, scales, form.peak
        )
        loops.assign(Memory("zero", (1,), INT32)[0], zero)
        return Emitter().text(loops.body, "rolled")


class PackedLookup(_PackedKernel):
    """Scalar code. It reads the product's layout, so that tied weights are stored once."""

    name = "packed look-up"
    label = "packed look-up"
    heads = (ops.PackedGather,)

    def cost(self, rows: int) -> float:
        return 10 * rows * self.layer.row_size

    def code(self, rows: int, split: bool) -> Code:
        indices = self.layer.head.inputs[0]
        code = self.generated(
            "packed_lookup.c.j2", Operands(self.layer, _panels(self.weights)), indices=indices
        )
        return replace(code, can_fail=True)
