"""Convolutions and dense layers as matrix products over register tiles of pixels by channels.

This is the driver. It copies a few input rows at a time into a *strip* of scratch, padded and in the type that
the dot product reads. There each row of the window is one *run* of elements, so no im2col matrix is built. An
input that already has that form needs no strip. Each *panel* of packed weights then passes over the strip, and
the instruction set's microkernel computes one tile at a time, in *steps* of one dot product.
"""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from edgesmith.codegen import templates
from edgesmith.codegen.kernel import Code
from edgesmith.ir import Array, Op, Window, ops
from edgesmith.ir.tensor import INT32
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.layer_rules import constant_parameters, window_2d
from edgesmith.kernels.packing import by_vector, pack, pack_panels, padded
from edgesmith.kernels.rules import Rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.cpu.hardware import CpuHardware
from edgesmith.targets.cpu.isa.records import DotProduct, VectorIsa
from edgesmith.targets.cpu.kernels.base import CpuKernel, float32_int8_or_int16, weight_type

TILE_MACROS = Path(__file__).parents[1] / "isa" / "tile.j2"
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
    )

    def __init__(self, layer: Layer, hardware: CpuHardware) -> None:
        self.contraction = contraction = Contraction.of(layer.head)
        super().__init__(layer, hardware)
        self.x, self.weights, self.window = contraction.x, contraction.weights, contraction.window
        self.groups, self.depth, self.channels = contraction.groups, contraction.depth, contraction.channels
        # Pointwise layers see the image as one row of pixels.
        self.is_flat = self.window == Window.of((1, 1))
        self.row_pixels = layer.row_size // contraction.outputs
        self.columns = self.row_pixels if self.is_flat else layer.output.shape[2]
        # Whether a whole row of the window is one run. Otherwise each tap is.
        self.runs_join = self.groups == 1 and self.window.dilations[1] == 1
        self.run = self.depth * (self.window.size[1] if self.runs_join else 1)
        self.runs = self.window.taps * self.depth // self.run
        dot = self._dot_product(self.vectors)
        assert dot
        self.dot = dot
        # The sums of a pixel's activations cost as much as one more vector of weights.
        self.totals = int(dot.sums_activations and contraction.has_weight_zero_points)
        # A run that does not fill its last step reads on, against zero weights, so the strip has spare bytes.
        self.spare_bytes = max(dot.depth * dot.activations.itemsize, 4) if self.run % dot.depth else 0
        self.has_strip = bool(dot.convert or self.spare_bytes or self.window.is_padded)
        self.steps = -(-self.run // dot.depth)
        # Where one instruction does a whole step, only a full tile hides its latency. Narrow rows would waste
        # part of one, so there tiles wrap from the end of a row into the next.
        long_sums = self.runs * self.steps >= 32 and dot.instructions == 1
        full = self.vectors.tiles.wrapped_pixels
        self.wraps = (
            long_sums and not self.is_flat and full < self.columns < full**2 and self.columns % full > 0
        )
        self._tiles: dict[int, list[Tile]] = {}
        self.vectors = self._tile(layer.rows).vectors
        self.label = f"{self.vectors.name} {self.dtype} gemm" + (dot.note and f" ({dot.note})")

    def _dot_product(self, vectors: VectorIsa) -> DotProduct | None:
        return vectors.dot_product(self.dtype, self.contraction.has_weight_zero_points)

    def runs_on(self, vectors: VectorIsa) -> bool:
        return self._dot_product(vectors) is not None

    def _line(self, rows: int) -> int:
        """The pixels along which tiles are laid."""
        if self.wraps:
            return self.columns * self._chunk(rows, rows < self.layer.rows)
        return self.columns * rows if self.is_flat else self.columns

    def _tile(self, rows: int) -> Tile:
        """The first call chooses among the vector ISAs that have this dot product, and later ones keep to it."""
        line = self._line(rows)
        if line not in self._tiles:
            alike = [vectors for vectors in self.available if self._dot_product(vectors) == self.dot]
            candidates = [self.vectors] if self._tiles else alike
            tiles = [tile for vectors in candidates for tile in self._fitting_tiles(vectors, line)]
            tiles.sort(key=lambda tile: self._line_cycles(tile, line))
            self._tiles[line] = [tile for tile in tiles if tile.vectors is tiles[0].vectors]
        return self._tiles[line][self.variant % len(self._tiles[line])]

    def _fitting_tiles(self, vectors: VectorIsa, line: int) -> list[Tile]:
        limits = vectors.tiles
        most_pixels = limits.wrapped_pixels if self.wraps else min(line, limits.pixels)
        return [
            Tile(vectors, pixels, width)
            for width in range(1, min(-(-self.channels // vectors.lanes), limits.width) + 1)
            for pixels in range(1, most_pixels + 1)
            if pixels * width + (width if pixels > 1 else 1) + self.totals * (pixels + 1)
            <= limits.registers - limits.reserved
        ]

    def _line_cycles(self, tile: Tile, line: int) -> float:
        """A step of a tile is bound by its arithmetic, its loads, or the latency of one accumulator."""
        vectors, dot = tile.vectors, self.dot

        def panel(width: int) -> float:
            sums = tile.pixels * (width + self.totals)
            arithmetic = (
                sums * max(dot.instructions * vectors.cycles, 0.5)
                + width * dot.load_instructions * vectors.cycles
            )
            loads = (tile.pixels + width) * vectors.load_cycles
            step = max(arithmetic, loads, vectors.latency if dot.instructions == 1 else 1) + 0.3
            if vectors.in_order:
                step = max(step, arithmetic + width * vectors.cycles + (tile.pixels + 3) * 0.5)
            finish = sums * self.epilogue.instructions * vectors.cycles + 4 * width + 10
            return self.runs * (self.steps * step + 2) + finish if width else 0

        whole, rest = divmod(-(-self.channels // vectors.lanes), tile.width)
        return -(-line // tile.pixels) * self.groups * (whole * panel(tile.width) + panel(rest))

    @property
    def _pixel_bytes(self) -> int:
        """In the strip."""
        return self.x.shape[-1] * self.dot.activations.itemsize

    def _chunk(self, rows: int, split: bool) -> int:
        """How many pixels of a flat layer, or output rows of another, pass over the weights together.

        Weights that fit the cache can be read again for every few pixels, which keeps the strip small.
        """
        cache, pixel_bytes = self.hardware.cache_bytes, self._pixel_bytes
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
        shape = self._strip_shape(rows, rows < self.layer.rows)
        return math.prod(shape) * self._pixel_bytes + self.spare_bytes if self.has_strip else 0

    def cost(self, rows: int) -> float:
        split = rows < self.layer.rows
        line, chunk = self._line(rows), self._chunk(rows, split)
        lines = self.row_pixels * rows / line
        chunks = math.ceil(self.row_pixels * rows / (chunk if self.is_flat else chunk * self.columns))
        copying = self._strip_bytes(rows) / (4 * self.vectors.lanes) * 3 * self.vectors.cycles
        arithmetic = lines * self._line_cycles(self._tile(rows), line)
        return arithmetic + chunks * (copying + 10) + self.fetch_cycles(self.weights.nbytes, chunks)

    def fetch_cycles(self, size: int, times: int) -> float:
        """The cycles spent waiting for weights that do not stay in the core's cache."""
        return times * size / FETCHED_BYTES_PER_CYCLE if size > self.hardware.cache_bytes else 0

    def code(self, rows: int, split: bool) -> Code:
        tile, split_rows = self._tile(rows), rows < self.layer.rows
        chunk, (_, strip_columns) = self._chunk(rows, split_rows), self._strip_shape(rows, split_rows)
        # Elements from one row of the source to the next.
        pitch = (
            0 if self.is_flat else self.x.shape[-1] * (strip_columns if self.has_strip else self.x.shape[2])
        )
        # The next panel is prefetched in equal parts by the tiles that use this one.
        chunk_tiles = -(-chunk * (1 if self.is_flat else self.columns) // tile.pixels)
        prefetches = self.vectors.prefetches and self.weights.nbytes > self.hardware.cache_bytes
        prefetch_parts = chunk_tiles if prefetches and chunk_tiles > 1 else 0
        panel, table = tile.width * self.vectors.lanes, self._packed_parameters()
        whole, rest = divmod(self.channels, panel)
        return self.render(
            "gemm.c.j2",
            [self._packed_weights(panel), table],
            k=self,
            dot=self.dot,
            window=self.window,
            x=self.x,
            y=self.layer.output,
            pixels=tile.pixels,
            short_calls=split and self.is_flat and tile.pixels > self.columns,
            panels=[(count, size) for count, size in ((whole, panel), (1, rest)) if count and size],
            chunk=chunk,
            strip_columns=strip_columns,
            pitch=pitch,
            prefetches=prefetch_parts > 0,
            table_columns=table.shape[1],
            microkernel=functools.partial(self._microkernel, pitch, prefetch_parts, table.shape[1]),
        )

    def _microkernel(
        self, pitch: int, prefetch_parts: int, table_columns: int, offsets: list[int | str], width: int
    ) -> str:
        """The C code of one tile, whose pixels lie at these offsets. isa/tile.j2 explains the values."""
        window = self.window
        loops = [
            ("ky", window.size[0], pitch * window.dilations[0]),
            ("kx", 1 if self.runs_join else window.size[1], self.x.shape[-1] * window.dilations[1]),
        ]
        step_bytes = width * self.vectors.lanes * self.dot.depth * self.weights.dtype.itemsize
        return templates.render(
            self.dot.microkernel,
            **self.template_values,
            tile_macros=templates.load(TILE_MACROS),
            dot=self.dot,
            height=len(offsets),
            width=width,
            offsets=offsets,
            loops=[(name, count, stride) for name, count, stride in loops if count > 1],
            steps=self.steps,
            prefetch_bytes=prefetch_parts and -(-step_bytes // prefetch_parts),
            table_columns=table_columns,
            has_zero_points=self.contraction.has_weight_zero_points,
        )

    def _packed_weights(self, panel: int) -> Array:
        """[group][panel][run][step][channel][depth]. The last step of a run is filled with the zero point."""
        contraction, depth = self.contraction, self.dot.depth
        filters = contraction.filters.reshape(-1, self.runs, self.run)
        filters = padded(filters, 2, depth, contraction.weight_zero_points[:, None, None])
        groups = padded(filters.reshape(self.groups, self.channels, -1), 1, self.vectors.lanes)
        panels = [
            packed
            for group in groups
            for packed in pack_panels(group, panel, lambda channel, at: (at // depth, channel, at % depth))
        ]
        return np.concatenate(panels, axis=None)

    def _packed_parameters(self) -> Array:
        """[vector of a group][column][lane]: the epilogue's columns, then any zero points of the weights."""
        contraction, lanes = self.contraction, self.vectors.lanes
        table = self.epilogue.parameters(contraction.folded_bias(self.dot.offset))
        if contraction.has_weight_zero_points:
            # To be subtracted from a lane's weights, a zero point is repeated for each of them.
            copies = self.dot.depth if self.dot.subtract else 1
            zero_points = np.repeat(contraction.weight_zero_points.astype(f"i{4 // copies}"), copies)
            table = np.column_stack([table, zero_points.view(INT32)])
        groups = table.reshape(self.groups, self.channels, -1)
        # Spare lanes repeat the last channel, so that their shifts are in range.
        table = padded(groups, 1, lanes, groups[:, -1:]).reshape(-1, table.shape[1])
        return pack(table, by_vector(lanes))
