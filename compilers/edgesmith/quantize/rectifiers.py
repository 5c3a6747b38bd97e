"""Evens out the channels on both sides of a soft rectifier, such as SiLU or hard swish.

No factor passes exactly through such a function, and all channels share its table. But it is nearly linear for a
narrow channel and nearly ReLU for a wide one, so f(s * x) is nearly k * f(x). A channel takes the s at which that
error and the rounding errors together move the model's output least.

The float graph stays exact: it divides by s before the function, and multiplies by k after it. Those two nodes are
left out where the function computes in integers. So it is with ReLU6, whose ceiling a factor lowers.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.functions import Function
from edgesmith.quantize.layers import names_of
from edgesmith.quantize.ranges import STEPS
from edgesmith.quantize.running import affordable
from edgesmith.quantize.sensitivity import CENTRES, Channels, Survey, watch_gradients

# An approximation must cut the error to this share, since its own is measured on few samples.
GREATEST_SHARE = 0.8
# A cautious proposal counts the approximation's error this many times.
CAUTION = 8
TRIAL_SAMPLES = 5, 32  # at least and at most
_FACTORS = 2 ** (np.arange(-15, 13) / 3)
_UNSCALED = 15
_HIGHS = 2 ** (np.arange(0, 17) / 2)  # the upper ends of the table to try
_LOW = -5  # below this, a rectifier is flat
_BEFORE, _AFTER = "/before its scaling", "/after its scaling"


@dataclass(frozen=True)
class Scaling:
    """By channel: f(inner * x) stands for outer * f(x)."""

    inner: Array
    outer: Array
    high: float  # the greatest argument that the table should hold


def propose(function: Function, shares: Array, result: Channels, later: Array) -> list[Scaling]:
    """The plain table, and the best by the survey: with no factors, with cautious ones and with any.

    `shares` is the survey's histogram. `later` is the sensitivity of the result and all that keep its scale.
    """
    is_seen = np.isfinite(shares.sum(axis=1, keepdims=True))
    shares = np.where(is_seen, shares, 0).astype(np.float64)
    # Neighbouring bins stand in for the values that later samples bring.
    for _ in range(2):
        padded = np.pad(shares, [(0, 0), (1, 1)], "edge")
        shares = shares / 2 + (padded[:, :-2] + padded[:, 2:]) / 4
    exact, sensitivity = function(CENTRES).astype(np.float64), result.sensitivity[:, None]
    energy, scaled = (shares @ exact**2)[:, None], _FACTORS[:, None] * CENTRES
    slopes = shares @ np.square((function(scaled + 0.01) - function(scaled - 0.01)) / 0.02).T
    ones = np.ones(len(shares))
    best = [(np.inf, Scaling(ones, ones, np.inf))] * 3
    for high in _HIGHS:
        table = function(np.clip(scaled, _LOW, high)).astype(np.float64)
        products, squares = (shares * exact) @ table.T, shares @ np.square(table).T
        with np.errstate(all="ignore"):
            outer = squares / products  # by least squares
            outer[:, _UNSCALED] = 1
            # A fit that rests on the flat part alone would be far off for any value that left it.
            is_sound = np.abs(np.log(outer / _FACTORS)) < 1
            misfit = energy - 2 * products / outer + squares / outer**2
            rounding = (sensitivity * slopes * (high - _LOW) ** 2 + later[:, None] * high**2) / (
                12 * STEPS**2
            )
            misfit, rounding = result.coherence * sensitivity * misfit, rounding / outer**2
        is_plain = _FACTORS == 1
        allowed = is_plain | (is_sound & is_seen)
        for at, (may, caution) in enumerate([(is_plain, 1), (allowed, CAUTION), (allowed, 1)]):
            errors = np.where(may, caution * misfit + rounding, np.inf)
            chosen = errors.argmin(axis=1)
            if (error := errors.min(axis=1).sum()) < best[at][0]:
                best[at] = error, Scaling(_FACTORS[chosen], outer[np.arange(len(chosen)), chosen], high)
    return [Scaling(ones, ones, np.inf), *(scaling for _, scaling in best)]


def choose(
    graph: Graph, samples: Samples, proposals: Mapping[Function, list[Scaling]], seen: Survey
) -> dict[Function, Scaling]:
    """Each function's proposal that moves the output least, on other samples than the survey's.

    A survey misses rare large values, and errors that add up across channels.
    """
    functions = {function.result: function for function in proposals}
    errors = {function: np.zeros(len(each)) for function, each in proposals.items()}

    def see(y: Tensor, gradient: Array, values: Mapping[Tensor, Array]) -> None:
        if not (function := functions.get(y)):
            return
        reach = float(seen.channels[y].high.max())
        for at, scaling in enumerate(proposals[function]):
            # Calibration sees more samples than the survey, and would widen the plain table for this one.
            high = scaling.high if scaling.high < np.inf else max(reach, float(values[y].max()), 1)
            error = _by_table(function, replace(scaling, high=high), values[function.argument]) - values[y]
            effects = (gradient * error).reshape(-1, y.shape[-1])
            # The first is the true estimate. The others miss one kind of coherence each, but vary far less.
            sums = (effects.sum(), effects.sum(axis=0), effects.sum(axis=1))
            errors[function][at] += sum(np.sum(np.square(each, dtype=np.float64)) for each in sums)

    if proposals:
        backwards = replace(samples, load=lambda at: samples.load(len(samples) - 1 - at))
        watch_gradients(graph, affordable(graph, backwards, *TRIAL_SAMPLES), see)
    for each in errors.values():
        each[0] *= GREATEST_SHARE
    return {f: proposals[f][int(np.argmin(each))] for f, each in errors.items()}


def _by_table(function: Function, scaling: Scaling, x: Array) -> Array:
    """The function's result as int8 would give it."""
    step = (scaling.high - _LOW) / STEPS
    table = function(_LOW + step * np.arange(STEPS + 1))
    fine = np.ptp(table) / STEPS
    places = np.clip(x * (scaling.inner / step).astype(FLOAT) + FLOAT.type(0.5 - _LOW / step), 0, STEPS)
    rounded = (np.rint(table / fine) * fine).take(places.astype(np.intp), mode="clip")
    return np.asarray(rounded / scaling.outer.astype(FLOAT))


