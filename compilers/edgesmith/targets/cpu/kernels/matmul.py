"""Products of two computed float matrices, as in attention. The right one's rows are read as vectors, unpacked."""

import math

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.findings import first_misfit
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import CpuKernel, enough_channels


@rule()
def computed_floats(layer: Layer) -> str | None:
    """two computed float32 tensors."""
    return first_misfit(layer.head.inputs, lambda x: x.dtype == FLOAT and not x.is_constant)


class MatMulKernel(CpuKernel):
    name = "matrix product"
    heads = (ops.MatMul,)
    rules = (computed_floats, enough_channels)

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.contraction = Contraction.of(layer.head)
        self.rows, self.vectors = layer.output.shape[-2], self.widest_within(self.contraction.channels)
        limits = self.vectors.tiles
        self.width = min(self.contraction.channels // self.vectors.lanes, limits.matmul_width)
        self.height = max(min((limits.registers - 2) // self.width - 1, 12, self.rows), 1)
        self.label = f"{self.vectors.name} float32 matmul"

    def cost(self, rows: int) -> float:
        return self.layer.head.macs / self.vectors.lanes * 2 * self.vectors.cycles

    def code(self, rows: int, split: bool) -> Code:
        layer, node = self.layer, self.layer.head
        starts = np.stack([self._starts(x) for x in node.inputs], axis=1)
        return self.render(
            "matmul.c.j2",
            [starts],
            k=self,
            batches=len(starts),
            shape=(self.rows, self.contraction.channels, self.contraction.depth),
            operands=[layer.operand_index(node, at) for at in range(2)],
        )

    def _starts(self, x: Tensor) -> Array:
        """For each of the output's matrices, the offset of its factor in `x`."""
        own = np.arange(0, x.size, math.prod(x.shape[-2:]), dtype=INT32).reshape(x.shape[:-2])
        return np.broadcast_to(own, self.layer.output.shape[:-2]).ravel()
