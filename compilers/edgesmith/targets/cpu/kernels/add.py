"""The requantising sum of two integer tensors, where no earlier kernel could take it as its epilogue."""

from edgesmith.codegen.kernel import Code
from edgesmith.ir import ops
from edgesmith.kernels.layer_rules import same_shapes, unfused
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import CpuKernel, float32_int8_or_int16
from edgesmith.targets.cpu.kernels.epilogue import Epilogue, Sum


class AddKernel(CpuKernel):
    name = "add"
    heads = (ops.QuantAdd,)
    rules = (float32_int8_or_int16, same_shapes, unfused)

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.epilogue = Epilogue([], sum=Sum.of(layer, layer.head, own=0))
        self.label = f"{self.vectors.name} {layer.output.dtype} add"

    def cost(self, rows: int) -> float:
        return (
            self.layer.row_size * rows / self.vectors.lanes * self.epilogue.instructions * self.vectors.cycles
        )

    def overwrites(self, operand: int) -> bool:
        return True

    def code(self, rows: int, split: bool) -> Code:
        return self.render(
            "add.c.j2",
            [],
            ending=self.epilogue,
            zero_point=self.layer.head.inputs[0].zero_point,
            row_size=self.layer.row_size,
            width=1 if self.vectors.is_portable else 4,
        )
