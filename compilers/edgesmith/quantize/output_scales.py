"""Gives each channel of an output its own scale and offset where one range is too coarse, as for pascals beside g.

An output's tail is the nodes after its last layers that only scale, shift, clamp, add or rearrange. If such a
layer's own channels differ in scale, it is rewritten to give `(y - centre) / radius` by channel, which integers
hold well. The inverse and the tail stay float, until `quantize.host` leaves them to the host.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Port, Tensor, ops
from edgesmith.ir.rewrite import Rewriter, without_dead_nodes
from edgesmith.ir.tensor import FLOAT
from edgesmith.passes.integer.demand import data_inputs, selects
from edgesmith.quantize.front import affine_terms, is_layer, rearranges, with_zero_padding
from edgesmith.quantize.layers import final_tensors, names_of
from edgesmith.quantize.ranges import RangeObserver
from edgesmith.quantize.running import Stream

# An output needs scales by channel if one range for all would be this many times wider than some channel's own.
LEAST_GAIN = 8
# A norm's channels get ranges of their own only if each sample shows so many values of each.
LEAST_ROWS = 8

Bounds = Mapping[
    Tensor, tuple[Array, Array]
]  # the least and greatest value that each element was seen to take


@dataclass(frozen=True)
class ScaledOutputs:
    graph: Graph
    tail: set[Node] = field(default_factory=set)  # these stay float
    heads: list[Tensor] = field(default_factory=list)  # what the tails read
    equalised: set[Tensor] = field(default_factory=set)  # the rewritten layers' results
    # By output name: each element's centre and width, against which its error is measured.
    units: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def without_tails(self) -> Graph:
        """The graph with the heads as outputs, in place of the outputs that the tails make."""
        kept = [port for port in self.graph.outputs if port.name not in self.units]
        outputs = [*kept, *(Port.of(x.name, x) for x in self.heads)]
        return without_dead_nodes(replace(self.graph, outputs=outputs)) if self.units else self.graph


def equalise_outputs(
    graph: Graph,
    samples: Samples,
    observers: Mapping[Tensor, RangeObserver],
    kept: Collection[str],
    entries: Collection[Tensor],
) -> ScaledOutputs:
    """The graph is returned as it is, unless an output gains. No tail reaches back past `entries`."""
    # An element of a ranged output has no range of its own: the samples may all be too short to reach it.
    ports = [port for port in graph.outputs if not port.ranges]
    tails = {port.name: _Tail(graph, port.tensor, observers, kept, entries) for port in ports}
    # The weights alone clear most models, which saves a pass over the samples.
    tails = {name: tail for name, tail in tails.items() if tail.is_coarse({})}
    if not tails:
        return ScaledOutputs(graph)
    wanted = {x for tail in tails.values() for x in (tail.output, *(layer.output for layer in tail.layers))}
    bounds = _bounds(graph, samples, wanted)
    tails = {name: tail for name, tail in tails.items() if tail.is_coarse(bounds)}
    return _rewritten(graph, tails, bounds) if tails else ScaledOutputs(graph)


class _Tail:
    """One output's tail, the Conv, Dense and norm `layers` that it starts from, and the `others` that it reads."""

    def __init__(
        self,
        graph: Graph,
        output: Tensor,
        observers: Mapping[Tensor, RangeObserver],
        kept: Collection[str],
        entries: Collection[Tensor],
    ) -> None:
        self.output, self.observers = output, observers
        self.final = final_tensors(replace(graph, outputs=[Port.of(output.name, output)]))
        self.nodes: list[Node] = []
        self.layers: list[Node] = []
        unshared = {output, *graph.sole_consumers()}
        pending = {output: None}
        for node in reversed(graph.nodes):
            y = node.outputs[0]
            if y not in pending or y not in observers or y in entries or set(names_of(node)) & set(kept):
                continue
            if (is_layer(node) or _is_norm(node)) and node.inputs[0] in observers:
                self.layers.append(node)
            elif affine_terms(node) or rearranges(node) or (y in unshared and _clamps_or_adds(node)):
                self.nodes.append(node)
                pending |= dict.fromkeys(x for x in node.inputs if not x.is_constant)
            else:
                continue
            del pending[y]
        self.nodes.reverse()
        self.others = list(pending)

    def is_coarse(self, bounds: Bounds) -> bool:
        """Whether the output's one range is far wider than some element needs."""
        if not all(x in self.observers and self.observers[x].is_finite for x in (self.output, *self.others)):
            return False
        return any(
            _is_coarse(self.observers[x], width)
            for x, width in self.widths(bounds).items()
            if x in self.final
        )

    def widths(self, bounds: Bounds) -> dict[Tensor, Array]:
        """For each element of the tail's tensors, the width of the range that it needs."""
        widths = {x: np.broadcast_to(self.observers[x].width, x.shape) for x in self.others}
        for layer in self.layers:
            widths[layer.output] = np.broadcast_to(self.channel_widths(layer, bounds), layer.output.shape)
        for node in self.nodes:
            y = node.output
            if terms := affine_terms(node):
                width = widths[terms[0]] * np.abs(terms[1])
            elif isinstance(node.op, ops.Concat):
                # `choose_integer_nodes` has its own rule for joined parts of different ranges.
                width = np.array(self.observers[y].width)
            elif selects(node.op):
                indices = (x.value for x in node.inputs[len(data_inputs(node)) :])
                width = with_zero_padding(node.op).evaluate(node, widths[node.inputs[0]], *indices)
            else:
                width = np.asarray(sum(widths[x] for x in node.inputs if not x.is_constant))
            widths[y] = np.broadcast_to(width, y.shape)
        return widths

    def channel_widths(self, layer: Node, bounds: Bounds) -> Array:
        """Each channel's observed width, but no less than the weights' norm times the input's width.

        Steps finer than that would only resolve the rounding error of the layer's input. This floor also keeps
        a few similar samples from making a channel look narrow.
        """
        if _is_norm(layer):
            return self._norm_widths(layer.output, bounds)
        x, weights, bias = layer.inputs
        floor = np.linalg.norm(weights.value.reshape(bias.size, -1), axis=1) * self.observers[x].width
        if layer.output not in bounds:
            return np.asarray(floor)
        low, high = _by_channel(*bounds[layer.output])
        return np.asarray(np.maximum(floor, high - low))

    def _norm_widths(self, y: Tensor, bounds: Bounds) -> Array:
        """A norm has no weights to give a floor, so no channel counts as narrower than most."""
        if y not in bounds or y.size < LEAST_ROWS * y.shape[-1]:
            return np.full(y.shape[-1], self.observers[y].width)
        low, high = _by_channel(*bounds[y])
        return np.asarray(np.maximum(high - low, np.median(high - low)))


