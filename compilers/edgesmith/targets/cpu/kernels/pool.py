"""Maximum and average pools, a few vectors of channels at a time."""

from edgesmith.codegen.kernel import Code
from edgesmith.ir import ops
from edgesmith.kernels.findings import window_of
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import CpuKernel, enough_channels, float32_or_int8
from edgesmith.targets.cpu.kernels.epilogue import read_epilogue, simple_epilogue

# An int8 average is divided in float, which is exact while the sum stays below 2^23.
MAX_AVERAGED = 2**15


def _pool(layer: Layer) -> ops.MaxPool | ops.AveragePool:
    assert isinstance(layer.head.op, ops.MaxPool | ops.AveragePool)
    return layer.head.op


@rule()
def plain_window(layer: Layer) -> str | None:
    """2-D windows without dilation."""
    window = _pool(layer).window
    return None if window.dilations == (1, 1) else window_of(window)


@rule()
def exact_division(layer: Layer) -> str | None:
    """up to 32,768 taps in an int8 average that keeps its scale."""
    op = _pool(layer)
    divides = isinstance(op, ops.AveragePool) and not op.requant and not layer.output.is_float
    return f"{op.window.taps:,} taps" if divides and op.window.taps > MAX_AVERAGED else None


class PoolKernel(CpuKernel):
    name = "pool"
    heads = (ops.MaxPool, ops.AveragePool)
    rules = (float32_or_int8, plain_window, enough_channels, exact_division, simple_epilogue)

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.vectors = self.widest_within(layer.output.shape[-1])
        self.label = f"{self.vectors.name} {'float32' if self.is_float else 'int8'} pool"

    def cost(self, rows: int) -> float:
        vectors = self.layer.row_size * rows / self.vectors.lanes
        return vectors * (3 * _pool(self.layer).window.taps + 10) * self.vectors.cycles

    def code(self, rows: int, split: bool) -> Code:
        op, (x,) = _pool(self.layer), self.layer.head.inputs
        average = op if isinstance(op, ops.AveragePool) else None
        return self.render(
            "pool.c.j2",
            [counts.astype("int32") for counts in average.divisors(x.shape)]
            if average and not average.requant
            else [],
            average=average,
            window=op.window,
            x=x,
            y=self.layer.output,
            ending=read_epilogue(self.layer),
            width=1
            if self.vectors.is_portable
            else next(n for n in (4, 2, 1) if n * self.vectors.lanes <= x.shape[-1]),
        )
