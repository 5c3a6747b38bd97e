"""A product on panels, in one form."""

from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Node, Tensor, ops
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import FLOAT
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Constant, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.epilogue import Epilogue
from edgesmith.targets.opencl.kernels.family import widest
from edgesmith.targets.opencl.kernels.norm import NormedLayer, affine_of
from edgesmith.targets.opencl.kernels.panels.forms import UNIT_PAD, Form, Work
from edgesmith.targets.opencl.kernels.panels.layout import Panels
from edgesmith.targets.opencl.ranges.spans import covering

FOLDER = Path(__file__).parent
# The block of activations that a work-item rounds as it stages it.
_STAGED_BLOCK = 32
_FLOAT_UNIT = 16


def _is_rounded(node: Node) -> bool:
    return isinstance(node.op, ops.PackedDense) and node.op.activations != Activations.FLOAT


def is_rounded_apart(node: Node, context: Context) -> bool:
    """Whether its activations are quantised, in a way that takes a kernel of its own."""
    if not (isinstance(node.op, ops.PackedDense) and _is_rounded(node)):
        return False
    is_staged = node.op.activations == Activations.BLOCKS and node.op.activation_block == _STAGED_BLOCK
    return context.hardware.kind == "cpu" or not is_staged


def takes_norm(layer: Layer, norm: Layer, context: Context) -> bool:
    """A row's factor may wait until its sums are done, even past rounding. A mean or a shift may not."""
    assert isinstance(norm.head.op, ops.Normalise)
    is_scaling = not norm.head.op.centred and not affine_of(norm)[1].any()
    return is_scaling and not is_rounded_apart(layer.head, context)


def work_of(layer: Layer, panels: Panels, context: Context) -> Work:
    rounds = _is_rounded(layer.head) and not is_rounded_apart(layer.head, context)
    unit = _STAGED_BLOCK if rounds else max(panels.run * panels.per_element, _FLOAT_UNIT)
    rows, units = layer.output.size // panels.columns, panels.padded_depth // unit
    return Work(rows, panels.columns, units, unit, in_bytes=rounds and context.hardware.mma)


class PanelProduct(Kernel):
    family = "panels"
    takes_half = True

    def __init__(
        self, layer: Layer, x: Tensor, panels: Panels, form: Form, rows: Extent, context: Context
    ) -> None:
        """`x` is the head's input, or what rounding has left of it. `rows` are those that a run needs."""
        self.norm, head = layer.norm if isinstance(layer, NormedLayer) else None, layer.head
        super().__init__(*filter(None, (self.norm, layer)))
        self.panels, self.form, self.work = panels, form, work_of(layer, panels, context)
        self.is_cpu, self.rounds = context.hardware.kind == "cpu", _is_rounded(head) and x is head.inputs[0]
        self.breadth = form.breadth * (panels.width if self.is_cpu else 1)
        self.column_tiles = -(-panels.columns // self.breadth)
        self.groups, self.items = -(-self.work.rows // form.height) * self.column_tiles, form.items
        self.live = covering(rows, form.height, self.column_tiles)
        self.local_bytes, self.has_barrier = form.local_bytes(self.work), not self.is_cpu
        self.macs, self.reuse = head.macs, self.breadth
        self.registers = min(56 + 2 * form.rows * form.columns + 4 * form.columns, 112)
        bias = head.inputs[head.op.bias_position if isinstance(head.op, ops.PackedDense) else 2]
        self.epilogue = Epilogue(layer, bias=bias)
        self.epilogue.bind(self)
        self.inputs["left"] = layer.source if isinstance(layer, NormedLayer) else x
        self.constants |= panels.constants
        if self.norm:
            gains = np.broadcast_to(affine_of(self.norm)[0], panels.depth)
            self.constants["gains"] = Constant.of(gains.astype(FLOAT))

    def body(self, views: Views) -> str:
        panels, form = self.panels, self.form
        is_spread = not self.is_cpu and form.height * form.breadth < 4 * form.items
        return render(
            FOLDER / f"product_{'cpu' if self.is_cpu else 'gpu'}.cl.j2",
            kernel=self,
            views=views,
            p=panels,
            f=form,
            w=self.work,
            store_width=1 if is_spread else widest(panels.columns, panels.width if self.is_cpu else 4),
            UNIT_PAD=UNIT_PAD,
            FLOAT=FLOAT,
        )

    def accesses(self, group: int) -> list[MemoryAccess]:
        panels, height = self.panels, self.form.height
        row_tile, column_tile = divmod(group, self.column_tiles)
        rows = np.arange(row_tile * height, min((row_tile + 1) * height, self.work.rows))
        columns = np.arange(column_tile * self.breadth, min((column_tile + 1) * self.breadth, panels.columns))
        found = [MemoryAccess.of("left", False, rows * panels.depth, panels.depth)]
        found += [MemoryAccess.of("gains", False, np.array(0), panels.depth)] * bool(self.norm)
        for name, array in panels.constants.items():
            size = array.size // panels.panels
            found.append(MemoryAccess.of(name, False, columns // panels.width * size, size))
        return found + self.epilogue.accesses(self, rows[:, None], columns)