def _is_norm(node: Node) -> bool:
    return isinstance(node.op, ops.Normalise)


def _is_coarse(observer: RangeObserver, widths: Array) -> bool:
    return bool(np.any((widths > 0) & (LEAST_GAIN * widths < observer.width)))


def _clamps_or_adds(node: Node) -> bool:
    return isinstance(node.op, ops.Clamp) or node.op in (ops.Binary("add"), ops.Binary("sub"))


def _by_channel(low: Array, high: Array) -> tuple[Array, Array]:
    return low.reshape(-1, low.shape[-1]).min(axis=0), high.reshape(-1, high.shape[-1]).max(axis=0)


def _bounds(graph: Graph, samples: Samples, wanted: set[Tensor]) -> Bounds:
    bounds = {x: (np.full(x.shape, np.inf), np.full(x.shape, -np.inf)) for x in wanted}
    stream = Stream(graph)
    for sample in samples:
        for x, value in stream.trace(sample):
            if x in bounds:
                bounds[x] = np.minimum(bounds[x][0], value), np.maximum(bounds[x][1], value)
    return bounds


def _equalised(b: Rewriter, node: Node, centres: Array, radii: Array) -> Tensor:
    """The layer's result less the centres, over the radii. A norm takes that as its scale and shift."""
    x, name = b[node.inputs[0]], f"{node.output.name}/equalised output"
    if _is_norm(node):
        scaled = b.binary("div", b.add(node.op, x), b.constant(radii))
        return b.add(ops.Binary("sub"), scaled, b.constant(centres / radii), name=name)
    _, weights, bias = node.inputs
    weights = replace(weights, data=weights.value / radii.reshape(-1, *(1,) * (weights.rank - 1)))
    return b.add(node.op, x, weights, replace(bias, data=(bias.value - centres) / radii), name=name)


def _rewritten(graph: Graph, tails: Mapping[str, _Tail], bounds: Bounds) -> ScaledOutputs:
    widths: dict[Node, Array] = {}
    heads = [x for tail in tails.values() for x in tail.others]
    for tail in tails.values():
        for layer in tail.layers:
            own = tail.channel_widths(layer, bounds)
            observer = tail.observers[layer.output]
            if _is_coarse(observer, own) or (_is_norm(layer) and own.min() < observer.width / 2):
                widths[layer] = own
            else:
                heads.append(layer.output)
    rewriter = Rewriter(graph)
    equalised: list[Tensor] = []
    in_float: list[Tensor] = []

    def rule(node: Node) -> Tensor | None:
        if node not in widths:
            return None
        name = node.output.name
        centres = np.mean(_by_channel(*bounds[node.output]), axis=0).astype(FLOAT)
        radii = np.where(widths[node] > np.finfo(FLOAT).tiny, widths[node] / 2, 1).astype(FLOAT)
        equalised.append(_equalised(rewriter, node, centres, radii))
        factors, shifts = rewriter.constant(radii), rewriter.constant(centres)
        in_float.append(rewriter.add(ops.Binary("mul"), equalised[-1], factors, name=f"{name}/rescaled"))
        in_float.append(rewriter.like(node, ops.Binary("add"), in_float[-1], shifts))
        return in_float[-1]

    result = rewriter.run(rule)
    in_float += [rewriter[node.output] for tail in tails.values() for node in tail.nodes]
    heads = [*equalised, *(rewriter[x] for x in heads)]
    units = {}
    for name, tail in tails.items():
        low, high = bounds[tail.output]
        units[name] = (low + high) / 2, np.where(high > low, high - low, np.inf)
    return ScaledOutputs(result, {rewriter.made[x] for x in in_float}, heads, set(equalised), units)
