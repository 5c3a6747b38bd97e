"""Moves transposes and reshapes towards the outputs, until they cancel or must be done.

An operator that does not care about the order of axes is applied before the transpose that feeds it, and a
transpose follows it. Each chain of transposes and reshapes is one view of the tensor at its start, which is
copied once at most. An operator that a window will read takes the window's layout where that moves less. Copies
that end up unread are dropped as dead. So a channels-first model runs channels-last.
"""

from dataclasses import replace

from edgesmith.ir import Graph, Node, Op, Shape, Tensor, Window, ops
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.ops.normalise import AlongLastAxis
from edgesmith.ir.rewrite import Rewriter
from edgesmith.passes.views import Axis, View, inverse

# Loops over a last axis that is shorter than this have no vectors.
_FEWEST_CHANNELS = 4


def sink_transposes(graph: Graph) -> Graph:
    sinker = _TransposeSinker(graph)
    return sinker.run(sinker.visit)


def sink_reshapes(graph: Graph) -> Graph:
    """Applies element-wise nodes before the reshape that feeds them, so that they can fuse onto its producer."""
    sinker = _ReshapeSinker(graph)
    return sinker.run(sinker.visit)


class _TransposeSinker(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._results, self._wanted = set(graph.results), _wanted_orders(graph)
        self._views: dict[Tensor, View] = {}
        self._tensors: dict[View, Tensor] = {}
        self._copies: dict[tuple[Tensor, Axis], Tensor] = {}

    def visit(self, node: Node) -> Tensor | None:
        op, inputs, y = node.op, [self[tensor] for tensor in node.inputs], node.output
        count = len(inputs) if _all_inputs_are_data(op) else 1
        if not all(map(_can_move, (*inputs[:count], y))) or all(x.is_constant for x in inputs[:count]):
            return None
        if isinstance(op, ops.Transpose | ops.Reshape):
            view = self._view(inputs[0]).after(op) if inputs[0].quant == y.quant else None
            return self._copy(view, y.name) if view else None
        if _ignores_order_in_rows(node) and (view := self._view(inputs[0])).has_shuffled_rows:
            rows = self.reshape(view.base, (-1, y.shape[-1]))
            scalars = (self.reshape(x, ()) for x in inputs[1:])
            return self._copy(replace(view, base=self.like(node, op, rows, *scalars)), y.name)
        order = self._cheapest_order(node, inputs[:count])
        early = _before_transpose(node, order) if order else None
        if order is None or early is None:
            return None
        held = [self._copy(self._held(x, order)) if x.size > 1 else x for x in inputs[:count]]
        return self._copy(View.of(self.like(node, early, *held, *inputs[count:])).transposed(order), y.name)

    def _view(self, x: Tensor) -> View:
        return self._views.get(x) or View.of(x)

    def _held(self, x: Tensor, order: Shape) -> View:
        """What gives x when it is transposed by `order`."""
        return self._view(x).broadcast((1,) * (len(order) - x.rank) + x.shape).transposed(inverse(order))

    def _copy(self, view: View, name: str = "") -> Tensor:
        """Readers of the same view get the same tensor, and those of its reshapes the same transpose."""
        if view not in self._tensors:
            key = view.base, view.flat
            if view.is_reshape or key not in self._copies:
                y = self._copies[key] = view.copied(self, name)
            else:
                y = self.reshape(self._copies[key], view.shape)
            self._tensors[view], self._views[y] = y, view
        return self._tensors[view]

    def _cheapest_order(self, node: Node, inputs: list[Tensor]) -> Shape | None:
        """Of the permutations that feed the inputs, the one whose sinking moves the fewest bytes, or None."""
        y = node.output
        plain = tuple(range(y.rank))
        whole = [x for x in inputs if x.rank == y.rank and not x.is_constant]
        views = [view for view in map(self._view, whole) if y.rank >= 4 or not view.is_reshape]
        pending = [order for view in views if (order := view.order()) != plain]

        wanted = self._wanted.get(y)
        wanted = wanted if wanted and _runs_well(node, wanted) else None

        def moved(order: Shape) -> int:
            held = [self._held(x, order) for x in whole]
            fresh = [view for view in held if order == plain or (view.base, view.flat) not in self._copies]
            is_last = y in self._results and moves_data(y.shape, inverse(order)) and len(whole) > 1
            is_moved_later = is_last or bool(wanted and _differ(y, order, wanted))
            return sum(view.base.nbytes for view in fresh if not view.is_reshape) + y.nbytes * is_moved_later

        # On a tie an image stays channels-last, since a convolution is likely to follow. Attention's scores are none.
        is_image = y.rank >= 4 and not any(x in self.made and self.made[x].op == ops.MatMul() for x in whole)
        orders = [*pending, plain] if is_image or len(whole) == 1 else [plain, *pending]
        best = min([*orders, wanted] if wanted else orders, key=moved)
        return None if best == plain else best


class _ReshapeSinker(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._sources: dict[Tensor, Tensor] = {}  # of reshapes
        self._times: dict[Tensor, int] = {}  # when a tensor was made

    def visit(self, node: Node) -> Tensor | None:
        op, inputs, y = node.op, [self[tensor] for tensor in node.inputs], node.output
        result = None
        if isinstance(op, ops.Reshape) and inputs[0].quant == y.quant:
            source = self._source(inputs[0])
            result = self.like(node, op, source)
            self._sources[result] = source
        elif isinstance(op, ops.Elementwise) and _before_transpose(node, tuple(range(y.rank))):
            result = self._early(node, inputs)
        result = result or self.like(node, op, *inputs)
        if not isinstance(op, Movement):
            self._times.setdefault(self._source(result), len(self.nodes))
        return result

    def _source(self, x: Tensor) -> Tensor:
        return self._sources.get(x, x)

    def _early(self, node: Node, inputs: list[Tensor]) -> Tensor | None:
        """In the shape of the input that is made last, which is the one that it would fuse onto."""
        y, count = node.output, len(inputs) if _all_inputs_are_data(node.op) else 1
        whole = [self._source(x) for x in inputs[:count] if x.size == y.size]
        lead = max((x for x in whole if x in self._times), key=self._times.__getitem__, default=None)
        if not lead or lead.shape == y.shape or not all(map(_can_move, (*inputs, y))):
            return None
        operands = []
        for x in inputs[:count]:
            view = View.of(x).broadcast(y.shape).reshaped(lead.shape)
            if not view or not view.unbroadcast().is_reshape:
                return None
            shape = view.unbroadcast().shape
            while x.size < y.size and shape[:1] == (1,):
                shape = shape[1:]
            operands.append(self.reshape(self._source(x), shape))
        early = self.like(node, node.op, *operands, *inputs[count:])
        result = self.like(node, ops.Reshape(y.shape), early)
        self._sources[result] = early
        return result


def _wanted_orders(graph: Graph) -> dict[Tensor, Shape | None]:
    """For a tensor that leads only to windows, the permutation that gives it from the layout that they read."""
    wanted: dict[Tensor, Shape | None] = dict.fromkeys(graph.results)
    for node in reversed(graph.nodes):
        for x in node.inputs:
            order = _wanted_of_input(node, x, wanted.get(node.outputs[0]))
            wanted[x] = order if wanted.get(x, order) == order else None
    return wanted


def _wanted_of_input(node: Node, x: Tensor, order: Shape | None) -> Shape | None:
    op, y, plain = node.op, node.outputs[0], tuple(range(x.rank))
    if isinstance(op, ops.Conv | ops.MaxPool | ops.AveragePool):
        return plain
    if order is None:
        return None
    if isinstance(op, ops.Reshape):  # such as a signal's, to an image of one row
        return plain if order == tuple(range(y.rank)) and x.shape[-1:] == y.shape[-1:] else None
    if isinstance(op, ops.Transpose):
        return tuple(order[axis] for axis in inverse(op.permutation))
    return order if x.rank == y.rank and _runs_well(node, order) and not is_row_wise(op) else None


def _runs_well(node: Node, order: Shape) -> bool:
    """Whether it can run in that layout, and has vectors there. Padding will become a part of the window."""
    channels = node.outputs[0].shape[order.index(len(order) - 1)]
    has_vectors = channels >= _FEWEST_CHANNELS or isinstance(node.op, ops.Pad)
    return has_vectors and _before_transpose(node, order) is not None


def _differ(y: Tensor, order: Shape, other: Shape) -> bool:
    """Whether y's elements lie differently in the two layouts."""
    return View.of(y).transposed(inverse(order)).flat != View.of(y).transposed(inverse(other)).flat


def _ignores_order_in_rows(node: Node) -> bool:
    """Whether reordering each vector along the first input's last axis only reorders the output's alike."""
    (x, *others), op = node.inputs, node.op
    is_function = isinstance(op, ops.Binary | ops.Quantize | ops.Dequantize) and x.shape == node.output.shape
    return isinstance(op, ops.Normalise) or (is_function and all(each.size == 1 for each in others))


def moves_data(shape: Shape, order: Shape) -> bool:
    """False for a transpose that only moves axes of size 1."""
    real = [axis for axis in order if shape[axis] != 1]
    return real != sorted(real)


def _can_move(x: Tensor) -> bool:
    return x.size > 0 and (x.quant is None or x.quant.axis is None)


def _all_inputs_are_data(op: Op) -> bool:
    return isinstance(op, ops.Elementwise | ops.Concat) and not isinstance(op, ops.Lookup | ops.Interpolate)


def is_row_wise(op: Op) -> bool:
    """Whether each vector along the output's last axis comes from the first input's at the same place."""
    if isinstance(op, ops.Conv):
        return op.window == Window.of((1,) * op.window.rank)
    return isinstance(op, AlongLastAxis | ops.Dense | ops.PackedDense)


def _before_transpose(node: Node, order: Shape) -> Op | None:
    """The operator that gives y, where the node's own output is transpose(y, order)."""
    op, x = node.op, node.inputs[0]

    def held(values: Shape) -> Shape:
        return tuple(values[axis] for axis in inverse(order))

    if isinstance(op, ops.Elementwise):
        return None if isinstance(op, ops.Rescale) and len(op.requant.mantissas) > 1 else op
    if is_row_wise(op):
        return (
            op
            if order[-1] == x.rank - 1 and node.output.size <= x.size and moves_data(x.shape, inverse(order))
            else None
        )
    if isinstance(op, ops.Concat | ops.ArgReduce | ops.CumSum | ops.Resample | ops.Banded) or (
        isinstance(op, ops.Gather) and node.inputs[1].rank == 1
    ):
        return replace(op, axis=order[op.axis])
    if isinstance(op, ops.MaskPadding):
        return replace(op, axis=order[op.axis])
    if isinstance(op, ops.Reduce):
        return replace(op, axes=tuple(sorted(order[axis] for axis in op.axes)))
    if isinstance(op, ops.Pad):
        return replace(op, before=held(op.before), after=held(op.after))
    if isinstance(op, ops.Slice):
        # Such as a detector's boxes, cut into corners: their arithmetic is better done along the anchors.
        if x.rank < 4 and held(op.shape)[-1] < min(_FEWEST_CHANNELS, held(x.shape)[-1], op.shape[-1]):
            return None
        return ops.Slice(held(op.starts), held(op.steps), held(op.shape))
    return None
