"""Which elements of its inputs each operator reads, for a box of its output. One that is left out is read whole."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edgesmith.ir import ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size
from edgesmith.ir.graph import Node, Op
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.ops.normalise import AlongLastAxis
from edgesmith.ir.ops.pooling import Pool
from edgesmith.ir.tensor import Tensor
from edgesmith.ir.window import Span


class Extent(NamedTuple):
    """The indices [first, stop) of an axis."""

    first: Size
    stop: Size

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.first, int) and isinstance(self.stop, int)

    def within(self, size: int) -> "Extent":
        return Extent(sz.clamp(self.first, 0, size), sz.clamp(self.stop, 0, size))

    def hull(self, other: "Extent") -> "Extent":
        return Extent(sz.minimum(self.first, other.first), sz.maximum(self.stop, other.stop))

    def before(self, stop: Size) -> "Extent":
        return Extent(self.first, sz.minimum(self.stop, stop))

    def through(self, span: Span) -> "Extent":
        """As `Span.reads`."""
        first, last = (sz.quotient(at * span.stride, span.divisor) for at in (self.first, self.stop - 1))
        return Extent(first - span.before, last - span.before + span.extent)


Box = tuple[Extent, ...]
Boxes = dict[int, Box]  # by input position
# The elements of a tensor of sizes, if they are known before a run.
SizesIn = Callable[[Tensor], list[Size] | None]

_IGNORE_GARBAGE = (
    ops.Elementwise, Movement, ops.MaskPadding, ops.Dense, ops.PackedDense, ops.MatMul, AlongLastAxis, Pool,
    ops.QuantNormalise, ops.Reduce, ops.ArgReduce, ops.CumSum, ops.Attention, ops.Rotary, ops.EncodeHeads,
    ops.CountedReduce,
)  # fmt: skip


def ignores_garbage(node: Node) -> bool:
    """Whether a kernel may compute more than is needed from inputs that hold anything there.

    Not so where an index may fail the run, or where a fast algorithm mixes neighbours, as Winograd's does.
    """
    return isinstance(node.op, _IGNORE_GARBAGE) or (
        isinstance(node.op, ops.Conv) and node.op.window.taps == 1
    )


def whole(x: Tensor) -> Box:
    return tuple(Extent(0, size) for size in x.shape)


def _with(box: Sequence[Extent], axis: int, extent: Extent) -> Box:
    return (*box[:axis], extent, *box[axis + 1 :])


def _broadcast(x: Tensor, box: Sequence[Extent]) -> Box:
    pairs = zip(x.shape, box[len(box) - x.rank :], strict=True)
    return tuple(Extent(0, 1) if size == 1 else extent for size, extent in pairs)


def demand(node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    return _demand(node.op, node, box, sizes_in)


@functools.singledispatch
def _demand(op: Op, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    boxes: Boxes = {}
    for axis, extent in enumerate(box[:-1]):
        is_whole = extent == (0, node.output.shape[axis])
        for position, span in ({} if is_whole else op.spans(node, axis) or {}).items():
            own = boxes.get(position) or whole(node.inputs[position])
            boxes[position] = _with(own, span.axis, extent.through(span))
    return boxes


_by_spans = _demand.dispatch(Op)


@_demand.register
def _elementwise(op: ops.Elementwise | ops.Broadcast, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    data = node.inputs[:1] if isinstance(op, ops.Lookup | ops.Interpolate) else node.inputs
    return {position: _broadcast(x, box) for position, x in enumerate(data)}


@_demand.register
def _mask(op: ops.MaskPadding, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    count = sizes_in(node.inputs[1])
    return {0: _with(box, op.axis, box[op.axis].before(count[0])) if count else box}


@_demand.register
def _reshape(op: ops.Reshape, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    """An axis's extent carries over where as many elements lie before it in both shapes."""
    old, new, result = node.inputs[0].shape, op.shape, whole(node.inputs[0])
    starts = {math.prod(old[:axis]): axis for axis, size in enumerate(old) if size > 1}
    for axis, (first, stop) in enumerate(box):
        if new[axis] > 1 and (at := starts.get(math.prod(new[:axis]))) is not None:
            shared = math.gcd(old[at], new[axis])
            up, down = old[at] // shared, new[axis] // shared
            extent = Extent(sz.quotient(first * up, down), sz.quotient(stop * up + down - 1, down))
            result = _with(result, at, extent)
    return {0: result}


