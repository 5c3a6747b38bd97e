"""The vector ISAs, and what all cpu kernels share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.codegen.templates import render_body
from edgesmith.ir import Array
from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.kernels.findings import conversion, typed
from edgesmith.kernels.rules import rule
from edgesmith.kernels.selection import TunedKernel
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class VectorIsa:
    name: str  # the prefix of its routines
    lanes: int  # of 32 bits
    registers: int
    cycles: float  # estimated, for one arithmetic instruction
    in_order: bool = False  # its loads do not overlap its arithmetic, as on small cores

    @property
    def is_portable(self) -> bool:
        return self.name == "portable"

    @property
    def has_dot16(self) -> bool:
        return self.name not in ("portable", "neon")


VECTOR_ISAS = {
    "avx512": VectorIsa("avx512", 16, 32, 0.5),
    "avx2": VectorIsa("avx2", 8, 16, 0.3),
    "neon": VectorIsa("neon", 4, 29, 0.5, in_order=True),  # compilers spill a tile that fills all 32
    "portable": VectorIsa("portable", 4, 6, 2.0),
}
NARROWEST = VECTOR_ISAS["portable"].lanes


class CpuKernel(TunedKernel[CpuHardware]):
    variant = 0

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.is_float = layer.output.dtype == FLOAT
        self.is_int16 = layer.output.dtype == INT16
        self.available = [VECTOR_ISAS[name] for name in hardware.instructions.vectors]
        if core := hardware.instructions.microcontroller:
            self.available = [
                VectorIsa("portable", 4, core.unit(self.is_float).registers, 2.0, in_order=True)
            ]
        self.vectors = self.available[0]

    def vary(self, variant: int) -> None:
        self.variant = variant

    def widest_within(self, channels: int) -> VectorIsa:
        """Such kernels cover a last, partial vector by moving it back over channels that are done."""
        return next(vectors for vectors in self.available if vectors.lanes <= channels)

    def render(self, template: str, constants: list[Array], **values: Any) -> Code:
        vectors = self.vectors
        values |= {"is_float": self.is_float, "is_int16": self.is_int16, "FLOAT": FLOAT}
        body = render_body(_HERE / template, v=vectors.name, L=vectors.lanes, layer=self.layer, **values)
        return Code(body, constants, (_HERE.parent / "include" / f"es_{vectors.name}.h",))


def padded(array: Array, axis: int, multiple: int, value: int = 0) -> Array:
    extra = [(0, -size % multiple * (at == axis)) for at, size in enumerate(array.shape)]
    return np.pad(array, extra, constant_values=value) if extra[axis][1] else array


def in_vectors(array: Array, lanes: int) -> Array:
    """Channels along axis 0 as [vector, lane, ...], with the last vector moved back to end at the last."""
    starts = np.minimum(np.arange(0, len(array), lanes), len(array) - lanes)
    return np.asarray(array[starts[:, None] + np.arange(lanes)])


@rule()
def float32_or_int8(layer: Layer) -> str | None:
    """float32 or int8 data."""
    x, y = layer.head.inputs[0], layer.output
    return None if y.dtype in (FLOAT, INT8) and x.dtype == y.dtype else conversion(x, y)


@rule()
def float32_int8_or_int16(layer: Layer) -> str | None:
    """float32, int8, or int16 data with no zero point."""
    data = [layer.head.inputs[0], *(node.output for node in layer.nodes)]
    if all(x.dtype == INT16 for x in data):
        return next((f"int16 data with zero point {x.zero_point}" for x in data if x.zero_point), None)
    return float32_or_int8.violation(layer)


@rule()
def weight_type(layer: Layer) -> str | None:
    """float32 weights for float32 data, and int8 weights for integers."""
    x, weights, _ = layer.head.inputs
    fits = weights.dtype == (FLOAT if x.dtype == FLOAT else INT8) and weights.size > 0
    return None if fits else f"{typed(weights, 'weights')} for {x.dtype} data"


@rule()
def enough_channels(layer: Layer) -> str | None:
    """4 channels or more."""
    channels = layer.output.shape[-1]
    return f"{channels} channel{'s' * (channels != 1)}" if channels < NARROWEST else None
