"""Looks up rows of a matrix that lies in panels, so that a tied embedding is stored once."""

from edgesmith.codegen.expr import Expr, apply, number
from edgesmith.codegen.lower.layer_loops import LayerLoops
from edgesmith.codegen.lower.packed import from_half
from edgesmith.ir import ops
from edgesmith.ir.tensor import FLOAT, INT32, UINT16
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.loops import kernels_of_loops, limited_axes
from edgesmith.targets.opencl.kernels.panels.family import whole_runs
from edgesmith.targets.opencl.kernels.panels.layout import Panels
from edgesmith.targets.opencl.views import HALF


def gathers_panels(layer: Layer, context: Context) -> bool:
    op = layer.head.op
    is_packed = isinstance(op, ops.PackedGather) and whole_runs.holds(layer)
    return is_packed or (isinstance(op, ops.Gather) and layer.head in context.on_panels)


def gather_kernels(layer: Layer, context: Context) -> list[Kernel]:
    node, box, panels = layer.head, context.box(layer.output), Panels.of(layer.head, context)
    loops = LayerLoops(layer, split=False, whole_operands=True, limits=limited_axes(layer, box))
    indices = loops.input(node, 0 if panels.encoding else 1)
    arrays = {name: each.make().ravel() for name, each in panels.constants.items()}
    # The loop IR has no float16, and shifts a word as an int.
    held = {HALF: UINT16, panels.constants["codes"].dtype: INT32} if panels.encoding else {HALF: UINT16}
    tables = {name: loops.table(x.view(held.get(x.dtype, x.dtype))) for name, x in arrays.items()}

    def real(name: str, at: Expr) -> Expr:
        stored = tables[name][at]
        return from_half(loops, stored) if stored.dtype == UINT16 else stored.to(FLOAT)

    with loops.each_output() as (*outer, k):
        row = loops.checked(indices[outer], panels.columns)
        at = loops.let(panels.element_at(row, k / panels.per_element), "at")
        if encoding := panels.encoding:
            block, shift = (
                panels.scale_at(row, k / panels.block),
                apply("rem", k, panels.per_element) * encoding.bits,
            )
            code = apply("shr", tables["codes"][at], shift) & number(2**encoding.bits - 1)
            zero = real("zeros", block) if "zeros" in tables else number(encoding.middle, FLOAT)
            loops.write([*outer, k], (code.to(FLOAT) - zero) * real("scales", block))
        else:
            loops.write([*outer, k], real("codes", at))
    return kernels_of_loops(loops, box, context, only_folds=False)
