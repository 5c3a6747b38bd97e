"""The product on panels. It chooses its form by the rows that a call has.

One row reads several panels at once, from places far apart: a core's prefetchers follow each such stream, and one
stream alone gets two thirds of its bandwidth. More rows are first *prepared* in scratch, a chunk at a time:
quantised, and with each block's scale and sum. Register tiles of equal heights then pass over each few panels. Cores
take a share of the rows each if there are many, and otherwise of the panels.
"""

import math
from typing import ClassVar

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import DType, Op, ops
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import FLOAT, UINT8
from edgesmith.kernels.rules import Rule, rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.isa.records import CodeProduct
from edgesmith.targets.cpu.kernels.panel_dense.base import PanelKernel, block_size

# The panels that one row reads at once, and how far ahead it prefetches each, in bytes. Three measured quickest,
# but float sums take four to hide the latency of their multiply-adds.
_STREAMS, _FLOAT_STREAMS, _AHEAD = 3, 4, 1024
# With fewer rows for each core, they would not hide its reading of all the weights.
_LEAST_SHARED_ROWS = 16
# In a longer block, the zero point's share of a float sum would swamp the rest.
_LONGEST_UNCENTRED = 128
_FETCHED_BYTES_PER_CYCLE = 8


@rule()
def stored_parameters(layer: Layer) -> str | None:
    """a computed input and a constant bias."""
    head = layer.head
    if head.inputs[0].is_constant:
        return "a constant input"
    return None if head.inputs[_bias_position(head.op)].is_constant else "a computed bias"


def _bias_position(op: Op) -> int:
    return op.bias_position if isinstance(op, ops.PackedDense) else 2


class PanelDenseKernel(PanelKernel):
    name = "dense on panels"
    heads: ClassVar[tuple[type[Op], ...]] = (ops.PackedDense, ops.Dense)
    rules: ClassVar[tuple[Rule[Layer], ...]] = (stored_parameters, block_size)
    divides = True

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        op, panels, codes = layer.head.op, self.panels, self.codes
        self.kind = op.activations if isinstance(op, ops.PackedDense) else Activations.FLOAT
        self.product: CodeProduct | None = codes.product if codes and self.kind != Activations.FLOAT else None
        self.element: DType = self.product.activations if self.product else FLOAT
        self.pixels = layer.row_size // panels.channels  # rows of x for each of the layer's
        # Elements from one prepared block to the next, and from one row to the next.
        self.block_pitch = panels.words * panels.fields
        self.block_pitch += -self.block_pitch % panels.lanes if codes else 0
        self.pitch = self.block_pitch * panels.blocks
        # Rows are prepared and tiled in groups of this many. A pair's activations alternate by 8 bytes.
        self.group = 2 if self.product and self.product.pairs and layer.rows * self.pixels > 1 else 1
        self.is_ragged = self.pitch != panels.depth
        note = f" ({self.product.note})" if self.product and self.product.note else ""
        self.label = (
            f"{self.vectors.name} {'int8' if self.product else 'float32'} by {panels.about} panels{note}"
        )

    @property
    def masks_in_place(self) -> bool:
        """For float activations: nibbles are not shifted down, and the activations are scaled to make up for it."""
        codes = self.codes
        return bool(codes and not self.product and codes.bits == 4 and codes.block <= _LONGEST_UNCENTRED)

    @property
    def base(self) -> int:
        """The code that an operand of 0 stands for."""
        assert self.codes
        is_signed = self.product.signed if self.product else not self.masks_in_place
        return self.codes.weights.encoding.middle * is_signed

    @property
    def zero_point(self) -> int:
        """Of the operands, where the weights have no table of them."""
        return self.codes.weights.encoding.middle - self.base if self.codes else 0

    @property
    def corrects_integers(self) -> bool:
        """Whether zero point * sum(activations) is taken from the integer sums, which costs one more instruction."""
        if not (self.product and self.codes):
            return False
        table = self.codes.weights.zero_points
        return self.codes.block > _LONGEST_UNCENTRED and (table is None or table.dtype != FLOAT)

    @property
    def is_shifted(self) -> bool:
        """Whether the prepared activations have a zero point."""
        return self.element == UINT8 or bool(self.product and not self.kind.is_symmetric)

    @property
    def run(self) -> int:
        """The words of a panel in one turn of the inner loop."""
        if self.codes and self.product:
            return self.codes.run
        return math.gcd(self.panels.words, max(4 // self.panels.fields, 1))

    @property
    def width(self) -> int:
        return min(self.products.width, self.panels.count)

    def _in_groups(self, rows: int) -> int:
        return rows + -rows % self.group

    def _height(self, rows: int) -> int:
        unpacks = self.codes is not None
        most = self.product.rows if self.product else self.products.float_rows - unpacks
        return min(most, self._in_groups(rows * self.pixels))

    @property
    def _row_bytes(self) -> int:
        """Prepared: a scale and a sum for each block, the zero point, and the activations."""
        return 4 * (2 * self.panels.blocks + 1) + self.pitch * self.element.itemsize

    def _chunk(self, rows: int) -> int:
        """Equal chunks, which stay in the cache beside the panels."""
        total, most = rows * self.pixels, max(self.hardware.cache_bytes // 2 // self._row_bytes, 32)
        return self._in_groups(-(-total // -(-total // most)))

    def scratch(self, rows: int) -> int:
        return self._chunk(rows) * self._row_bytes + 4 * self.pitch * self.is_ragged if self.codes else 0

    def cost(self, rows: int) -> float:
        panels, vectors, total = self.panels, self.vectors, rows * self.pixels
        if self.product:
            operands, each = len(self.product.unpack), self.product.instructions * vectors.cycles
            unpacking = 1.5 * vectors.cycles * (operands > 1)
        else:
            operands, each = panels.fields, max(vectors.cycles, 0.5)
            unpacking = 2 * vectors.cycles * (self.codes is not None)
        block = panels.words * operands * (each + unpacking / self._height(rows)) + 4 * vectors.cycles
        ending = (self.epilogue.instructions + 2) * vectors.cycles
        preparing = self.pitch / panels.lanes * 14 * vectors.cycles * (self.codes is not None)
        cycles = total * (panels.count * (panels.blocks * block + ending) + preparing)
        fetching = panels.nbytes * -(-total // self._chunk(rows)) / _FETCHED_BYTES_PER_CYCLE
        return max(cycles, fetching) + 50

    def code(self, rows: int, split: bool) -> Code:
        head, panels, position = self.layer.head, self.panels, _bias_position(self.layer.head.op)
        arrays, bias = panels.arrays(), head.inputs[position].value
        if np.any(bias):
            arrays["bias"] = panels.in_panels(bias[:, None])
        if self.codes and self.is_shifted:
            arrays["row_sums"] = panels.in_panels(self.codes.row_sums()[:, None])
        given = ""
        if self.kind == Activations.GIVEN and (tensor := head.inputs[-1]).is_constant:
            given, arrays["given"] = "given", tensor.value
        elif self.kind == Activations.GIVEN:
            given = f"x{self.layer.operand_index(head, position + 1)}"
        return self.render_with(
            "dense.c.j2",
            arrays,
            given=given,
            product=self.product,
            chunk=self._chunk(rows),
            tallest=self._height(rows),
            streams=min(_STREAMS if self.product else _FLOAT_STREAMS, panels.count),
            ahead=_AHEAD,
            least_shared_rows=_LEAST_SHARED_ROWS,
        )
