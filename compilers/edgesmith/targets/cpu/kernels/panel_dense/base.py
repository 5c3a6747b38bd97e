"""What the product and the gather share: their layout, and its arrays' names in C."""

from functools import cached_property
from pathlib import Path
from typing import Any

from edgesmith.codegen.kernel import Code
from edgesmith.codegen.templates import load
from edgesmith.codegen.text import c_type
from edgesmith.ir import Array, ops
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.panel_dense.marking import PanelDense, PanelGather
from edgesmith.targets.cpu.kernels.panel_dense.panels import CodePanels, Panels, panels_of
from edgesmith.targets.cpu.kernels.vector_only import VectorOnlyKernel

_SHUFFLES = Path(__file__).parents[1] / "shuffles.j2"


@rule()
def block_size(layer: Layer) -> str | None:
    """blocks of 4 to 32,768 packed weights."""
    op = layer.head.op
    if not isinstance(op, ops.PackedOp) or 4 <= op.encoding.block <= 2**15:
        return None
    return f"blocks of {op.encoding.block}"


class PanelKernel(VectorOnlyKernel):
    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        assert self.vectors.code_products
        self.products = self.vectors.code_products

    @classmethod
    def pays(cls, layer: Layer, hardware: CpuHardware) -> bool:
        is_chosen = isinstance(layer.head.op, ops.PackedOp | PanelDense | PanelGather)
        return is_chosen and hardware.instructions.vectors[0].code_products is not None

    @cached_property
    def panels(self) -> Panels:
        return panels_of(self.layer.head, self.vectors)

    @property
    def codes(self) -> CodePanels | None:
        return self.panels if isinstance(self.panels, CodePanels) else None

    def render_with(self, template: str, arrays: dict[str, Array], **values: Any) -> Code:
        """The template sees each array's type in `types`, and its C code has the array under its name."""
        types = {name: c_type(array.dtype) for name, array in arrays.items()}
        values |= {"k": self, "panels": self.panels, "codes": self.codes, "types": types}
        code = self.render_fused(
            f"panel_dense/{template}", list(arrays.values()), shuffles=load(_SHUFFLES).module, **values
        )
        names = "".join(f"    const {types[name]} *const {name} = c{at};\n" for at, name in enumerate(arrays))
        return Code(names + code.body, code.constants, (*code.headers, self.products.header))
