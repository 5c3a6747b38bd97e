"""Gives each kernel call of a ranged network the rows, and the ends along other axes, that a run's sizes need."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from edgesmith.codegen.emit import Emitter
from edgesmith.codegen.expr import Variable
from edgesmith.codegen.kernel import Kernel
from edgesmith.codegen.loops import Loops
from edgesmith.codegen.sizes import size_expression
from edgesmith.ir import Graph, Node, Port, Tensor, ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.extents.liveness import Liveness, row_axis
from edgesmith.ir.extents.size import Size
from edgesmith.ir.ranges import LAST_ROW_ONLY, Range
from edgesmith.ir.tensor import INT32
from edgesmith.memory.plan import KernelCall, Plan
from edgesmith.schedule.block import Block
from edgesmith.schedule.layer import Operand


def with_last_row_switch(graph: Graph) -> Graph:
    """Adds the input by which a run asks for only the last row of each ranged output, if one has rows."""
    if all(row_axis(port) is None for port in graph.outputs):
        return graph
    switch = Tensor(LAST_ROW_ONLY, (1,), INT32)
    ranges = [*graph.ranges, Range(LAST_ROW_ONLY, 0, 1, switch)]
    return replace(graph, inputs=[*graph.inputs, Port.of(switch.name, switch)], ranges=ranges)


@dataclass(frozen=True)
class Work:
    """What a kernel computes in a run."""

    rows: Extent | None  # None for all
    stops: dict[int, Size]  # along other axes
    at_bound: list[int]  # the axes along which it computes more than a run needs


@dataclass(frozen=True)
class RangedCall:
    """C for a call's run-time arguments. It is made only if `first` < `stop` and all of `stops` are positive."""

    first: str
    stop: str
    places: list[str]  # of its outputs and operands
    has_rows: bool
    stops: dict[int, str]

    @property
    def opening(self) -> list[str]:
        values = {"first": self.first, "stop": self.stop} if self.has_rows else {}
        values |= {f"stop{axis}": value for axis, value in self.stops.items()}
        return [f"const int32_t {name} = {value};" for name, value in values.items()]

    @property
    def condition(self) -> str:
        return " && ".join(["first < stop"] * self.has_rows + [f"stop{axis}" for axis in self.stops])


class RunTimeExtents:
    def __init__(self, plan: Plan[Kernel]) -> None:
        self.plan = plan
        self.functions: dict[Size, str] = {}  # the definition of es_extentN, in order
        self._blocks = {kernel: step.block for step in plan.steps for kernel in step.block.kernels}
        self._kernels = {node: kernel for kernel in self._blocks for node in kernel.layer.nodes}
        self._places = {x.name: plan.addresses[x.tensor] for x in plan.graph.ranges if x.tensor}
        self._names: dict[Size, str] = {}
        self.liveness = Liveness(plan.graph, self._follows)
        self.work = {kernel: self._work(kernel) for kernel in self._blocks}

    def _follows(self, node: Node, axes: Collection[int]) -> Mapping[int, int]:
        if not (kernel := self._kernels.get(node)):
            return {}
        row = kernel.layer.axis if kernel.tiles else None
        others = [axis for axis in axes if axis != row]
        return {**(kernel.followed(others) if others else {}), **{axis: 0 for axis in axes if axis == row}}

    def _work(self, kernel: Kernel) -> Work:
        layer, live, block = kernel.layer, self.liveness, self._blocks[kernel]
        if len(layer.outputs) > 1:
            return Work(None, {}, [])
        box, axes = live.box(layer.output), live.axes(layer.output)
        followed, row = self._follows(layer.head, axes), layer.axis if kernel.tiles else None
        rows, op = box[row] if row is not None and row in followed else None, layer.head.op
        is_in_place = block.reuses is layer.head.inputs[0] and not block.stream and len(layer.nodes) == 1
        if rows and is_in_place and isinstance(op, ops.MaskPadding) and op.axis == row:
            count = live.sizes_in(layer.head.inputs[1]) or [0]
            rows = Extent(sz.maximum(rows.first, count[0]), rows.stop).within(layer.rows)
        stops = {axis: box[axis].stop for axis in followed if axis != row}
        return Work(rows, stops, [axis for axis in axes if axis not in followed and not box[axis].is_fixed])

    def call(self, block: Block[Kernel], call: KernelCall[Kernel]) -> RangedCall | None:
        """None for a call that is the same in every run. Those of a stream take their rows from `row`."""
        work, layer = self.work.get(call.kernel), call.kernel.layer
        if work is None or not (work.rows or work.stops):
            return None
        stops = {axis: self._value(size, layer.output.shape[axis]) for axis, size in work.stops.items()}
        if work.rows is None:
            return RangedCall("", "", [], False, stops)
        first, stop = (self._value(end, layer.rows) for end in work.rows)
        if block.stream:
            return RangedCall("row[1]", f"es_min_i32(row[2], {stop})", [], True, stops)
        if block.splits(call.kernel):
            parts = -(-layer.rows // block.height)
            first, stop = (f"es_share({first}, {stop}, {at}, {parts})" for at in (call.core, call.core + 1))
        places = [f"{self.plan.addresses[layer.output]} + first * {layer.row_bytes}"]
        return RangedCall(first, stop, places + list(map(self._operand, layer.operands)), True, stops)

    def _operand(self, operand: Operand) -> str:
        """As `Operand.byte_range`."""
        start, span = self.plan.addresses[operand.tensor], operand.span
        if span is None:
            return str(start)
        row = "first"
        if (span.stride, span.divisor, span.before) != (1, 1, 0):
            scaled = f"first * {span.stride}" + f" / {span.divisor}" * (span.divisor > 1)
            row = f"es_max_i32({scaled} - ({span.before}), 0)"
        return f"{start} + es_min_i32({row}, {operand.rows}) * {operand.row_bytes}"

    def _value(self, size: Size, bound: int) -> str:
        """In C. The limit holds even for sizes that no check has seen, as when steps are called out of turn."""
        if isinstance(size, int):
            return str(size)
        if size not in self._names:
            name = self._names[size] = f"es_extent{len(self._names)}"
            loops, emitter = Loops(), Emitter()
            value = size_expression(
                loops, size, lambda x: Variable(INT32, None, f"ES_SIZE({self._places[x]})")
            )
            lines = [f"static inline int32_t {name}(void *arena) {{", emitter.text(loops.body)]
            self.functions[size] = "\n".join([*lines, f"    return {emitter.bare(value)};", "}"])
        return f"es_min_i32({self._names[size]}(arena), {bound})"