def exact_nodes(function: Function, scaling: Scaling) -> list[Node]:
    """In place of the function's nodes, once its argument and its result hold scaled values."""
    x, y, sources = function.argument, function.result, function.nodes[-1].sources
    before, after = replace(x, name=x.name + _BEFORE), replace(y, name=y.name + _AFTER)
    inner, outer = (
        Tensor(f"{t.name}/factors", factors.shape, FLOAT, data=factors.astype(FLOAT))
        for t, factors in ((x, scaling.inner), (y, scaling.outer))
    )
    return [
        Node(ops.Binary("div"), (x, inner), before, sources),
        *(_renamed(node, {x: before, y: after}) for node in function.nodes),
        Node(ops.Binary("mul"), (after, outer), y, sources),
    ]


def is_unscaled(x: Tensor) -> bool:
    """Whether it lies between a function and its scaling, so that the integer graph has no such tensor."""
    return x.name.endswith((_BEFORE, _AFTER))


def as_tables(graph: Graph, kept: Collection[str], is_raised: Callable[[Node], bool]) -> Graph:
    """Without the scaling around the functions, unless they are raised, or a step or the layer is `kept` float."""
    producers = graph.producers()
    moved: dict[Tensor, Tensor] = {}
    dropped = set()
    for last in (node for node in graph.nodes if node.inputs[0].name.endswith(_AFTER)):
        pending = [last]
        nodes: dict[Node, None] = {}
        while pending:
            nodes[node := pending.pop()] = None
            if node.output.name.endswith(_BEFORE):
                first = node
            else:
                pending += (producers[x] for x in node.inputs if not x.is_constant)
        names = (name for each in (producers[first.inputs[0]], *nodes) for name in names_of(each))
        if not is_raised(last) and not any(name in kept for name in names):
            moved |= {first.output: first.inputs[0], last.inputs[0]: last.output}
            dropped |= {first, last}
    return replace(graph, nodes=[_renamed(node, moved) for node in graph.nodes if node not in dropped])


def _renamed(node: Node, moved: dict[Tensor, Tensor]) -> Node:
    if moved.keys().isdisjoint((*node.inputs, *node.outputs)):
        return node
    inputs = tuple(moved.get(x, x) for x in node.inputs)
    return Node(node.op, inputs, moved.get(node.output, node.output), node.sources)
