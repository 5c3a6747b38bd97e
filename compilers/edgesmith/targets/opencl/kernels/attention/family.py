"""Chooses the forms of an attention layer."""

import itertools
from collections.abc import Sequence

from edgesmith.ir import ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import Alternatives
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.attention.kernel import AttentionKernel, Shape, attention_of, load_width
from edgesmith.targets.opencl.kernels.attention.step import FEW_QUERIES, LONG_CHUNKS, StepKernel
from edgesmith.targets.opencl.kernels.family import Family, Schedule
from edgesmith.targets.opencl.kernels.tiles import WARP
from edgesmith.targets.opencl.ranges.spans import only_if

_MMA_QUERIES = 16
# The deepest head of V whose sums fit a warp's registers.
_MMA_DEPTH = 128


@rule()
def shallow_values(layer: Layer) -> str | None:
    """heads of V with at most 512 channels."""
    depth = attention_of(layer.head).value.depth
    return f"{depth} channels" if depth > 512 else None


class AttentionFamily(Family):
    name = "attention"
    heads = (ops.Attention,)
    rules = (shallow_values,)

    def __init__(self, layer: Layer, context: Context) -> None:
        super().__init__(layer, context)
        self.can_be_timed = not ops.Attention.is_sized(layer.head.inputs)

    @property
    def key(self) -> str:
        op = attention_of(self.layer.head)
        return f"{super().key} {op.query.count} heads of {op.query.depth} and {op.value.depth}"

    def candidates(self) -> Sequence[Schedule]:
        head, hardware = self.layer.head, self.context.hardware
        op, (queries, keys) = attention_of(head), (x.shape[-2] for x in head.inputs[:2])
        if hardware.kind == "cpu":
            return [Shape(min(hardware.vector_width, 1 << (queries - 1).bit_length()), 1, 0)._asdict()]
        shapes = [
            Shape(tile, slices, 0)
            for tile, slices in itertools.product((1, 4, 8, 16, 32, 64), (1, 2, 4, 8, 16, 32, 64))
            if tile < 2 * queries and 2 * slices <= keys
        ]
        if hardware.mma and not op.integer and load_width(head) == 4 and op.value.depth <= _MMA_DEPTH:
            shapes += [Shape(_MMA_QUERIES, slices, 1) for slices in range(1, min(-(-keys // WARP), 8) + 1)]
        fitting = [
            shape
            for shape in shapes
            if shape.items(False) <= min(hardware.max_work_items, 256)
            and shape.local_bytes(op.value.depth) < hardware.local_bytes
        ]
        return [shape._asdict() for shape in sorted(fitting or [Shape(1, 1, 0)], key=self._cycles)]

    def _cycles(self, shape: Shape) -> float:
        """A rough estimate. A compute unit runs four warps at once, and needs twice that to hide its waits."""
        head, units = self.layer.head, self.context.hardware.compute_units
        op, (batch, queries, _), keys = attention_of(head), head.output.shape, head.inputs[1].shape[-2]
        groups = batch * op.query.count * -(-queries // shape.queries)
        block, each_key = (WARP, 0.5) if shape.mma else (4, 3)
        own_keys = -(-keys // (block * shape.slices)) * block
        warps = -(-groups // units) * -(-shape.items(False) // WARP)
        work = own_keys * each_key * (op.query.depth + op.value.depth) + 4 * op.value.depth
        return work * max(warps / 8, 1) + 20 * shape.slices

    def kernels(self, schedule: Schedule) -> list[Kernel]:
        """Each run's sizes give work-groups to one form. A step's comes last, next to the product after it."""
        layer, context, head = self.layer, self.context, self.layer.head
        queries, tiled = context.box(layer.output)[1], AttentionKernel(layer, Shape(**schedule), context)
        step = StepKernel.of(layer, context) if attention_of(head).decoder_feature(head.inputs) else None
        forms: list[tuple[AttentionKernel, Size]] = [(tiled, 1)]
        if step:
            is_step, split = sz.at_most(queries.stop - queries.first, FEW_QUERIES), step.split(context)
            is_long = sz.less(LONG_CHUNKS * step.items, self._keys()) if split else 0
            forms = [
                (tiled, 1 - is_step),
                *((x, is_step * is_long) for x in split),
                (step, is_step * (1 - is_long)),
            ]
        kernels: list[Kernel] = []
        for kernel, is_run in (form for form in forms if form[1] != 0):
            if (queries, is_run) != ((0, layer.output.shape[1]), 1):
                kernel.follow(only_if(is_run, queries))
            kernel.macs *= not kernels
            kernels.append(kernel)
        return [Alternatives(*kernels)] if context.hardware.kind == "cpu" and len(kernels) == 2 else kernels

    def _keys(self) -> Size:
        """The most that a query sees in a run."""
        op, inputs, liveness = attention_of(self.layer.head), self.layer.head.inputs, self.context.liveness
        sizes = liveness and op.is_sized(inputs) and liveness.sizes_in(inputs[-1])
        return sz.minimum(sizes[1] if sizes else inputs[1].shape[-2], op.window or inputs[1].shape[-2])
