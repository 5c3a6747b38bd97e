"""Brings input channels of different scales, such as pascals beside g, to one range before they are rounded.

Each root of the front gets `(x - centre) / radius` by channel, in float. The inverse and the model's own
scalers are folded into the first layers. `quantize.host` later leaves that float step to the host.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Port, Tensor, ops
from edgesmith.ir.rewrite import Rewriter, joined_sources, without_dead_nodes
from edgesmith.ir.tensor import FLOAT
from edgesmith.ir.unbroadcast import unbroadcast
from edgesmith.passes.integer.demand import data_inputs
from edgesmith.quantize.channel_plan import TOLERANCE, ChannelPlan
from edgesmith.quantize.front import Front, affine_terms, with_zero_padding
from edgesmith.quantize.layers import fold_into_layer
from edgesmith.quantize.running import Stream

# Equalising complicates the C interface, so it must cut the rounding error by at least this factor.
LEAST_GAIN = 2


@dataclass(frozen=True)
class Equalised:
    graph: Graph
    entries: dict[Tensor, Tensor] = field(default_factory=dict)  # each root with its equalised form
    tensors: set[Tensor] = field(default_factory=set)  # the equalised forms, also rearranged


def equalise_inputs(graph: Graph, samples: Samples, kept: Collection[str]) -> Equalised:
    """The graph is returned as it is, unless its inputs gain."""
    front = Front(graph, kept)
    if not front.exits:
        return Equalised(graph)
    # Samples that are not finite give NaN here, so no gain. Calibration then reports them.
    with np.errstate(all="ignore"):
        plan = ChannelPlan(front, *_ranges(graph, front, samples))
        gaining = [each.view.origins for each in front.exits if plan.gain(each) > LEAST_GAIN]
        if not gaining:
            return Equalised(graph)
        return _Folder(graph, front, plan, _roots_behind(front, gaining)).equalised()


def _roots_behind(front: Front, origins: list[Array]) -> set[Tensor]:
    """The roots of these elements, and all that the front joins to them."""
    starts = [front.views[root].origins.flat[0] for root in front.roots]

    def roots_of(elements: Array) -> set[Tensor]:
        numbers = np.bincount(np.searchsorted(starts, elements[elements > 0], "right") - 1)
        return {front.roots[number] for number in np.flatnonzero(numbers)}

    joins = [roots_of(front.views[n.output].origins) for n in front.nodes if isinstance(n.op, ops.Concat)]
    roots = {root for elements in origins for root in roots_of(elements)}
    while more := {root for joined in joins if joined & roots for root in joined - roots}:
        roots |= more
    return roots


def _ranges(graph: Graph, front: Front, samples: Samples) -> tuple[Array, Array]:
    """The least and greatest value of each element of the roots."""
    lows, highs = np.full(front.count, np.inf), np.full(front.count, -np.inf)
    lows[0] = highs[0] = 0
    places = {root: front.views[root].origins for root in front.roots}
    stream = Stream(without_dead_nodes(replace(graph, outputs=[Port.of(x.name, x) for x in places])), graph)
    for sample in samples:
        for x, value in stream.trace(sample):
            if x in places:
                at = slice(places[x].flat[0], places[x].flat[-1] + 1)
                np.minimum(lows[at], value.ravel(), out=lows[at])
                np.maximum(highs[at], value.ravel(), out=highs[at])
    return lows, highs


class _Folder(Rewriter):
    """Rearranges the equalised roots as the front does its own. The old front stays only where it is read."""

    def __init__(self, graph: Graph, front: Front, plan: ChannelPlan, roots: set[Tensor]) -> None:
        super().__init__(graph)
        self.front, self.plan, self.roots = front, plan, roots
        self.exits = {(each.node, each.x): each for each in front.exits}
        self.twins: dict[Tensor, Tensor] = {}  # each old tensor's counterpart, made from the equalised roots
        self.restored: dict[Tensor, Tensor] = {}

    def equalised(self) -> Equalised:
        graph = self.run(self._visit)
        return Equalised(graph, {x: self.twins[x] for x in self.roots}, set(self.twins.values()))

    def _visit(self, node: Node) -> Tensor | None:
        for root in (x for x in node.inputs if x in self.roots and x not in self.twins):
            self.twins[root] = self._equalise(root)
        if not any(x in self.twins for x in node.inputs):
            return None
        if node in self.front.nodes:
            self.twins[node.output] = self._follow(node)
            return None
        exits = {x: self.exits[node, x] for x in node.inputs if x in self.twins and (node, x) in self.exits}
        first = exits.get(node.inputs[0])
        if first and (inverse := self.plan.folded(first)):
            self.sources = joined_sources([node.sources, first.view.scalers])
            return self.like(node, node.op, self.twins[first.x], *fold_into_layer(node, *inverse))
        return self.like(node, node.op, *(self._restore(x) if x in exits else self[x] for x in node.inputs))

    def _equalise(self, root: Tensor) -> Tensor:
        at = self.front.views[root].origins
        centres, radii = (self._compact(part[at]) for part in (self.plan.centres, self.plan.radii))
        with self.source(root.name):
            centred = self.binary("sub", self[root], centres)
            return self.binary("div", centred, radii)

    def _follow(self, node: Node) -> Tensor:
        if terms := affine_terms(node):
            return self.twins[terms[0]]
        data = data_inputs(node)
        return self.add(with_zero_padding(node.op), *(self.twins[x] for x in data), *node.inputs[len(data) :])

    def _restore(self, x: Tensor) -> Tensor:
        if x not in self.restored:
            view, y = self.front.views[x], self.twins[x]
            factors, shifts = self.plan.inverse(view)
            typical = np.fmax.reduce(np.abs(factors), axis=None)
            with self.source(*(view.scalers or self.sources)):
                if np.any(np.abs(factors - 1) > TOLERANCE):
                    y = self.binary("mul", y, self._compact(np.nan_to_num(factors)))
                if np.any(np.abs(shifts) > TOLERANCE * typical):
                    y = self.binary("add", y, self._compact(shifts))
            self.restored[x] = y
        return self.restored[x]

    def _fresh_name(self) -> str:
        """The error report finds tensors by name, so this one must differ from those of earlier passes."""
        return f"{super()._fresh_name()}/equalised"

    def _compact(self, values: Array) -> Tensor:
        return self.constant(unbroadcast(values.astype(FLOAT)))
