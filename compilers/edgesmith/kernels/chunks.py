"""Makes windows follow a range along an axis on which their kernels do not tile: a signal's time, or a batch.

The layer's kernel is generated for one chunk of that axis, and is run on as many chunks as a run needs.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesmith.codegen.kernel import Code, Kernel
from edgesmith.codegen.templates import render_body
from edgesmith.ir import Graph, Node, Span, Tensor, ops
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.ir.ops.pooling import Pool
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import limits, resized
from edgesmith.schedule.layer import Layer

_TEMPLATE = Path(__file__).with_name("chunks.c.j2")
# Outputs in a chunk of a signal: a multiple of every register tile's pixels. Cheap ones go four times as many.
_CHUNK, _CHEAP_MACS = 48, 2**12


def _chunk_axis(node: Node, ranged: Collection[int]) -> int | None:
    axis = node.outputs[0].outer_axis
    slides = isinstance(node.op, ops.Conv | Pool) and axis in ranged and axis != 1
    return axis if slides and axis is not None and math.prod(node.inputs[0].shape[:axis]) == 1 else None


def with_padding_apart(graph: Graph) -> Graph:
    """Gives a window's padding along a chunked axis a node of its own, so that all chunks are alike."""
    live, rewriter = Liveness(graph), Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        op, x, axis = node.op, node.inputs[0], _chunk_axis(node, live.axes(node.output))
        if not axis or not isinstance(op, ops.Conv | ops.MaxPool) or not op.window.is_padded:
            return None
        window, none = op.window, (0,) * x.rank
        before, after = (resized(none, axis, side[axis - 1]) for side in (window.before, window.after))
        fill = x.zero_point if isinstance(op, ops.Conv) else -np.inf if x.is_float else limits(x.dtype)[0]
        padded = rewriter.add(ops.Pad(before, after, fill), rewriter[x])
        bare = replace(
            window, before=resized(window.before, axis - 1, 0), after=resized(window.after, axis - 1, 0)
        )
        return rewriter.like(
            node, replace(op, window=bare), padded, *map(rewriter.__getitem__, node.inputs[1:])
        )

    return rewriter.run(rule)


def chunked(layer: Layer, ranged: Collection[int], kernel: Callable[[Layer], Kernel]) -> Kernel | None:
    """`ranged` are the axes of its output whose sizes vary. None if the layer is of another kind."""
    head, axis = layer.head, _chunk_axis(layer.head, ranged)
    if (
        axis is None
        or not isinstance(head.op, ops.Conv | Pool)
        or not all(x.is_constant for x in head.inputs[1:])
    ):
        return None
    x, y, window = head.inputs[0], layer.output, head.op.window
    span, length = window.span(axis) if axis else Span(0), y.shape[axis]
    if axis and (window.before[axis - 1] or window.after[axis - 1]):
        return None
    size = min(_CHUNK * (4 if head.macs < _CHEAP_MACS * length else 1), -(-length // 2)) if axis else 1
    small = {x: replace(x, shape=resized(x.shape, axis, (size - 1) * span.stride + span.extent))}
    steps = {x: span.stride * math.prod(x.shape[axis + 1 :])}
    for node in layer.nodes:
        for each in (*(node.inputs if node is not head else ()), node.output):
            at = axis - y.rank + each.rank
            if at < 0 or each.shape[at] == 1:
                continue
            if each.is_constant or (each is x and span != Span(axis)):
                return None
            small.setdefault(each, replace(each, shape=resized(each.shape, at, size)))
            steps[each] = math.prod(each.shape[at + 1 :])
    nodes = (
        Node(n.op, tuple(small.get(t, t) for t in n.inputs), small[n.output], n.sources) for n in layer.nodes
    )
    inner = kernel(Layer(tuple(nodes)))
    given = {small.get(each.tensor, each.tensor): at for at, each in enumerate(layer.operands)}
    sources = [given[each.tensor] for each in inner.layer.operands]
    return ChunkedKernel(layer, inner, axis, sources, steps)


class ChunkedKernel(Kernel):
    divides = True

    def __init__(
        self, layer: Layer, inner: Kernel, axis: int, sources: list[int], steps: Mapping[Tensor, int]
    ) -> None:
        """`sources` has the layer's operand for each of the chunk's, and `steps` the elements to each next index."""
        super().__init__(layer)
        self.inner, self._axis, self._sources, self._steps = inner, axis, sources, steps
        self._size, self._length = inner.layer.output.shape[axis], layer.output.shape[axis]
        self.label, self.reason = inner.label_for(inner.layer.rows), inner.reason

    def cost(self, rows: int) -> float:
        return self.inner.cost(self.inner.layer.rows) * -(-self._length // self._size)

    def scratch(self, rows: int) -> int:
        return self.inner.scratch(self.inner.layer.rows)

    def followed(self, axes: Collection[int]) -> Mapping[int, int]:
        return {self._axis: self._size - 1} if self._axis in axes else {}

    def code(self, rows: int, split: bool) -> Code:
        return self.code_within(rows, split, ())

    def code_within(self, rows: int, split: bool, axes: Collection[int]) -> Code:
        layer, code = self.layer, self.inner.code(self.inner.layer.rows, split=False)
        operands = [layer.operands[at].tensor for at in self._sources]
        body = render_body(
            _TEMPLATE,
            stop=f"stop{self._axis}" if axes else self._length,
            size=self._size,
            length=self._length,
            y=(layer.output.dtype, self._steps[layer.output]),
            operands=[
                (at, x.dtype, self._steps.get(x, 0)) for at, x in zip(self._sources, operands, strict=True)
            ],
            inner=self.inner,
            body=code.body,
        )
        return replace(code, body=body)
