"""Which layers run on panels, and in which forms."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from edgesmith.ir import Graph, Node, ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.prologue import prologue_nodes
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.findings import typed
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.dependent.derived import Alternatives
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.family import Family, Schedule
from edgesmith.targets.opencl.kernels.panels.forms import Form, ranked_forms
from edgesmith.targets.opencl.kernels.panels.layout import Panels
from edgesmith.targets.opencl.kernels.panels.product import PanelProduct, is_rounded_apart, work_of
from edgesmith.targets.opencl.kernels.panels.rounding import rounding_kernels
from edgesmith.targets.opencl.kernels.product import computed_input
from edgesmith.targets.opencl.ranges.spans import only_if

# Up to this many rows are taken one by one.
_FEW_ROWS = 2


@rule()
def whole_runs(layer: Layer) -> str | None:
    """blocks of a multiple of 16 weights, or one for each row."""
    op = layer.head.op
    if isinstance(op, ops.PackedOp) and op.encoding.blocks > 1 and op.encoding.block % 16:
        return f"blocks of {op.encoding.block}"
    return None


@rule()
def constant_bias(layer: Layer) -> str | None:
    """a constant bias, and no empty tensor."""
    op, (x, *_) = layer.head.op, layer.head.inputs
    bias = layer.head.inputs[op.bias_position if isinstance(op, ops.PackedDense) else 2]
    return typed(x) if not x.size else None if bias.is_constant else typed(bias)


def float_layers_on_panels(graph: Graph) -> frozenset[Node]:
    """In a decoder: the products whose rows a run may choose, and a tied embedding's product and gathers."""
    if not any(state.is_cache for state in graph.states):
        return frozenset()
    once, gathers = prologue_nodes(graph), [node for node in graph.nodes if node.op == ops.Gather(0)]
    tables = {node.inputs[0] for node in gathers if not node.inputs[1].is_constant}
    products = {
        node
        for node in graph.nodes
        if node.op == ops.Dense() and node.output.dtype == FLOAT and node.inputs[0].size and node.output.size
        if [x.is_constant for x in node.inputs] == [False, True, True] and node not in once
        if node.inputs[1] in tables or node.output.size > node.output.shape[-1]
    }
    tied = tables & {node.inputs[1] for node in products}
    return frozenset(products | {node for node in gathers if node.inputs[0] in tied})


class PanelFamily(Family):
    """A schedule is the `Form` for the most rows."""

    name = "panels"
    heads = (ops.PackedDense,)
    rules = (computed_input, constant_bias, whole_runs)

    @property
    def key(self) -> str:
        return f"{super().key} on panels {getattr(self.layer.head.op, 'activations', '')}".strip()

    @functools.cached_property
    def panels(self) -> Panels:
        return Panels.of(self.layer.head, self.context)

    def _forms(self, rows: int) -> list[Form]:
        work = work_of(self.layer, self.panels, self.context)
        return ranked_forms(work._replace(rows=rows), self.context.hardware)

    def candidates(self) -> Sequence[Schedule]:
        y = self.layer.output
        return [form._asdict() for form in self._forms(y.size // y.shape[-1])]

    def kernels(self, schedule: Schedule) -> list[Kernel]:
        layer, context, x = self.layer, self.context, self.layer.head.inputs[0]
        rounding: list[Kernel] = []
        if is_rounded_apart(layer.head, context):
            x = replace(x, name=f"rounded input of {layer.output.name}")
            rounding = rounding_kernels(layer, x, context)
        rows, form = context.live_rows(layer.output), Form(**schedule)
        is_step = sz.at_most(rows.stop - rows.first, _FEW_ROWS) if form.height > 1 else 0

        def product(form: Form, is_run: sz.Size) -> Kernel:
            return PanelProduct(layer, x, self.panels, form, only_if(is_run, rows), context)

        if isinstance(is_step, int):
            is_fixed = rows == (0, x.size // x.shape[-1])
            return [*rounding, product(self._forms(1)[0] if is_step and not is_fixed else form, 1)]
        return [*rounding, Alternatives(product(self._forms(1)[0], is_step), product(form, 1 - is_step))]
