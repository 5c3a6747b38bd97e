"""Keeps the padding of ranged tensors out of every statistic."""

from collections.abc import Mapping

import numpy as np

from edgesmith.ir import Array, Graph, Tensor, ops
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.ir.extents.size import Size, value_at
from edgesmith.ir.ranges import with_sums


class PaddingHider:
    """Shows a tensor with its live entries repeated in place of the others, so that observers need no masks."""

    def __init__(self, graph: Graph) -> None:
        self._graph, live = graph, Liveness(graph)
        self._stops: dict[Tensor, dict[int, list[Size]]] = {}
        for x in (*graph.given, *graph.producers()):
            if x.is_float or x.quant:
                self._stops[x] = {axis: [live.box(x)[axis].stop] for axis in live.axes(x)}
        readers = graph.consumers()
        for node in graph.nodes:
            if not isinstance(node.op, ops.MaskPadding) or node.output not in self._stops:
                continue
            own = self._stops[node.output]
            for axis, stops in self._stops.get(node.inputs[0], {}).items():
                own.setdefault(axis, []).extend(stops)
            # No integer stands for minus infinity before a softmax. Seeing it, the quantiser leaves both float.
            if node.op.fill and node.output.is_float and not node.op.only_loses(readers[node.output]):
                own.pop(node.op.axis, None)

    def sizes(self, given: Mapping[Tensor, Array]) -> dict[str, int]:
        ranges = self._graph.ranges
        return with_sums(ranges, {each.name: int(given[each.tensor][0]) for each in ranges if each.tensor})

    def hidden(self, x: Tensor, value: Array, sizes: Mapping[str, int]) -> Array:
        for axis, stops in self._stops.get(x, {}).items():
            stop = min(value_at(each, sizes) for each in stops)
            places = np.arange(x.shape[axis]) % max(stop, 1)
            value = value.take(places, axis) if stop > 0 else np.full_like(value, x.zero_point)
        return value
