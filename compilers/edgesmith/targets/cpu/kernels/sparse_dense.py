"""Large dense layers on one sample, which wait for their weights: those of inputs that are zero are not read.

After a ReLU, that is half of them or more. Weights lie as one row for each input. The kernel lists the inputs that
are not zero, and adds their rows to sums in scratch, a few rows at a time.
"""

from typing import ClassVar

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Op, ops
from edgesmith.ir.tensor import FLOAT, INT16, UINT8
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.findings import extents
from edgesmith.kernels.packing import by_vector, pack, padded
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import float32_or_int8
from edgesmith.targets.cpu.kernels.gemm import GemmKernel
from edgesmith.targets.cpu.kernels.microkernel import CACHE_LINE
from edgesmith.targets.cpu.kernels.panel_dense.marking import PanelDense

_ROWS_TOGETHER = 4


@rule()
def one_sample_of_many_weights(layer: Layer) -> str | None:
    """one sample, 8 MiB of weights or more, and 512 outputs or more."""
    weights, y = layer.head.inputs[1], layer.output
    fits = y.size == y.shape[-1] >= 512 and weights.nbytes >= 2**23
    return None if fits else f"weights of {extents(weights.shape)} and an output of {extents(y.shape)}"


@rule()
def rectified(layer: Layer) -> str | None:
    """finite weights; in int8, weights without zero points and an input that is never negative."""
    contraction = Contraction.of(layer.head)
    if contraction.x.is_float:
        return None if np.isfinite(contraction.filters).all() else "weights that are not finite"
    fits = contraction.x.zero_point == -128 and not contraction.has_weight_zero_points
    return None if fits else "those zero points"


class SparseDenseKernel(GemmKernel):
    name = "dense that skips zeros"
    heads: ClassVar[tuple[type[Op], ...]] = (ops.Dense,)
    rules = (*GemmKernel.rules, float32_or_int8, one_sample_of_many_weights, rectified)

    @classmethod
    def pays(cls, layer: Layer, hardware: CpuHardware) -> bool:
        return super().pays(layer, hardware) and layer.head.op != PanelDense(is_required=True)

    @property
    def _skips(self) -> bool:
        """Bytes that are multiplied one to a lane would be slower than memory."""
        return self.vectors.prefetches and (self.is_float or self.vectors.lane_products[self.dtype].rows > 1)

    def label_for(self, rows: int) -> str:
        return f"{self.vectors.name} {self.dtype} sparse dense" if self._skips else super().label_for(rows)

    @property
    def _pitch(self) -> int:
        """The elements in a row of weights, which is whole cache lines."""
        line = CACHE_LINE // self.dtype.itemsize
        return -(-self.channels // line) * line

    @property
    def _listed(self) -> int:
        """The list also holds the rows that fill its last group."""
        return self.depth + _ROWS_TOGETHER

    def scratch(self, rows: int) -> int:
        return 4 * (self._pitch + 2 * self._listed) if self._skips else super().scratch(rows)

    def code(self, rows: int, split: bool) -> Code:
        if not self._skips:
            return super().code(rows, split)
        product, contraction = self.vectors.lane_products[self.dtype], self.contraction
        table = self.epilogue.parameters(contraction.biases)
        weights = padded(contraction.filters[:, 0], 0, self._pitch).T
        return self.render(
            "sparse_dense.c.j2",
            [
                np.ascontiguousarray(weights),
                pack(padded(table, 0, self._pitch, table[-1]), by_vector(self.vectors.lanes)),
            ],
            k=self,
            product=product,
            element={1: FLOAT, 2: INT16, 4: UINT8}[product.rows],
            together=_ROWS_TOGETHER,
            pitch=self._pitch,
            line=CACHE_LINE // self.dtype.itemsize,
            listed=self._listed,
            table_columns=table.shape[1],
        )
