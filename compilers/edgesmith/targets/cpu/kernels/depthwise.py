"""Depthwise convolutions: a vector of channels slides along each output row, with its weights in registers.

Each input column is loaded once for a tile of pixels. Rows are taken in pairs where the instruction set sums
two products a lane. Padding is never stored: columns outside the image are left out of the code, and rows
outside it get zero weights.
"""

from dataclasses import dataclass

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, DType, ops
from edgesmith.ir.tensor import INT8, INT16, INT32
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.findings import window_of
from edgesmith.kernels.layer_rules import constant_parameters, one_filter_per_channel, window_2d
from edgesmith.kernels.packing import by_vector, overlapped, pack
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import CpuKernel, enough_channels, float32_int8_or_int16, weight_type

MAX_TAPS = 81
MAX_PADDING = 16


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
    window = Contraction.of(layer.head).window
    widest = np.maximum(window.before, window.after)
    fits = window.taps <= MAX_TAPS and np.all(widest < np.minimum(window.extents, MAX_PADDING + 1))
    return None if fits else window_of(window)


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
    )

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        self.contraction = Contraction.of(layer.head)
        self.window = self.contraction.window
        self.vectors = self.widest_within(layer.output.shape[-1])
        self.product = self.vectors.lane_products[self.dtype]
        self.label = f"{self.vectors.name} {layer.output.dtype} depthwise"

    def cost(self, rows: int) -> float:
        y, window = self.layer.output, self.window
        passes = (
            self.layer.row_size * rows // (y.shape[2] * y.shape[3]) * -(-y.shape[3] // self.vectors.lanes)
        )
        groups = -(-window.size[0] // self.product.rows)
        pixel = groups * (2 * window.size[1] + (1 if self.is_float else 4) * window.strides[1])
        return passes * (y.shape[2] * (pixel + self.epilogue.instructions) + 30) * self.vectors.cycles

    def code(self, rows: int, split: bool) -> Code:
        taps, stretches = range(self.window.size[0]), self._stretches()
        return self.render(
            "depthwise.c.j2",
            self._packed(),
            k=self,
            product=self.product,
            widens_weights=self._weight_type == INT8,
            window=self.window,
            x=self.layer.head.inputs[0],
            y=self.layer.output,
            row_groups=[taps[at : at + self.product.rows] for at in taps[:: self.product.rows]],
            stretches=stretches,
            used_taps=sorted({tap for each in stretches for uses in each.uses.values() for _, tap in uses}),
        )

    def _stretches(self) -> list[Stretch]:
        window, width, columns = self.window, self.layer.head.inputs[0].shape[2], self.layer.output.shape[2]
        stride, gap, before = window.strides[1], window.dilations[1], window.before[1]
        unrolls = self.vectors.tiles.unrolls
        size = unrolls[self.variant % len(unrolls)]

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

    @property
    def _weight_type(self) -> DType:
        """Centred weights fill a lane, except that bytes with no zero point are widened as they are loaded."""
        if self.is_float:
            return self.dtype
        if self.product.rows == 2:
            return INT16
        return INT32 if self.contraction.has_weight_zero_points else INT8

    def _packed(self) -> list[Array]:
        """The weights and the epilogue's parameters. The kernel itself subtracts the input's zero point."""
        lanes, rows = self.vectors.lanes, self.product.rows
        filters = self.contraction.centred().astype(self._weight_type).reshape(-1, *self.window.size)
        table = self.epilogue.parameters(self.contraction.biases)
        return [
            pack(
                overlapped(filters, lanes),
                lambda channel, row, column: (
                    channel // lanes,
                    row // rows,
                    column,
                    channel % lanes,
                    row % rows,
                ),
            ),
            pack(overlapped(table, lanes), by_vector(lanes)),
        ]
