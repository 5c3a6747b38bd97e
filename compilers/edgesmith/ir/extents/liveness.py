"""Which elements of each tensor a run needs, as a function of the sizes of its ranges.

It works backwards on a finished graph: from the outputs' true sizes, and from the operators that ignore padding.
Elements outside a tensor's box need not be computed, and may then hold anything.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents import values
from edgesmith.ir.extents.demand import Box, Extent, demand, ignores_garbage, whole
from edgesmith.ir.extents.size import Size
from edgesmith.ir.extents.tracker import Tracker
from edgesmith.ir.graph import Graph, Node, Port
from edgesmith.ir.prologue import prologue_nodes, renewed
from edgesmith.ir.ranges import LAST_ROW_ONLY
from edgesmith.ir.tensor import Array, Tensor

# Of these axes of a node's output: those along which its kernel stops at the end of the box, each with the most
# indices by which it may overshoot.
Follows = Callable[[Node, Collection[int]], Mapping[int, int]]


class Liveness:
    def __init__(self, graph: Graph, follows: Follows = lambda _, axes: dict.fromkeys(axes, 0)) -> None:
        self.graph, self.ranges = graph, sz.of_ranges(graph.ranges)
        self._values = _known_values(graph, self.ranges)
        self._boxes = {state.following: whole(state.following) for state in graph.states}
        for port in graph.outputs:
            self._add(port.tensor, self._wanted(port))
        prologue, varying = (
            prologue_nodes(graph),
            {x.name for x in graph.ranges if x.tensor in renewed(graph)},
        )
        for node in reversed(graph.nodes):
            boxes: Mapping[int, Box] = {}
            for y in node.outputs if node in prologue else ():
                # Later runs, at other sizes, read what the first one leaves.
                self._boxes[y] = tuple(
                    extent
                    if varying.isdisjoint(sz.range_names(extent.first) | sz.range_names(extent.stop))
                    else full
                    for extent, full in zip(self.box(y), whole(y), strict=True)
                )
            if len(node.outputs) == 1:
                box = self.box(node.output)
                if not ignores_garbage(node):
                    followed, full = follows(node, self.axes(node.output)), whole(node.output)
                    box = tuple(
                        extent.before(box[axis].stop + followed[axis]) if axis in followed else extent
                        for axis, extent in enumerate(full)
                    )
                boxes = demand(node, box, self.sizes_in)
            for position, x in enumerate(node.inputs):
                self._add(x, boxes.get(position) or whole(x))

    def box(self, x: Tensor) -> Box:
        return self._boxes.get(x) or whole(x)

    def axes(self, x: Tensor) -> list[int]:
        """Those along which the box is not always the whole tensor."""
        return [axis for axis, extent in enumerate(self.box(x)) if extent != (0, x.shape[axis])]

    def sizes_in(self, x: Tensor) -> list[Size] | None:
        """Its elements, if they follow from the sizes of ranges alone."""
        if x.is_constant:
            return [int(value) for value in x.value.flat]
        return list(self._values[x].flat) if x in self._values else None

    def _wanted(self, port: Port) -> Box:
        shapes = {each.name: each.tensor for each in self.graph.outputs}
        shape = self.sizes_in(shapes[port.shape_port]) if port.ranges and port.shape_port in shapes else None
        if shape is None:
            return whole(port.tensor)
        box = [Extent(0, shape[axis]) for axis in port.permutation or range(len(shape))]
        if LAST_ROW_ONLY in self.ranges and (axis := row_axis(port)) is not None:
            last = sz.maximum(box[axis].stop - 1, 0)
            box[axis] = Extent(sz.minimum(last, self.ranges[LAST_ROW_ONLY] * sz.high(last)), box[axis].stop)
        return (*box, *whole(port.tensor)[len(box) :])

    def _add(self, x: Tensor, box: Box) -> None:
        if x.is_constant:
            return
        box = tuple(extent.within(size) for extent, size in zip(box, x.shape, strict=True))
        self._boxes[x] = tuple(map(Extent.hull, self._boxes.get(x, box), box))


def row_axis(port: Port) -> int | None:
    """Of a ranged output's tensor: the first axis whose size varies, unless that is its last."""
    order = port.permutation or range(port.source.rank)
    axes = (at for at, axis in enumerate(order[:-1]) if axis in port.varying_axes)
    return next(axes, None) if port.ranges else None


def _known_values(graph: Graph, sizes: Mapping[str, Size]) -> dict[Tensor, Array]:
    tracker = Tracker()
    known = tracker.values
    known.update({x.tensor: np.array([sizes[x.name]], object) for x in graph.ranges if x.tensor})
    for node in graph.nodes:
        is_known = all(x in known or x.is_constant for x in node.inputs)
        if is_known and not isinstance(node.op, ops.ControlFlow):
            found = values.evaluated(tracker, node)
            known.update({} if found is None else {node.output: found})
    return known
