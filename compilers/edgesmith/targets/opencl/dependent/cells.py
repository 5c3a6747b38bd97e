"""Describes a kernel as a grid of cells over an image, if each job computes a few channels of one cell."""

from dataclasses import dataclass, replace

import numpy as np

from edgesmith.ir import Array, Span, Tensor, Window, ops
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.gemm import SumKernel
from edgesmith.targets.opencl.kernels.loops import LoopKernel, loop_kernels
from edgesmith.targets.opencl.kernels.window import WindowKernel
from edgesmith.targets.opencl.kernels.winograd import InputTransform, OutputTransform

Pair = tuple[int, int]  # down, across


@dataclass(frozen=True)
class Cells:
    """Jobs are numbered by picture, row of cells, cell, and vector of channels."""

    kernel: WindowKernel | SumKernel | InputTransform | OutputTransform | LoopKernel
    counts: Pair
    channels: int
    width: int  # of a job, in channels
    loads: int  # of a job
    stores: int
    pixels: Pair | None = None  # that a cell writes, if the output is an image
    source: str = ""  # the view of the image that it reads, if any
    spans: tuple[Span, Span] = (Span(1), Span(2))  # which of that image's pixels a cell reads

    def jobs(self, picture: int, rows: range, columns: range, channels: range) -> Array:
        cells = (picture * self.counts[0] + np.array(rows)[:, None]) * self.counts[1] + np.array(columns)
        vectors = np.array(channels[:: self.width]) // self.width
        return np.ravel(cells[..., None] * (self.channels // self.width) + vectors)


def is_image(tensor: Tensor) -> bool:
    return tensor.rank == 4 and tensor.size > 0


def cells_of(kernel: Kernel, context: Context) -> Cells | None:
    layer = kernel.layers[0]
    if (
        len(kernel.layers) > 1
        or kernel.can_fail
        or not layer.head.inputs
        or not is_image(layer.head.inputs[0])
    ):
        return None
    if isinstance(kernel, WindowKernel):
        window, run = kernel.image.window, kernel.pixels
        down, across = _spans(window)
        across = replace(across, extent=across.extent + (run - 1) * across.stride, stride=run * across.stride)
        counts, loads = (kernel.image.out_height, kernel.runs), window.size[0] * across.extent
        return Cells(kernel, counts, kernel.channels, kernel.width, loads, run, (1, run), "x", (down, across))
    if isinstance(kernel, InputTransform | OutputTransform):
        tiling, size, places = kernel.winograd.tiling, kernel.winograd.size, kernel.winograd.span**2
        grid = Cells(
            kernel, (tiling.out_height, tiling.out_width), kernel.channels, kernel.width, places, places
        )
        if isinstance(kernel, InputTransform):
            return replace(grid, source="x", spans=_spans(tiling.window))
        return replace(grid, stores=size**2, pixels=(size, size))
    if isinstance(kernel, SumKernel) and is_image(layer.output):
        _, height, width, channels = layer.output.shape
        return Cells(kernel, (height, width), channels, kernel.width, kernel.parts.shape[1], 1, (1, 1))
    return _pool_cells(kernel, context) if isinstance(kernel, LoopKernel) else None


def _pool_cells(kernel: LoopKernel, context: Context) -> Cells | None:
    layer = kernel.layers[0]
    op, image = layer.head.op, layer.head.inputs[0]
    if isinstance(op, ops.AveragePool):
        window = op.window
    elif isinstance(op, ops.Reduce) and op.axes == (1, 2):
        window = Window.of(image.shape[1:3])
    else:
        return None
    # Unoptimised, and for a GPU, a job is one element of the output and needs no team.
    plain = replace(
        context,
        hardware=context.hardware.model_copy(update={"kind": "gpu"}),
        options=context.options.model_copy(update={"optimize": False}),
    )
    (single,) = loop_kernels(layer, plain)
    if not isinstance(single, LoopKernel) or single.count != layer.output.size or image.is_constant:
        return None
    _, height, width, channels = layer.output.shape
    return Cells(single, (height, width), channels, 1, window.taps, 1, (1, 1), "x0", _spans(window))


def _spans(window: Window) -> tuple[Span, Span]:
    return window.span(1), window.span(2)
