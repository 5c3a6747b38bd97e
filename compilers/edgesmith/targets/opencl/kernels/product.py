"""Convolutions, dense layers and matrix products, as implicit matrix products."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, DType, ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.demand import whole
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.findings import shapes_of, typed
from edgesmith.kernels.layer_rules import constant_parameters
from edgesmith.kernels.rules import rule
from edgesmith.limits import MAX_TENSOR_BYTES
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.dependent.derived import Alternatives
from edgesmith.targets.opencl.hardware import OpenClHardware
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.chain import chain_items, is_tiny
from edgesmith.targets.opencl.kernels.epilogue import Epilogue
from edgesmith.targets.opencl.kernels.family import Family, Schedule, narrow_inputs, planar_window
from edgesmith.targets.opencl.kernels.gemm import Matrices, ProductKernel, product_kernels, scratch
from edgesmith.targets.opencl.kernels.image import Image
from edgesmith.targets.opencl.kernels.norm import NormedLayer
from edgesmith.targets.opencl.kernels.tiles import Product, Tiles, chain_tiles, ranked_tiles
from edgesmith.targets.opencl.kernels.weights import stored_dtype
from edgesmith.targets.opencl.kernels.winograd import POINTS, InputTransform, OutputTransform, Winograd
from edgesmith.targets.opencl.ranges.spans import only_if
from edgesmith.targets.opencl.views import HALF

# With fewer channels, Winograd's transforms cost more than they save.
_LEAST_WINOGRAD_CHANNELS = 32
# A run is short if it has no more than one in this many of the rows.
_SHORT_SHARE = 8
# Estimated cycles of the two transforms: to launch them, and for each element of their scratch on a compute unit.
_TRANSFORM_CYCLES = {"gpu": (16000, 0.54), "cpu": (30000, 1.5)}


@rule()
def computed_input(layer: Layer) -> str | None:
    """an input that is not constant, except in MatMul."""
    x = layer.head.inputs[0]
    return typed(x) if x.is_constant and not isinstance(layer.head.op, ops.MatMul) else None


@rule()
def whole_batches(layer: Layer) -> str | None:
    """factors that each have all of the result's leading axes, or none."""
    head = layer.head
    batches = math.prod(head.output.shape[:-2])
    if isinstance(head.op, ops.MatMul) and any(
        math.prod(x.shape[:-2]) not in (1, batches) for x in head.inputs
    ):
        return shapes_of(head.inputs)
    return None


