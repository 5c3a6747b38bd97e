"""Depthwise convolutions: a vector of channels slides along each output row, with its weights in registers.

Each input column is loaded once for a tile of pixels. Integer rows are taken in pairs, as the multiply
instruction sums two products a lane. Padding is never stored: columns outside are left out of the code,
and rows outside get zero weights.
"""

from dataclasses import dataclass

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Window, ops
from edgesmith.ir.tensor import INT8, INT16, INT32
from edgesmith.kernels.findings import window_of
from edgesmith.kernels.layer_rules import constant_parameters, one_filter_per_channel, window_2d
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import (
    CpuKernel,
    enough_channels,
    float32_int8_or_int16,
    in_vectors,
    padded,
    weight_type,
)
from edgesmith.targets.cpu.kernels.epilogue import read_epilogue, simple_epilogue

MAX_TAPS = 81
MAX_PADDING = 16
TILE_PIXELS = (4, 3, 6, 2)  # by variant


@dataclass(frozen=True)
class Stretch:
    """Output columns [start, stop), in tiles of `pixels`. With one tile, it may touch the padding."""

    start: int
    stop: int
    pixels: int
    # For each input column that a tile reads, counted from its first tap: (pixel, tap) of each use.
    uses: dict[int, list[tuple[int, int]]]


@rule()
def small_window(layer: Layer) -> str | None:
    """up to 81 taps, and padding of up to 16 that is narrower than the window."""
    window = _window(layer)
    widest = np.maximum(window.before, window.after)
    fits = window.taps <= MAX_TAPS and np.all(widest < np.minimum(window.extents, MAX_PADDING + 1))
    return None if fits else window_of(window)


def _window(layer: Layer) -> Window:
    assert isinstance(layer.head.op, ops.Conv)
    return layer.head.op.window


class DepthwiseKernel(CpuKernel):
    name = "depthwise"
    heads = (ops.Conv,)
    rules = (
        float32_int8_or_int16,
        constant_parameters,
        weight_type,
        window_2d,
        one_filter_per_channel,
        enough_channels,
        small_window,
        simple_epilogue,
    )

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.window = _window(layer)
        self.vectors = self.widest_within(layer.output.shape[-1])
        self.together = 1 if self.is_float or not self.vectors.has_dot16 else 2  # rows a lane holds
        quant = layer.head.inputs[1].quant
        self.has_bytes = self.together == 1 and not self.is_float and not (quant and any(quant.zero_points))
        epilogue = read_epilogue(layer)
        assert epilogue
        self.epilogue = epilogue
        self.label = f"{self.vectors.name} {layer.output.dtype} depthwise"

    def cost(self, rows: int) -> float:
        y, window = self.layer.output, self.window
        passes = (
            self.layer.row_size * rows // (y.shape[2] * y.shape[3]) * -(-y.shape[3] // self.vectors.lanes)
        )
        groups = -(-window.size[0] // self.together)
        pixel = groups * (2 * window.size[1] + (1 if self.is_float else 4) * window.strides[1])
        return passes * (y.shape[2] * (pixel + self.epilogue.instructions) + 30) * self.vectors.cycles

    def code(self, rows: int, split: bool) -> Code:
        taps, stretches = range(self.window.size[0]), self._stretches()
        return self.render(
            "depthwise.c.j2",
            self._packed(),
            k=self,
            window=self.window,
            x=self.layer.head.inputs[0],
            y=self.layer.output,
            row_groups=[taps[at : at + self.together] for at in taps[:: self.together]],
            stretches=stretches,
            used_taps=sorted({tap for each in stretches for uses in each.uses.values() for _, tap in uses}),
        )

    def _stretches(self) -> list[Stretch]:
        window, width, columns = self.window, self.layer.head.inputs[0].shape[2], self.layer.output.shape[2]
        stride, gap, before = window.strides[1], window.dilations[1], window.before[1]
        size = 1 if self.vectors.is_portable else TILE_PIXELS[self.variant]

        def stretch(start: int, stop: int, pixels: int) -> Stretch:
            uses: dict[int, list[tuple[int, int]]] = {}
            for pixel in range(pixels):
                for tap in range(window.size[1]):
                    if 0 <= (start + pixel) * stride + tap * gap - before < width:
                        uses.setdefault(pixel * stride + tap * gap, []).append((pixel, tap))
            return Stretch(start, stop, pixels, dict(sorted(uses.items())))

        # Tiles from `left` to `right` are clear of the padding on both sides.
        left = min(-(-before // (stride * size)) * size, columns)
        clear = min((width + before - window.extents[1]) // stride + 1, columns)
        right = left + max(clear - left, 0) // size * size
        edges = [*range(0, left, size), *range(right, columns, size)]
        stretches = [stretch(at, min(at + size, columns), min(size, columns - at)) for at in edges]
        return sorted(
            [*stretches, *([stretch(left, right, size)] if right > left else [])], key=lambda s: s.start
        )

    def _packed(self) -> list[Array]:
        """Weights as [vector][row group][column][lane][row in group], and parameters as [vector][column][lane]."""
        _, weights, bias = self.layer.head.inputs
        filters = weights.value if self.is_float else weights.centred(weights.value)
        filters = padded(filters[..., 0], 1, self.together)
        if not self.is_float:
            filters = filters.astype(INT16 if self.together == 2 else INT8 if self.has_bytes else INT32)
        grouped = in_vectors(
            filters.reshape(len(filters), -1, self.together, filters.shape[-1]), self.vectors.lanes
        )
        table = in_vectors(self.epilogue.parameters(bias.value), self.vectors.lanes)
        return [grouped.transpose(0, 2, 4, 1, 3), table.swapaxes(1, 2)]