@_demand.register
def _transpose(op: ops.Transpose, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    return {0: tuple(box[op.permutation.index(axis)] for axis in range(len(box)))}


@_demand.register
def _shifted(op: ops.Slice | ops.Pad, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    spans, full = (op.spans(node, axis) for axis in range(len(box))), whole(node.inputs[0])
    return {0: tuple(box[at].through(each[0]) if each else full[at] for at, each in enumerate(spans))}


@_demand.register
def _concat(op: ops.Concat, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    boxes, start = {}, 0
    for position, x in enumerate(node.inputs):
        boxes[position] = _with(box, op.axis, box[op.axis].through(Span(op.axis, before=start)))
        start += x.shape[op.axis]
    return boxes


@_demand.register
def _gather(op: ops.Gather, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    x, indices = node.inputs
    end = op.axis + indices.rank
    along = _by_spans(op, node, box, sizes_in).get(0, whole(x))[op.axis]
    places = sizes_in(indices) if indices.size == 1 else None
    along = Extent(places[0], places[0] + 1) if places and sz.low(places[0]) >= 0 else along
    return {0: (*box[: op.axis], along, *box[end:]), 1: box[op.axis : end]}


@_demand.register
def _gather_elements(op: ops.GatherElements, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    return {0: _with(box, op.axis, whole(node.inputs[0])[op.axis]), 1: box}


@_demand.register
def _window(op: ops.Conv | Pool, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    space = (box[axis].through(op.window.span(axis)) for axis in range(1, len(box) - 1))
    return {0: (box[0], *space, whole(node.inputs[0])[-1])}


@_demand.register
def _matmul(op: ops.MatMul, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    (left, right), (*batch, rows, columns) = node.inputs, box
    depth = whole(left)[-1]
    return {0: _broadcast(left, (*batch, rows, depth)), 1: _broadcast(right, (*batch, depth, columns))}


@_demand.register
def _reduce(op: ops.Reduce | ops.ArgReduce, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    axes = op.axes if isinstance(op, ops.Reduce) else (op.axis,)
    return {0: tuple(full if at in axes else box[at] for at, full in enumerate(whole(node.inputs[0])))}


@_demand.register
def _counted_reduce(op: ops.CountedReduce, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    own = _reduce(op.reduction, node, box, sizes_in)[0]
    for axis, count in zip(op.axes, map(sizes_in, node.inputs[1:]), strict=True):
        own = _with(own, axis, own[axis].before(count[0])) if count else own
    return {0: own}


@_demand.register
def _running_sum(op: ops.CumSum, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    return {0: _with(box, op.axis, Extent(0, box[op.axis].stop))}


@_demand.register
def _attention(op: ops.Attention, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    boxes = {at: whole(x) for at, x in enumerate(node.inputs)} | _by_spans(op, node, box, sizes_in)
    if sizes := op.is_sized(node.inputs) and sizes_in(node.inputs[-1]):
        key_axes = {1: node.inputs[1].rank - 2, 2: node.inputs[2].rank - 2}
        for at, axis in (key_axes | ({3: 3} if op.biases(node.inputs) else {})).items():
            boxes[at] = _with(boxes[at], axis, boxes[at][axis].before(sizes[1]))
    return boxes


@_demand.register
def _append(op: ops.Append, node: Node, box: Box, sizes_in: SizesIn) -> Boxes:
    count = sizes_in(node.inputs[3])
    return {2: _with(whole(node.inputs[2]), 1 if op.heads else op.axis, Extent(0, count[0]))} if count else {}
