"""An accelerator's partition as a single node, so that one schedule and one arena serve both devices."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edgesmith.ir import Array, DType, Graph, MultiOutputOp, Node, Shape, Tensor
from edgesmith.ir.interpreter import interpret


@dataclass(frozen=True, eq=False)
class Offload(MultiOutputOp):
    """Its inputs and outputs are those of `body`, in order."""

    number: int
    body: Graph = field(repr=False)

    def infer_outputs(self, *inputs: Tensor) -> list[tuple[Shape, DType]]:
        return [(port.tensor.shape, port.tensor.dtype) for port in self.body.outputs]

    def evaluate_outputs(self, node: Node, *values: Array) -> Sequence[Array]:
        given = {port.name: value for port, value in zip(self.body.inputs, values, strict=True)}
        return list(interpret(self.body, given).values())

    def macs(self, node: Node) -> int:
        return self.body.macs
