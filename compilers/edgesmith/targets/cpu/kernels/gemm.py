"""Convolutions and dense layers as matrix products over register tiles of pixels by channels.

A few input rows at a time are copied into a strip, padded and in the form that the multiply instruction
takes. In it, each row of the window is one run of elements, so no column matrix is ever built. Where the
input already has that form, there is no strip.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Op, Window, ops
from edgesmith.ir.tensor import INT16, INT32
from edgesmith.kernels.layer_rules import constant_parameters, window_2d
from edgesmith.kernels.rules import Rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.kernels.base import (
    CpuKernel,
    VectorIsa,
    float32_int8_or_int16,
    padded,
    weight_type,
)
from edgesmith.targets.cpu.kernels.epilogue import read_epilogue, simple_epilogue


@dataclass(frozen=True)
class Dot:
    """How one lane multiplies."""

    name: str
    depth: int  # products a lane sums in one instruction
    element: str  # the C type of an activation in the strip
    size: int  # its bytes
    offset: int = 0  # added to each activation
    instructions: int = 1
    broadcast: str = "spread"  # the routine that loads `depth` activations into every lane
    converts: bool = False  # the strip's elements are not the input's


FMA = Dot("fma", 1, "float", 4)
SINGLE = Dot("dot32", 1, "int8_t", 1, instructions=2)
PAIRS = Dot("dot16", 2, "int16_t", 2, instructions=2, converts=True)
QUADS = Dot("dot8", 4, "uint8_t", 1, offset=128, converts=True)
SIGNED_PAIRS = Dot("sdot2", 2, "int8_t", 1, instructions=2, broadcast="sspread2")
SIGNED_QUADS = Dot("sdot4", 4, "int8_t", 1, broadcast="sspread4")
WIDE_SINGLE = Dot("dot32", 1, "int16_t", 2, instructions=2)
WIDE_PAIRS = Dot("dot16", 2, "int16_t", 2, instructions=2)

FETCHED_BYTES_PER_CYCLE = 8


@dataclass(frozen=True)
class Tile:
    vectors: VectorIsa
    pixels: int
    width: int  # in vectors


class GemmKernel(CpuKernel):
    name = "convolution and dense"
    heads: ClassVar[tuple[type[Op], ...]] = (ops.Conv, ops.Dense)
    rules: ClassVar[tuple[Rule[Layer], ...]] = (
        float32_int8_or_int16,
        constant_parameters,
        weight_type,
        window_2d,
        simple_epilogue,
    )

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        super().__init__(layer, hardware)
        op, (self.x, self.weights, self.bias) = layer.head.op, layer.head.inputs
        self.window = op.window if isinstance(op, ops.Conv) else Window.of((1, 1))
        self.groups = op.groups if isinstance(op, ops.Conv) else 1
        self.depth = self.weights.shape[-1]
        self.channels = self.weights.shape[0] // self.groups
        # Pointwise layers see the image as one row of pixels.
        self.is_flat = self.window == Window.of((1, 1))
        self.row_pixels = layer.row_size // self.weights.shape[0]
        self.columns = self.row_pixels if self.is_flat else layer.output.shape[2]
        self.runs_join = self.groups == 1 and self.window.dilations[1] == 1
        self.run = self.depth * (self.window.size[1] if self.runs_join else 1)
        self.runs = self.window.taps * self.depth // self.run
        self.weight_offsets = np.array(self.weights.quant.zero_points if self.weights.quant else [0])
        self.dot = self._dot()
        # A weight less its zero point does not fit a byte. So each pixel's activations are totalled, as by
        # one more vector of weights, and the zero point times that total comes off at the end.
        self.totals = int(self.dot in (SIGNED_PAIRS, SIGNED_QUADS) and self.weight_offsets.any())
        self.has_strip = self.dot.converts or self.run % self.dot.depth > 0 or self.window.is_padded
        self.steps = -(-self.run // self.dot.depth)
        epilogue = read_epilogue(layer)
        assert epilogue
        self.epilogue = epilogue
        # Where one instruction does a whole step, only a full tile hides its latency. Narrow rows would waste
        # part of one, so there tiles run on from the end of a row into the next.
        long_sums = (
            self.runs * self.steps >= 32 and self.dot.instructions == 1 and not self.vectors.is_portable
        )
        self.wraps = long_sums and not self.is_flat and 6 < self.columns < 36 and self.columns % 6 > 0
        self._tiles: dict[int, list[Tile]] = {}
        self.vectors = self._tile(layer.rows).vectors
        self.label = f"{self.vectors.name} {layer.output.dtype} gemm"
        self.label += " (vnni)" * (self.dot is QUADS) + " (sdot)" * (self.dot is SIGNED_QUADS)

    def _dot(self) -> Dot:
        if self.is_float:
            return FMA
        if self.is_int16:
            return WIDE_PAIRS if self.vectors.has_dot16 else WIDE_SINGLE
        if self.vectors.is_portable:
            return SINGLE
        if not self.vectors.has_dot16:
            return SIGNED_QUADS if self.hardware.instructions.dotprod else SIGNED_PAIRS
        return QUADS if self.hardware.instructions.vnni and not self.weight_offsets.any() else PAIRS

    def _line(self, rows: int) -> int:
        """The pixels along which tiles are laid."""
        if self.wraps:
            return self.columns * self._chunk(rows, rows < self.layer.rows)
        return self.columns * rows if self.is_flat else self.columns

    def _tile(self, rows: int) -> Tile:
        line = self._line(rows)
        if line not in self._tiles:
            spare = 0 if self.available[0].is_portable else 2
            most = 6 if self.wraps else min(line, 14)  # each wrapped pixel takes a pointer
            layers = [self.vectors] if self._tiles else self.available[:-1] or self.available
            tiles = [
                Tile(vectors, pixels, width)
                for vectors in layers
                for width in range(1, min(-(-self.channels // vectors.lanes), 8) + 1)
                for pixels in range(1, most + 1)
                if pixels * width + (width if pixels > 1 else 1) + self.totals * (pixels + 1) + spare
                <= vectors.registers
            ]
            tiles.sort(key=lambda tile: self._line_cycles(tile, line))
            self._tiles[line] = [tile for tile in tiles if tile.vectors is tiles[0].vectors]
        return self._tiles[line][self.variant % len(self._tiles[line])]

    def _line_cycles(self, tile: Tile, line: int) -> float:
        """A step of a tile is bound by its arithmetic, its loads, or the latency of one accumulator."""
        vectors, dot = tile.vectors, self.dot

        def panel(width: int) -> float:
            sums = tile.pixels * (width + self.totals)
            arithmetic = (
                sums * max(dot.instructions * vectors.cycles, 0.5)
                + width * (dot.name == "dot16") * vectors.cycles
            )
            step = max(arithmetic, (tile.pixels + width) * 0.55, 4 if dot.instructions == 1 else 1) + 0.3
            if vectors.in_order:
                step = max(step, arithmetic + width * vectors.cycles + (tile.pixels + 3) * 0.5)
            ending = sums * self.epilogue.instructions * vectors.cycles + 4 * width + 10
            return self.runs * (self.steps * step + 2) + ending if width else 0

        whole, rest = divmod(-(-self.channels // vectors.lanes), tile.width)
        return -(-line // tile.pixels) * self.groups * (whole * panel(tile.width) + panel(rest))

    def _chunk(self, rows: int, split: bool) -> int:
        """How many pixels of a flat layer, or output rows of another, pass over the weights together.

        Weights that fit the cache can be read again for every few pixels, which keeps the strip small.
        """
        cache, pixel_bytes = self.hardware.cache_bytes, self.x.shape[-1] * self.dot.size
        reread = self.weights.nbytes <= cache // 8
        if self.is_flat:
            pixels = self._tile(rows).pixels
            small = min(256 * rows, 2048) if split else 2048
            wanted = small if reread else min(max(48 * pixel_bytes, cache // 4), cache * 3 // 4)
            return min(max(wanted // (pixels * pixel_bytes), 1) * pixels, self._line(rows))
        height = rows if split else self.layer.output.shape[1]
        row_bytes = self.columns * math.prod(self.window.strides) * pixel_bytes
        return min((3 if self.wraps else 1) if reread else max(cache // 4 // row_bytes, 1), height)

    def _strip_shape(self, rows: int, split: bool) -> tuple[int, int]:
        chunk, window = self._chunk(rows, split), self.window
        if self.is_flat:
            return 1, chunk
        extents, strides = window.extents, window.strides
        return (chunk - 1) * strides[0] + extents[0], (self.columns - 1) * strides[1] + extents[1]

    def scratch(self, rows: int) -> int:
        return self._strip_bytes(rows)

    def _strip_bytes(self, rows: int) -> int:
        """A run that does not fill its last lane reads on, against zero weights: hence the spare word."""
        shape = self._strip_shape(rows, rows < self.layer.rows)
        spare = 4 * (self.run % self.dot.depth > 0)
        return math.prod(shape) * self.x.shape[-1] * self.dot.size + spare if self.has_strip else 0

    def cost(self, rows: int) -> float:
        split = rows < self.layer.rows
        line, chunk = self._line(rows), self._chunk(rows, split)
        lines = self.row_pixels * rows / line
        chunks = math.ceil(self.row_pixels * rows / (chunk if self.is_flat else chunk * self.columns))
        copying = self._strip_bytes(rows) / (4 * self.vectors.lanes) * 3 * self.vectors.cycles
        arithmetic = lines * self._line_cycles(self._tile(rows), line)
        return arithmetic + chunks * (copying + 10) + self.fetch_cycles(self.weights.nbytes, chunks)

    def fetch_cycles(self, size: int, times: int) -> float:
        """Spent waiting for weights that do not stay in the core's cache."""
        return times * size / FETCHED_BYTES_PER_CYCLE if size > self.hardware.cache_bytes else 0

    def code(self, rows: int, split: bool) -> Code:
        tile, window, lanes = self._tile(rows), self.window, self.vectors.lanes
        split_rows = rows < self.layer.rows
        _, strip_columns = self._strip_shape(rows, split_rows)
        chunk = self._chunk(rows, split_rows)
        whole, rest = divmod(self.channels, tile.width * lanes)
        return self.render(
            "gemm.c.j2",
            self._packed(tile),
            k=self,
            dot=self.dot,
            window=window,
            x=self.x,
            y=self.layer.output,
            pixels=tile.pixels,
            short_calls=split and self.is_flat and tile.pixels > self.columns,
            panels=[
                (count, size) for count, size in ((whole, tile.width * lanes), (1, rest)) if count and size
            ],
            chunk=chunk,
            strip_columns=strip_columns,
            passes=-(-chunk * (1 if self.is_flat else self.columns) // tile.pixels),
            prefetch=self.weights.nbytes > self.hardware.cache_bytes and not self.vectors.is_portable,
            has_offsets=bool(self.weight_offsets.any()),
        )

    def _packed(self, tile: Tile) -> list[Array]:
        """Weights as [group][panel][run][step][channel][depth], and parameters as [group][vector][column][lane]."""
        lanes, groups, dot = self.vectors.lanes, self.groups, self.dot
        filters = self.weights.value.reshape(groups, self.channels, self.runs, self.run)
        bias = self.bias.value
        columns = []
        if not self.is_float:
            offsets = np.broadcast_to(self.weight_offsets, bias.shape)
            sums = filters.sum(axis=(2, 3), dtype=np.int64).ravel() - offsets * self.runs * self.run
            bias = (bias - (self.x.zero_point + dot.offset) * sums).astype(INT32)
            if offsets.any():
                # The places that fill a run's last lane must come to zero once the offset is taken off.
                filling = np.broadcast_to(
                    offsets.reshape(groups, -1, 1, 1), (*filters.shape[:3], -self.run % dot.depth)
                )
                filters = np.concatenate([filters, filling.astype(filters.dtype)], axis=3)
                paired = np.repeat(offsets.astype(INT16), 2).view(INT32)
                columns = [(paired if dot.name == "dot16" else offsets.astype(INT32))[:, None]]
        filters = padded(padded(filters, 3, dot.depth), 1, lanes).reshape(
            groups, -1, self.runs * self.steps, dot.depth
        )
        packed = np.empty(filters.size, filters.dtype)
        at = 0
        for group in filters:
            for start in range(0, len(group), tile.width * lanes):
                panel = group[start : start + tile.width * lanes].swapaxes(0, 1)
                packed[at : at + panel.size].reshape(panel.shape)[:] = panel
                at += panel.size
        table = np.concatenate([self.epilogue.parameters(bias), *columns], axis=1).reshape(
            groups, self.channels, -1
        )
        table = np.pad(table, [(0, 0), (0, -self.channels % lanes), (0, 0)], mode="edge")
        return [packed, table.reshape(-1, lanes, table.shape[-1]).swapaxes(1, 2)]