class ProductFamily(Family):
    """A schedule is `Tiles`, and `winograd`: the size of its output tiles, or 0 for none."""

    name = "product"
    heads = (ops.Conv, ops.Dense, ops.MatMul)
    rules = (narrow_inputs, planar_window, computed_input, constant_parameters, whole_batches)

    @property
    def key(self) -> str:
        return super().key + " normed" * self.product.normed

    @functools.cached_property
    def contraction(self) -> Contraction:
        layer = self.layer
        own = Contraction.of(layer.head)
        if not isinstance(layer, NormedLayer):
            return own
        assert own.bias
        weights, bias = layer.folded()
        folded = replace(own.weights, data=weights.reshape(own.weights.shape))
        return replace(own, x=layer.source, weights=folded, bias=replace(own.bias, data=bias))

    @functools.cached_property
    def weight_dtype(self) -> DType:
        return stored_dtype(self.contraction, self.context.options.float16)

    @functools.cached_property
    def product(self) -> Product:
        product = replace(self._shape(), normed=isinstance(self.layer, NormedLayer))
        if self.context.hardware.mma and product.right_step is None and self.weight_dtype in (FLOAT, HALF):
            return replace(product, mma_depth=64 // self.weight_dtype.itemsize)
        return product

    def _shape(self) -> Product:
        head, contraction = self.layer.head, self.contraction
        left, right, columns, depth = (
            contraction.x,
            contraction.weights,
            contraction.channels,
            contraction.depth,
        )
        rows = head.output.size // contraction.outputs
        if isinstance(head.op, ops.Conv):
            image, groups = Image.of(head), contraction.groups
            window, taps = None if image.is_pointwise else image, contraction.window.taps
            return Product(rows, columns, taps * depth, groups * depth, groups, depth, image=window)
        if isinstance(head.op, ops.Dense) or right.size == depth * columns:
            return Product(rows, columns, depth, depth, right_step=None if right.is_constant else 0)
        height = left.shape[-2]
        left_step = height * depth if left.size > height * depth else 0
        return Product(
            height, columns, depth, depth, rows // height, left_step, depth * columns, grouped=False
        )

    def candidates(self) -> Sequence[Schedule]:
        context, layer = self.context, self.layer
        if chain_items(context) and is_tiny(
            layer.head.macs, [layer.output, *(x.tensor for x in layer.operands)]
        ):
            return [
                {**chain_tiles(self.product, chain_items(context), context.hardware)._asdict(), "winograd": 0}
            ]
        return _ranked(self.product, self._winograd_sizes(), context.hardware, not context.low_memory)

    def kernels(self, schedule: Schedule) -> list[Kernel]:
        layer, product, context = self.layer, self.product, self.context
        tiles = Tiles(*(schedule[name] for name in Tiles._fields))
        if product.image and schedule["winograd"]:
            return self._winograd_kernels(Winograd(product.image, schedule["winograd"]), tiles)
        contraction = self.contraction
        right = (
            Matrices(self._matrices, self.weight_dtype) if product.right_step is None else contraction.weights
        )
        epilogue = Epilogue(layer, bias=contraction.bias)
        kernels = product_kernels(layer, product, tiles, (contraction.x, right), epilogue, context)
        return self._with_short_form(kernels[0]) if isinstance(kernels[-1], ProductKernel) else kernels

    def _with_short_form(self, whole: Kernel) -> list[Kernel]:
        """Where a run chooses the rows, few of them get lower tiles on the same weights."""
        assert isinstance(whole, ProductKernel)
        product, tiles, context = self.product, whole.tiles, self.context
        rows, few = context.live_rows(self.layer.output), product.rows // _SHORT_SHARE
        is_short = sz.at_most(rows.stop - rows.first, few)
        if isinstance(is_short, int) or not (context.saves_launches and product.grouped and few):
            return [whole]

        def layout(each: Tiles) -> tuple[int, ...]:
            return each.items, each.breadth, each.width, each.parts, each.part_depth(product), bool(each.mma)

        ranked = ranked_tiles(replace(product, rows=few), context.hardware, False)
        low = next((each for _, each in ranked if layout(each) == layout(tiles)), tiles)
        if low.height >= tiles.height:
            return [whole]
        short = ProductKernel(self.layer, product, low, (whole.left, whole.right), whole.result, context)
        short.constants = whole.constants
        short.live, whole.live = (
            only_if(is_short, short.live_groups),
            only_if(1 - is_short, whole.live_groups),
        )
        return [Alternatives(short, whole)]

    def _matrices(self) -> Array:
        product = self.product
        return (
            self.contraction.centred().reshape(product.batches, product.columns, product.depth).swapaxes(1, 2)
        )

    def _winograd_sizes(self) -> tuple[int, ...]:
        product, image, weights = self.product, self.product.image, self.layer.head.inputs[1]
        if self.context.low_memory or not image or weights.dtype != FLOAT or product.batches > 1:
            return ()
        # A tile mixes its pixels, of which some may hold garbage.
        if self.context.box(self.layer.output) != whole(self.layer.output):
            return ()
        window = image.window
        if window.size not in ((3, 3), (5, 5)) or set(window.strides + window.dilations) != {1}:
            return ()
        if (
            min(product.channels, product.columns) < _LEAST_WINOGRAD_CHANNELS
            or not np.isfinite(weights.value).all()
        ):
            return ()
        # The scratch must be within reach of 32-bit offsets, and wide tiles magnify float16's rounding.
        if 16 * 9 * product.rows * max(product.channels, product.columns) > MAX_TENSOR_BYTES:
            return ()
        widest_span = 4 if self.context.options.float16 else len(POINTS) + 1
        return tuple(size for size in (2, 4) if size + window.size[0] - 1 <= widest_span)

    def _winograd_kernels(self, winograd: Winograd, tiles: Tiles) -> list[Kernel]:
        layer, context, weights = self.layer, self.context, self.layer.head.inputs[1]
        product = winograd.product(self.product)
        given = scratch(layer, "transformed input", (product.rows, product.batches, product.depth))
        made = scratch(layer, "transformed output", (product.rows, product.batches, product.columns))
        filters = Matrices(lambda: winograd.filters(weights.value), self.weight_dtype)
        middle = ProductKernel(layer, product, tiles, (given, filters), made, context)
        middle.family = "winograd product"
        return [
            InputTransform(layer, winograd, given, context),
            middle,
            OutputTransform(layer, winograd, made, context),
        ]


@functools.lru_cache(256)
def _ranked(
    product: Product, sizes: tuple[int, ...], hardware: OpenClHardware, may_split: bool
) -> list[Schedule]:
    found = [(cycles, 0, tiles) for cycles, tiles in ranked_tiles(product, hardware, may_split)]
    launches, per_element = _TRANSFORM_CYCLES[hardware.kind]
    for size in sizes:
        assert product.image
        middle = Winograd(product.image, size).product(product)
        elements = middle.rows * middle.batches * (middle.depth + middle.columns)
        transforms = launches + per_element * elements / hardware.compute_units
        found += [
            (cycles + transforms, size, tiles) for cycles, tiles in ranked_tiles(middle, hardware, False)
        ]
    return [{**tiles._asdict(), "winograd": size} for _, size, tiles in sorted(found)]
