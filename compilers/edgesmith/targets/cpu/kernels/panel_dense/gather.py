"""Rows of an embedding, from the layout in which a tied product reads it."""

from dataclasses import replace
from typing import ClassVar

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Op, ops
from edgesmith.kernels.rules import Rule, rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.panel_dense.base import PanelKernel, block_size


@rule()
def computed_indices(layer: Layer) -> str | None:
    """computed, signed indices."""
    indices = layer.head.inputs[not isinstance(layer.head.op, ops.PackedGather)]
    if indices.is_constant:
        return "constant indices"
    return None if indices.dtype.kind == "i" else f"{indices.dtype} indices"


class PanelGatherKernel(PanelKernel):
    name = "embedding on panels"
    heads: ClassVar[tuple[type[Op], ...]] = (ops.PackedGather, ops.Gather)
    rules: ClassVar[tuple[Rule[Layer], ...]] = (computed_indices, block_size)

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.label = f"{self.vectors.name} gather from {self.panels.about} panels"

    @classmethod
    def gains_by_fusing(cls, layer: Layer, hardware: CpuHardware) -> bool:
        return False

    def cost(self, rows: int) -> float:
        return 3.0 * rows * self.layer.row_size + 100

    def code(self, rows: int, split: bool) -> Code:
        # A Gather's tile is given its indices whole, and a PackedGather's from its first row on.
        has_all_indices = isinstance(self.layer.head.op, ops.Gather)
        code = self.render_with("gather.c.j2", self.panels.arrays(), has_all_indices=has_all_indices)
        return replace(code, can_fail=True)
