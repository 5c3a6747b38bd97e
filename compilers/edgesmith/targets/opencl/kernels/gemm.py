"""The kernels of a tiled matrix product: the product itself, and the sum of its parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Array, DType, Tensor
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.kernels.packing import Index, pack, padded
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Constant, JobKernel, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.epilogue import Epilogue
from edgesmith.targets.opencl.kernels.family import widest
from edgesmith.targets.opencl.kernels.norm import NormedLayer
from edgesmith.targets.opencl.kernels.tiles import ROW_PAD, Product, Tiles
from edgesmith.targets.opencl.ranges.spans import covering
from edgesmith.targets.opencl.views import View, cl_type

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Matrices:
    """Centred weights, made on demand as [batches, depth, columns]."""

    make: Callable[[], Array]
    dtype: DType


class ProductKernel(Kernel):
    """`result` is an epilogue, or a scratch tensor for the bare sums: [rows, parts, channels]."""

    family = "product"
    first_row = ""  # an expression, where a kernel that inlines this one places the tile itself
    takes_half = True
    reuse = 32

    def __init__(
        self,
        layer: Layer,
        product: Product,
        tiles: Tiles,
        factors: tuple[Tensor, Tensor | Matrices],
        result: Epilogue | Tensor,
        context: Context,
    ) -> None:
        self.norm = layer.norm if isinstance(layer, NormedLayer) else None
        super().__init__(*filter(None, (self.norm, layer)))
        self.product, self.tiles, self.result, self.context = product, tiles, result, context
        self.left, self.right = factors
        self.groups, self.items = math.prod(tiles.grid(product)), tiles.items
        self.local_bytes = tiles.local_bytes_for(product)
        self.has_barrier = self.local_bytes > 0
        self.macs, self.registers = layer.head.macs, tiles.registers
        self.part_depth = tiles.part_depth(product)
        if context.liveness and (rows := _live_rows(layer, product, context)):
            self.live = covering(rows, tiles.height, math.prod(tiles.grid(product)[1:]))
        # The columns of a tile's packed weights. Those of a lone tile are not padded to its breadth.
        whole = -(-product.columns // tiles.width) * tiles.width
        self.panel = tiles.breadth if tiles.mma else min(tiles.breadth, whole)
        # Of the whole output's rows.
        self.channels = product.columns * (product.batches if product.grouped else 1)
        if isinstance(result, Epilogue):
            result.bind(self)
        else:
            self.outputs["y"] = result
        for name, factor in (("left", self.left), ("right", self.right)):
            if isinstance(factor, Matrices):
                self.constants[name] = self._packed(factor)
            else:
                self.read(name, factor)
        if context.hardware.kind == "cpu" and product.image and product.image.window.is_padded:
            zeros = np.full(product.channels, self.left.zero_point, self.left.dtype)
            self.constants["padding"] = Constant.of(zeros)

    def _packed(self, weights: Matrices) -> Constant:
        """[batches, column tiles, depth, breadth], padded with zeros, so that a group reads one run.

        For the tensor cores, each step of the depth is in the order of the lanes that load it.
        """
        product, breadth, step = self.product, self.panel, self.product.mma_depth
        depth = self.tiles.parts * self.part_depth

        def layout(batch: Index, at: Index, column: Index) -> tuple[Index, ...]:
            if not self.tiles.mma:
                return batch, column // breadth, at, column % breadth
            lanes = column % 16 // 4, column % 2, at % step
            return batch, column // breadth, at // step, column % breadth // 16, column % 4 // 2, *lanes

        def make() -> Array:
            return pack(padded(weights.make().astype(weights.dtype, copy=False), 1, depth), layout)

        return Constant(product.batches * self.tiles.grid(product)[3] * depth * breadth, weights.dtype, make)

    def body(self, views: Views) -> str:
        tiles, product = self.tiles, self.product
        is_cpu, is_float = self.context.hardware.kind == "cpu", self.left.dtype == FLOAT
        method = "cpu" if is_cpu else "mma" if tiles.mma else "staged" if tiles.stage else "direct"
        return render(
            FOLDER / f"gemm_{method}.cl.j2",
            kernel=self,
            views=views,
            p=product,
            t=tiles,
            image=product.image,
            grid=tiles.grid(product),
            is_cpu=is_cpu,
            is_float=is_float,
            in_halves=is_float and self.context.options.float16,
            kind="float" if is_float else "int",
            right_zero_point=self.right.zero_point if isinstance(self.right, Tensor) else 0,
            store_width=widest(product.columns, tiles.width),
            ROW_PAD=ROW_PAD,
            View=View,
            cl_type=cl_type,
        )

    def norm_text(self, views: Views) -> str:
        """Leaves a factor for each row of the tile in `es_factors`."""
        if not self.norm:
            return ""
        product, tiles = self.product, self.tiles
        most = min(max(tiles.items // tiles.height, 1), 16)
        return render(
            FOLDER / "norm.cl.j2",
            op=self.norm.head.op,
            left=views["left"],
            p=product,
            t=tiles,
            width=product.load_width,
            team=max(n for n in range(1, most + 1) if product.depth // product.load_width % n == 0),
            factors_at=self.local_bytes - 4 * tiles.height,
            FLOAT=FLOAT,
        )

    def has_pointers(self, views: Views) -> bool:
        """Whether rows of the left factor can be reached by a pointer that may also point to the padding."""
        return type(views["left"]) is View and views["left"].space == "global"

    def store(self, views: Views, totals: str, width: int) -> str:
        """Of sums at `row` and `column` of this group's batch."""
        product = self.product
        totals += " * es_factors[row - first_row]" * product.normed
        row = "row" if product.grouped else f"(batch * {product.rows} + row)"
        channel = f"batch * {product.columns} + column" if product.grouped else "column"
        if isinstance(self.result, Epilogue):
            return self.result.store(views, totals, row, channel, width)
        return views["y"].store(
            f"({row} * {self.tiles.parts} + part) * {self.channels} + {channel}", totals, width
        )

    def accesses(self, group: int, first_row: int | None = None) -> list[MemoryAccess]:
        product, tiles = self.product, self.tiles
        row_tile, batch, part, column_tile = map(int, np.unravel_index(group, tiles.grid(product)))
        first_row = row_tile * tiles.height if first_row is None else first_row
        rows = np.arange(first_row, min(first_row + tiles.height, product.rows))[:, None]
        columns = np.arange(
            column_tile * tiles.breadth, min((column_tile + 1) * tiles.breadth, product.columns)
        )
        low, high = part * self.part_depth, min((part + 1) * self.part_depth, product.depth)
        if product.right_step is None:
            panel = (batch * tiles.grid(product)[3] + column_tile) * tiles.parts + part
            depth = self.part_depth if tiles.stage or tiles.mma else high - low
            right = MemoryAccess.of(
                "right", False, np.array(panel * self.part_depth * self.panel), depth * self.panel
            )
        else:
            starts = batch * product.right_step + np.arange(low, high) * product.columns + columns[0]
            right = MemoryAccess.of("right", False, starts, len(columns))
        reads = [
            *self._left_accesses(rows, batch, *((0, product.depth) if self.norm else (low, high))),
            right,
        ]
        if product.grouped:
            columns = columns + batch * product.columns
        else:
            rows = rows + batch * product.rows
        if isinstance(self.result, Epilogue):
            return reads + self.result.accesses(self, rows, columns)
        return [
            *reads,
            MemoryAccess.of(
                "y", True, (rows * tiles.parts + part) * self.channels + columns[0], len(columns)
            ),
        ]

    def _left_accesses(self, rows: Array, batch: int, low: int, high: int) -> list[MemoryAccess]:
        product, channels = self.product, self.product.channels
        taps = np.arange(low // channels, (high - 1) // channels + 1)
        first, stop = np.maximum(low - taps * channels, 0), np.minimum(high - taps * channels, channels)
        pixels, inside = product.image.pixels(rows, taps) if product.image else (rows, rows >= 0)
        starts = pixels * product.pitch + batch * product.left_step + first
        left = MemoryAccess.of(
            "left", False, starts[inside], np.broadcast_to(stop - first, starts.shape)[inside]
        )
        pads = "padding" in self.constants and not inside.all()
        return [left, MemoryAccess.of("padding", False, np.array(0), channels)] if pads else [left]


class SumKernel(JobKernel):
    """Adds up the parts of a split reduction, [rows, parts, channels], and finishes them."""

    family = "sum of parts"
    takes_half = True

    def __init__(self, layer: Layer, parts: Tensor, epilogue: Epilogue, context: Context) -> None:
        super().__init__(layer)
        self.parts, self.epilogue = parts, epilogue
        self.epilogue.bind(self)
        self.inputs["parts"] = parts
        self.width = widest(parts.shape[2], 4)
        self.count = layer.output.size // self.width
        self.items = min(128, context.hardware.max_work_items)
        self.groups = -(-self.count // self.items)
        first, stop = (end * (parts.shape[2] // self.width) for end in context.live_rows(layer.output))
        self.live = covering(Extent(first, stop), self.items)

    def body(self, views: Views) -> str:
        kind = cl_type(self.parts.dtype, self.width)
        return render(FOLDER / "gemm_sum.cl.j2", kernel=self, views=views, kind=kind)

    def job_accesses(self, jobs: Array) -> list[MemoryAccess]:
        _, parts, channels = self.parts.shape
        rows, columns = np.divmod(np.ravel(jobs[:, None] * self.width + np.arange(self.width)), channels)
        starts = (rows * parts + np.arange(parts)[:, None]) * channels + columns
        return [MemoryAccess.of("parts", False, starts), *self.epilogue.accesses(self, rows, columns)]


def _live_rows(layer: Layer, product: Product, context: Context) -> Extent | None:
    """Of each batch. None for all, as in a product of transformed tiles."""
    y = layer.output
    if not product.grouped:
        return context.box(y)[-2]
    rows = context.live_rows(y)
    return None if rows == (0, y.size // y.shape[-1]) else rows


def product_kernels(
    layer: Layer,
    product: Product,
    tiles: Tiles,
    factors: tuple[Tensor, Tensor | Matrices],
    epilogue: Epilogue,
    context: Context,
) -> list[Kernel]:
    if tiles.parts == 1:
        return [ProductKernel(layer, product, tiles, factors, epilogue, context)]
    channels = layer.output.shape[-1]
    parts = scratch(layer, "parts", (layer.output.size // channels, tiles.parts, channels))
    return [
        ProductKernel(layer, product, tiles, factors, parts, context),
        SumKernel(layer, parts, epilogue, context),
    ]


def scratch(layer: Layer, role: str, shape: tuple[int, ...]) -> Tensor:
    dtype = FLOAT if layer.head.output.dtype == FLOAT else INT32
    return replace(layer.output, name=f"{role} of {layer.output.name}", shape=shape, dtype=dtype, quant=None)
