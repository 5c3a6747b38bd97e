"""Depthwise convolutions and max pools: each item slides a window over a few pixels of a vector of channels."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Array, ops
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.contraction import Contraction
from edgesmith.kernels.layer_rules import constant_parameters, one_filter_per_channel
from edgesmith.kernels.packing import pack
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Constant, JobKernel, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.epilogue import Epilogue
from edgesmith.targets.opencl.kernels.family import Family, Schedule, narrow_inputs, planar_window, widest
from edgesmith.targets.opencl.kernels.image import Image
from edgesmith.targets.opencl.kernels.product import computed_input
from edgesmith.targets.opencl.kernels.weights import stored_dtype
from edgesmith.targets.opencl.ranges.spans import covering, flat_span

TEMPLATE = Path(__file__).with_name("window.cl.j2")


@rule()
def narrow_window(layer: Layer) -> str | None:
    """windows of at most 15 columns."""
    columns = Image.of(layer.head).window.size[1]
    return f"{columns} columns" if columns > 15 else None


class WindowFamily(Family):
    name = "window"
    heads = (ops.Conv, ops.MaxPool)
    rules = (
        narrow_inputs,
        planar_window,
        computed_input,
        constant_parameters,
        one_filter_per_channel,
        narrow_window,
    )

    def candidates(self) -> Sequence[Schedule]:
        hardware, output, image = self.context.hardware, self.layer.output, Image.of(self.layer.head)
        width, columns = widest(output.shape[-1], hardware.vector_width), image.out_width
        # Longer runs of pixels save loads, while there are still enough work-items to hide their latency.
        work = output.size * (1 + (image.window.taps >= 25))
        best = 4 if hardware.kind == "cpu" else 1 + (work >= width * 1024 * hardware.compute_units)
        pixels = sorted((n for n in (1, 2, 4, 7) if n <= columns), key=lambda n: abs(n - best))
        items = dict.fromkeys(min(n, hardware.max_work_items) for n in (128, 64, 256))
        return [
            {"pixels": n, "width": width, "items": count} for count, n in itertools.product(items, pixels)
        ]

    def kernels(self, schedule: Schedule) -> list[Kernel]:
        return [WindowKernel(self.layer, schedule, self.context)]


class WindowKernel(JobKernel):
    family = "window"
    takes_half = True

    def __init__(self, layer: Layer, schedule: Schedule, context: Context) -> None:
        super().__init__(layer)
        head = layer.head
        self.image, self.epilogue, self.channels = Image.of(head), Epilogue(layer), layer.output.shape[-1]
        self.pixels, self.width, self.items = schedule["pixels"], schedule["width"], schedule["items"]
        self.runs = -(-self.image.out_width // self.pixels)  # in a row
        self.count = self.image.count * self.image.out_height * self.runs * self.channels // self.width
        self.groups, self.macs = -(-self.count // self.items), head.macs
        lines = flat_span(context.box(layer.output)[:2], layer.output.shape[:2])
        first, stop = (end * (self.runs * self.channels // self.width) for end in lines)
        self.live = covering(Extent(first, stop), self.items)
        self._is_cpu = context.hardware.kind == "cpu"
        self.epilogue.bind(self)
        self.inputs["x"] = head.inputs[0]
        if isinstance(head.op, ops.Conv):
            contraction = Contraction.of(head)
            dtype = stored_dtype(contraction, context.options.float16)
            self.constants["filters"] = Constant(
                contraction.weights.size,
                dtype,
                lambda: pack(
                    contraction.centred().astype(dtype), lambda channel, tap, depth: (tap, channel, depth)
                ),
            )

    def body(self, views: Views) -> str:
        x, window = self.inputs["x"], self.image.window
        # The input columns of a run, each with the output pixels and taps that read it.
        columns: dict[int, list[tuple[int, int]]] = {}
        for pixel, tap in itertools.product(range(self.pixels), range(window.size[1])):
            columns.setdefault(pixel * window.strides[1] + tap * window.dilations[1], []).append((pixel, tap))
        return render(
            TEMPLATE,
            kernel=self,
            views=views,
            columns=sorted(columns.items()),
            is_float=x.dtype == FLOAT,
            is_pool="filters" not in self.constants,
            least="-INFINITY" if x.dtype == FLOAT else np.iinfo(x.dtype).min,
            zero_point=x.zero_point if "filters" in self.constants else 0,
            unrolls=not self._is_cpu and window.size[0] <= 7,
        )

    def job_accesses(self, jobs: Array) -> list[MemoryAccess]:
        image, taps = self.image, np.arange(self.image.window.taps)
        runs, channels = np.divmod(jobs[:, None] * self.width, self.channels)
        columns = runs % self.runs * self.pixels + np.arange(self.pixels)
        stored = columns < image.out_width
        places = (runs // self.runs * image.out_width + columns)[stored][:, None]
        channels = np.broadcast_to(channels, stored.shape)[stored][:, None]
        pixels, inside = image.pixels(places, taps)
        reads = [MemoryAccess.of("x", False, (pixels * self.channels + channels)[inside], self.width)]
        if "filters" in self.constants:
            reads.append(MemoryAccess.of("filters", False, taps * self.channels + channels, self.width))
        return reads + self.epilogue.accesses(self, places, channels + np.arange(self.width))
