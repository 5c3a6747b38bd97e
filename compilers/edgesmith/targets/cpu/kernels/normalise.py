"""Float softmax, normalisation and sums along the last axis, with a vector of partial results for each reduction."""

from edgesmith.codegen.kernel import Code
from edgesmith.ir import ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.findings import typed
from edgesmith.kernels.layer_rules import unfused
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import CpuKernel

SHORTEST = 32


@rule()
def long_vectors(layer: Layer) -> str | None:
    """computed float32 data with a last axis of 32 or more."""
    x = layer.head.inputs[0]
    if x.dtype != FLOAT or x.is_constant:
        return typed(x)
    return f"a last axis of {x.shape[-1]}" if x.shape[-1] < SHORTEST else None


@rule()
def sums_only(layer: Layer) -> str | None:
    """no reductions but sums and means over the last axis alone."""
    op, last = layer.head.op, layer.output.rank - 1
    if not isinstance(op, ops.Reduce) or (op.kind in ("sum", "mean") and op.axes == (last,)):
        return None
    return f"{op.title} over axes {list(op.axes)}"


class NormaliseKernel(CpuKernel):
    name = "last axis"
    heads = (ops.Softmax, ops.Normalise, ops.Reduce)
    rules = (unfused, long_vectors, sums_only)

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.label = f"{self.vectors.name} float32 {layer.head.op.title.lower()}"

    def cost(self, rows: int) -> float:
        head = self.layer.head
        instructions = {"Softmax": 40, "Normalise": 15}.get(head.op.title, 4)
        vectors = head.inputs[0].size / self.layer.rows * rows / self.vectors.lanes
        return vectors * instructions * self.vectors.cycles

    def overwrites(self, operand: int) -> bool:
        return not isinstance(self.layer.head.op, ops.Reduce)

    def code(self, rows: int, split: bool) -> Code:
        head, y = self.layer.head, self.layer.output
        return self.render(
            "normalise.c.j2",
            [],
            op=head.op,
            N=head.inputs[0].shape[-1],
            per_row=self.layer.row_size // y.shape[-1],
        )
