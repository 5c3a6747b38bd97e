"""The operator that holds quantised weights from import until their readers are known."""

from dataclasses import dataclass

from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.rules import require
from edgesmith.ir.scaled_integers import ScaledIntegers, scale_shape
from edgesmith.ir.tensor import FLOAT, INT8, UINT8, Array, DType, Shape, Tensor


@dataclass(frozen=True)
class DequantizeBlocks(Op):
    """Inputs: the constants of `ScaledIntegers`. No target sees it: it is packed into its readers, or folded."""

    blocks: Shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        steps, *others = inputs
        require(all(x.is_constant for x in inputs), "its inputs must be constants")
        require(steps.dtype in (INT8, UINT8) and steps.size, f"it cannot take {steps}")
        fits = all(x.shape == scale_shape(steps.shape, self.blocks) for x in others)
        require(fits, f"its scales and zero points do not fit {steps}")
        return steps.shape, FLOAT

    def stored(self, node: Node) -> ScaledIntegers:
        steps, scales, zero_points = (x.value for x in node.inputs)
        return ScaledIntegers(steps, scales, zero_points, self.blocks)

    def evaluate(self, node: Node, *values: Array) -> Array:
        return self.stored(node).values()
