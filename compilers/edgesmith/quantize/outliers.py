"""Gives a perceptron's few outlier channels layers of their own, as LLM.int8 does (Dettmers and others, 2022).

In a trained transformer, some hidden channels are tens of times larger than the rest at a few tokens. No factor passes
through GELU to even them out, and clipping them changes what the next attention reads. Apart, each part has its own
range and table. The two parts' results are added.
"""

from dataclasses import replace

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.rewrite import Rewriter
from edgesmith.quantize.front import is_layer
from edgesmith.quantize.functions import Function, find_functions
from edgesmith.quantize.smoothing import channel_ranges

# At most one channel in so many moves.
RARITY = 32
# The rounding noise must fall by this factor, for the two small layers and the sum that are added to a run.
LEAST_GAIN = 4
_SUFFIX = "/outliers"


def split_outliers(graph: Graph, samples: Samples) -> Graph:
    """The result computes the same, in float."""
    producers, read_once = graph.producers(), graph.sole_consumers()
    perceptrons = {
        function.result: (first, function, second)
        for function in find_functions(graph)
        if (first := producers.get(function.argument)) and (second := read_once.get(function.result))
        if all(isinstance(each.op, ops.Dense) and is_layer(each) for each in (first, second))
        if function.result.shape[-1] >= RARITY and function.is_soft_rectifier
    }
    ranges = channel_ranges(graph, samples, perceptrons)
    outliers = {y: found for y, ends in ranges.items() if (found := _outliers(np.abs(ends).max(axis=0))).size}
    if not outliers:
        return graph
    b = Rewriter(graph)

    def rule(node: Node) -> Tensor | None:
        if (y := node.inputs[0]) not in outliers:
            return None
        is_common = np.ones(y.shape[-1], bool)
        is_common[outliers[y]] = False
        # The common part keeps its width, which suits the kernels' tiles, with zeros in the outliers' places.
        common = _part(b, *perceptrons[y], slice(None), is_common, "")
        rare = _part(b, *perceptrons[y], outliers[y], np.ones(len(outliers[y]), bool), _SUFFIX)
        return b.like(node, ops.Binary("add"), common, rare)

    return b.run(rule)


def holds_outliers(x: Tensor) -> bool:
    """Its rare extremes are all that it is for, so it is never clipped."""
    return _SUFFIX in x.name


def _outliers(peaks: Array) -> Array:
    """The channels whose moving leaves the least sum of squared steps, if that gains enough."""
    order, counts = np.argsort(-peaks), np.arange(len(peaks) // RARITY + 1)
    squares = np.square(peaks[order[counts]], dtype=np.float64)
    noise = counts * squares[0] + (len(peaks) - counts) * squares
    return np.sort(order[: noise.argmin() * (LEAST_GAIN * noise.min() < noise[0])])


def _part(
    b: Rewriter,
    first: Node,
    function: Function,
    second: Node,
    channels: Array | slice,
    used: Array,
    suffix: str,
) -> Tensor:
    """The perceptron on these channels, of which those that are not `used` are zero. The bias is the common part's."""

    def constant(old: Tensor, value: Array) -> Tensor:
        return replace(old, shape=value.shape, data=np.ascontiguousarray(value, old.dtype))

    x, weights, bias = first.inputs
    inputs = (
        b[x],
        constant(weights, weights.value[channels] * used[:, None]),
        constant(bias, bias.value[channels] * used),
    )
    with b.source(*first.sources):
        made = {first.output: b.add(first.op, *inputs, name=first.output.name + suffix)}
    for node in function.nodes:
        with b.source(*node.sources):
            operands = (made.get(each, each) for each in node.inputs)
            made[node.output] = b.add(node.op, *operands, name=node.output.name + suffix)
    _, weights, bias = second.inputs
    columns, shifts = (
        constant(weights, weights.value[:, channels] * used),
        constant(bias, bias.value * (not suffix)),
    )
    return b.add(
        second.op, made[function.result], columns, shifts, name=second.output.name + (suffix or "/common")
    )
