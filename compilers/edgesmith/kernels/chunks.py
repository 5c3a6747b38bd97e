"""Makes windows and products follow a range along an axis on which their kernels do not tile.

That is a signal's time, or any axis behind a batch. The layer's kernel is generated for one chunk of the signal, or
for one sample, and is run on as many as a run needs.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from edgesmith.codegen.kernel import Code, Kernel
from edgesmith.codegen.templates import render_body
from edgesmith.ir import Graph, Node, Span, Tensor, ops
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.ir.extents.windows import least_value
from edgesmith.ir.ops.pooling import Pool
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import resized
from edgesmith.schedule.layer import Layer

_TEMPLATE = Path(__file__).with_name("chunks.c.j2")
# Outputs in a chunk of a signal: a multiple of every register tile's pixels. Cheap ones go four times as many.
_CHUNK, _CHEAP_MACS = 48, 2**12
_TIME = 2  # a signal is an image of one row


def _is_ranged_signal(node: Node, ranged: Collection[int]) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    is_window = isinstance(node.op, ops.Conv | Pool) and x.rank == 4
    return is_window and _TIME in ranged and x.shape[1] == y.shape[1] == 1 < y.shape[_TIME]


def _chunk_axis(node: Node, ranged: Collection[int]) -> int | None:
    if node.outputs[0].outer_axis != 0:
        return _TIME if _is_ranged_signal(node, ranged) else None
    if isinstance(node.op, ops.Dense | ops.PackedDense):  # these tile along the batch itself
        return 0 if 1 in ranged and node.output.rank > 2 else None
    return 0 if isinstance(node.op, ops.Conv | Pool) and ranged else None


def with_padding_apart(graph: Graph) -> Graph:
    """Gives the padding of a window along a ranged signal a node of its own, so that all chunks are alike."""
    live, rewriter = Liveness(graph), Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        op, x = node.op, node.inputs[0]
        if not isinstance(op, ops.Conv | ops.MaxPool) or not _is_ranged_signal(node, live.axes(node.output)):
            return None
        (top, left), (bottom, right) = op.window.before, op.window.after
        if not (left or right):
            return None
        fill = x.zero_point if isinstance(op, ops.Conv) else least_value(x)
        padded = rewriter.add(ops.Pad((0, 0, left, 0), (0, 0, right, 0), fill), rewriter[x])
        bare = replace(op, window=replace(op.window, before=(top, 0), after=(bottom, 0)))
        return rewriter.like(node, bare, padded, *(rewriter[each] for each in node.inputs[1:]))

    return rewriter.run(rule)


def chunked(layer: Layer, ranged: Collection[int], kernel: Callable[[Layer], Kernel]) -> Kernel:
    """`ranged` are the axes of its output whose sizes vary. A layer of another kind gets its plain `kernel`."""
    head, axis = layer.head, _chunk_axis(layer.head, ranged)
    if axis is None or not all(x.is_constant for x in head.inputs[1:]):
        return kernel(layer)
    x, y, span, size = head.inputs[0], layer.output, Span(0), 1
    if axis and isinstance(head.op, ops.Conv | Pool):
        window, length = head.op.window, y.shape[axis]
        if window.before[1] or window.after[1]:
            return kernel(layer)
        span = window.span(axis)
        size = min(_CHUNK * (4 if head.macs < _CHEAP_MACS * length else 1), -(-length // 2))
    small = {x: replace(x, shape=resized(x.shape, axis, (size - 1) * span.stride + span.extent))}
    steps = {x: span.stride * math.prod(x.shape[axis + 1 :])}
    for node in layer.nodes:
        for each in (*(node.inputs if node is not head else ()), node.output):
            at = axis - y.rank + each.rank
            if at < 0 or each.shape[at] == 1:
                continue
            if each.is_constant or (each is x and span != Span(axis)):
                return kernel(layer)
            small.setdefault(each, replace(each, shape=resized(each.shape, at, size)))
            steps[each] = math.prod(each.shape[at + 1 :])
    nodes = (
        Node(n.op, tuple(small.get(t, t) for t in n.inputs), small[n.output], n.sources) for n in layer.nodes
    )
    inner = chunked(Layer(tuple(nodes)), [at for at in ranged if at > axis], kernel)
    given = {small.get(each.tensor, each.tensor): at for at, each in enumerate(layer.operands)}
    return ChunkedKernel(layer, inner, axis, [given[each.tensor] for each in inner.layer.operands], steps)


class ChunkedKernel(Kernel):
    """Cores share each chunk if its kernel divides its work, and otherwise share the chunks."""

    divides = True

    def __init__(
        self, layer: Layer, inner: Kernel, axis: int, sources: list[int], steps: Mapping[Tensor, int]
    ) -> None:
        """`sources` has the layer's operand for each of the chunk's, and `steps` the elements to each next index."""
        super().__init__(layer)
        self.inner, self._axis, self._sources, self._steps = inner, axis, sources, steps
        self._size, self._length = inner.layer.output.shape[axis], layer.output.shape[axis]
        self._inner_rows = inner.layer.axis if inner.tiles and inner.layer.axis != axis else None
        self.label, self.reason = inner.label_for(inner.layer.rows), inner.reason

    @property
    def tiles(self) -> bool:
        return False

    def cost(self, rows: int) -> float:
        return self.inner.cost(self.inner.layer.rows) * -(-self._length // self._size)

    def scratch(self, rows: int) -> int:
        return self.inner.scratch(self.inner.layer.rows)

    def followed(self, axes: Collection[int]) -> Mapping[int, int]:
        own = {self._axis: self._size - 1} | ({} if self._inner_rows is None else {self._inner_rows: 0})
        others = [axis for axis in axes if axis not in own]
        return {axis: own[axis] for axis in axes if axis in own} | dict(self.inner.followed(others))

    def code(self, rows: int, split: bool) -> Code:
        return self.code_within(rows, split, ())

    def code_within(self, rows: int, split: bool, axes: Collection[int]) -> Code:
        layer, inner, has_rows = self.layer, self.inner, self._inner_rows in axes
        others = [axis for axis in axes if axis not in (self._axis, self._inner_rows)]
        code = inner.code_within(inner.layer.rows, has_rows, others)
        operands = [layer.operands[at].tensor for at in self._sources]
        body = render_body(
            _TEMPLATE,
            stop=f"stop{self._axis}" if self._axis in axes else self._length,
            rows=f"stop{self._inner_rows}" if has_rows else inner.layer.rows,
            size=self._size,
            length=self._length,
            y=(layer.output.dtype, self._steps[layer.output]),
            operands=[
                (at, x.dtype, self._steps.get(x, 0)) for at, x in zip(self._sources, operands, strict=True)
            ],
            # A chunk that moves back rewrites some outputs, which only the same part may do.
            shares_chunks=not inner.divides or self._size > 1,
            body=code.body,
        )
        return replace(code, body=body)
