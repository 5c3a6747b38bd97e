"""Estimates each rounding's part in the error at the output, as its real error times the output's gradient there."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from edgesmith.ir import Array, Graph, Tensor
from edgesmith.ir.interpreter import evaluate_outputs
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.gradients import gradients
from edgesmith.quantize.mixed.fidelity import Fidelity, Values
from edgesmith.quantize.noise import real_values, stored_values
from edgesmith.quantize.running import Stream


@dataclass
class Effects:
    """By float tensor, in proportion to the noise's power at the output."""

    rounding: dict[Tensor, float] = field(default_factory=lambda: defaultdict(float))  # and clipping
    # The rest of its layer's own error: from the weights, a table, or the roundings inside attention or a loop.
    inner: dict[Tensor, float] = field(default_factory=lambda: defaultdict(float))


def measure_effects(
    floats: Graph, integers: Graph, twins: Mapping[Tensor, Tensor], fidelity: Fidelity
) -> Effects:
    """`twins` has the tensors of `integers` that stand for one of `floats`, each with that one."""
    # One that is held in both widths is judged by its coarser form.
    forms = {x: y for y, x in sorted(twins.items(), key=lambda pair: pair[0].q.scale)}
    effects, random, visible = Effects(), np.random.default_rng(0), fidelity.visible
    float_stream, integer_stream = Stream(floats), Stream(integers)

    def rounded(x: Tensor, value: Array) -> Array:
        return real_values(forms[x], stored_values(forms[x], value)).astype(FLOAT)

    for sample in fidelity.samples:
        given, exact = float_stream.given(sample), dict(float_stream.trace(sample))
        near = {x: rounded(x, exact[x]) for x in forms}
        # Each layer of both graphs is given the same inputs: the float model's, rounded.
        wanted = _each_alone(floats, given, near)
        stored = {y: stored_values(y, exact[x]) for y, x in twins.items()}
        made = _each_alone(integers, _given_alike(integer_stream, sample, exact), stored)
        for x, gradient in gradients(floats, exact, fidelity.seeds(exact, random)):
            if x not in forms:
                continue
            goal = wanted.get(x, exact[x])
            pairs = (
                (near[x], exact[x]),
                (real_values(forms[x], made[forms[x]]), goal),
                (rounded(x, goal), goal),
            )
            rounding, whole, last = (
                _power(gradient * (visible(x, actual, exact) - visible(x, expected, exact)))
                for actual, expected in pairs
            )
            effects.rounding[x] += rounding
            effects.inner[x] += whole - last
    return effects


def _given_alike(stream: Stream, sample: Mapping[str, Array], exact: Values) -> Values:
    """The integer graph's inputs, and the float graph's state in its types."""
    given, by_name = stream.given(sample), {x.name: x for x in exact}
    for x in (state.current for state in stream.graph.states if state.current.name in by_name):
        twin = by_name[x.name]
        given[x] = exact[twin] if twin.dtype == x.dtype else stored_values(x, exact[twin])
    return given


def _each_alone(graph: Graph, given: Values, replacements: Values) -> Values:
    """The results for the tensors in `replacements`, whose readers are given those in their place."""
    values, found = {x: replacements.get(x, value) for x, value in given.items()}, {}
    for node in graph.nodes:
        results = evaluate_outputs(node, [x.value if x.is_constant else values[x] for x in node.inputs])
        for y, result in zip(node.outputs, results, strict=True):
            values[y] = replacements.get(y, result)
            if y in replacements:
                found[y] = result
    return found


def _power(effects: Array) -> float:
    """Of their sum. Summing within each channel keeps an error that is the same everywhere, and varies little."""
    sums = (
        np.nan_to_num(effects, posinf=0, neginf=0)
        .reshape(-1, effects.shape[-1] if effects.ndim else 1)
        .sum(axis=0)
    )
    return float(np.square(sums, dtype=np.float64).sum())
