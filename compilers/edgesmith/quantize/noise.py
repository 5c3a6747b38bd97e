"""Measures the error that each layer adds, by running the integer graph beside the float one."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.interpreter import evaluate, evaluate_outputs
from edgesmith.ir.tensor import DOUBLE, limits
from edgesmith.passes.integer.demand import selects
from edgesmith.quantize.answers import Answers
from edgesmith.quantize.layers import names_of
from edgesmith.quantize.logits import final_logits, narrowed
from edgesmith.quantize.regions import control_nodes
from edgesmith.quantize.residuals import floored, rectified_addends
from edgesmith.quantize.running import Stream
from edgesmith.report.quantisation import LayerError, OutputError

# The variation of fewer values than this says little.
LEAST_VALUES = 6

Runs = dict[Tensor, list[Array]]  # a region's tensors, each time that it ran


@dataclass
class Ratio:
    signal: float = 0.0
    noise: float = 0.0

    def add(self, expected: Array, actual: Array) -> None:
        finite = np.isfinite(expected)
        if not finite.all():
            expected, actual = expected[finite], actual[finite]
        wanted = expected.astype(np.float64).ravel()
        errors = actual.ravel() - wanted
        if not np.isfinite(errors).all():
            errors = np.nan_to_num(errors, nan=1e30, posinf=1e30, neginf=1e30)
        self.signal += float(np.einsum("i,i", wanted, wanted))
        self.noise += float(np.einsum("i,i", errors, errors))

    @property
    def decibels(self) -> float | None:
        return round(10 * math.log10(max(self.signal / self.noise, 1e-20)), 2) if self.noise else None


@dataclass
class OutputRatio(Ratio):
    """Also knows the signal about its mean. A regressor's large offset would otherwise hide any error."""

    count: int = 0
    total: float = 0.0
    is_share: bool = True  # probabilities have a true zero, however alike the samples are

    def add(self, expected: Array, actual: Array) -> None:
        super().add(expected, actual)
        finite = expected[np.isfinite(expected)]
        self.count += finite.size
        self.total += float(finite.sum(dtype=np.float64))
        self.is_share &= bool(np.all((finite >= 0) & (finite <= 1)))

    @property
    def centred(self) -> Ratio:
        variation = self.signal - self.total**2 / max(self.count, 1)
        varies = self.count >= LEAST_VALUES and variation > 1e-12 * self.signal
        return Ratio(variation if varies and not self.is_share else self.signal, self.noise)


class Visible:
    """Gives a tensor's values as far as its readers tell them apart. An error that they hide is none.

    `flat` has, for some functions' arguments, the ends beyond which the function does not change.
    """

    def __init__(self, floats: Graph, flat: Mapping[Tensor, tuple[float, float]]) -> None:
        self.flat, self.addends, self.logits = flat, rectified_addends(floats), final_logits(floats)

    def __call__(self, x: Tensor, value: Array, expected: Mapping[Tensor, Array]) -> Array:
        if x in self.logits:
            return narrowed(value)
        if x in self.flat:
            return np.asarray(np.clip(value, *self.flat[x]))
        return floored(value, expected[self.addends[x]]) if x in self.addends else value


def twins_of(integers: Graph, points: Collection[Tensor]) -> dict[Tensor, Tensor]:
    """The integer tensors that stand for the float `points`, whose names they keep."""
    by_name = {x.name: x for x in points}
    made = (y for node in ops.all_nodes(integers) for y in node.outputs)
    return {y: by_name[y.name] for y in made if y.dtype.kind == "i" and y.quant and y.name in by_name}


class Comparison:
    """`points` are the float graph's tensors that the integer graph holds under the same names.

    `units` has a centre and a width for each element of the outputs whose channels differ in scale. Their error
    is measured in those, or else a large channel or offset would hide the loss of a small one.
    """

    def __init__(
        self,
        floats: Graph,
        integers: Graph,
        points: Collection[Tensor],
        samples: Samples,
        units: Mapping[str, tuple[Array, Array]],
        visible: Visible,
    ) -> None:
        self.floats, self.integers, self.units, self.visible = floats, integers, units, visible
        self.twins = twins_of(integers, points)
        self.alone: dict[Tensor, Ratio] = defaultdict(Ratio)
        self.cumulative: dict[Tensor, Ratio] = defaultdict(Ratio)
        self.at_output: dict[str, OutputRatio] = defaultdict(OutputRatio)
        self.answers: dict[str, Answers] = defaultdict(Answers)
        self.saturation: dict[Tensor, float] = defaultdict(float)
        self.passes: Counter[Tensor] = Counter()
        self._ports = {
            x.name: x for _, op in control_nodes(floats) for body in op.regions for x in body.given
        }
        wanted = {*points, *floats.results, *visible.addends.values(), *self._ports.values()}
        float_stream, integer_stream = Stream(floats), Stream(integers)
        for sample in samples:
            given = integer_stream.given(sample)
            expected, expected_inside = _run(float_stream, sample, wanted)
            self._add_alone(integers, given, expected)
            values, values_inside = _run(integer_stream, sample, {*self.twins, *integers.results})
            self._add_cumulative(values, expected)
            for region in (body for _, op in control_nodes(integers) for body in op.regions):
                self._add_region(region, values_inside, expected_inside)

    def count_more_answers(self, samples: Samples) -> None:
        """Where any answer has changed: a few samples cannot tell a near tie from a common fault."""
        if self.floats.states or all(each.agreement in (None, 1) for each in self.answers.values()):
            return
        self.answers.clear()
        ports = list(zip(self.floats.outputs, self.integers.outputs, strict=True))
        for sample in samples:
            expected, actual = (
                _run(Stream(graph), sample, graph.results)[0] for graph in (self.floats, self.integers)
            )
            for before, after in ports:
                if before.tensor in expected and after.tensor in actual:
                    self.answers[before.name].add(expected[before.tensor], actual[after.tensor])

    def layers(self) -> list[tuple[Node, LayerError]]:
        """The noisiest first."""
        producers = {y: node for node in ops.all_nodes(self.integers) for y in node.outputs}
        found: dict[Node, LayerError] = {}
        for y in self.twins:
            node = rounding_node(y, producers)
            if node and node not in found and self.passes[y]:
                found[node] = LayerError(
                    name=node.name,
                    op=node.op.title,
                    sources=list(names_of(node)),
                    snr_db=self.alone[y].decibels,
                    cumulative_snr_db=self.cumulative[y].decibels,
                    saturation=round(self.saturation[y] / self.passes[y], 6),
                    scale=y.q.scale,
                    zero_point=y.zero_point,
                )
        return sorted(found.items(), key=lambda item: math.inf if item[1].snr_db is None else item[1].snr_db)

    def outputs(self) -> list[OutputError]:
        return [
            OutputError(
                name=name,
                snr_db=ratio.decibels,
                centred_snr_db=ratio.centred.decibels,
                agreement=self.answers[name].agreement,
            )
            for name, ratio in self.at_output.items()
        ]

    def _add_region(self, region: Graph, values: Runs, expected: Runs) -> None:
        """Each run of the float region stands beside the integer one's run of the same number."""
        twins = {y: self.twins[y] for y in region.producers() if y in self.twins}
        ports = {x: self._ports[x.name] for x in region.given}
        needed = [*twins.values(), *ports.values()]
        for at in range(min((len(expected[x]) for x in needed), default=0)):
            now = {x: expected[x][at] for x in needed}
            given = {
                x: now[twin] if x.dtype == twin.dtype else stored_values(x, now[twin])
                for x, twin in ports.items()
            }
            self._add_alone(region, given, now)
            for y in (y for y in twins if at < len(values[y])):
                self.cumulative[y].add(*self._pair(y, values[y][at], now))

    def _add_alone(
        self, graph: Graph, given: Mapping[Tensor, Array], expected: Mapping[Tensor, Array]
    ) -> None:
        """Measures each layer's own error, by giving the next layer the float model's value in place of its result."""
        values = dict(given)
        for node in graph.nodes:
            results = evaluate_outputs(node, [x.value if x.is_constant else values[x] for x in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for y in (y for y in node.outputs if y in self.twins):
                wanted, actual = self._pair(y, values[y], expected)
                self.alone[y].add(wanted, actual)
                steps = wanted / y.q.scale + y.zero_point
                least, greatest = limits(y.dtype)
                self.saturation[y] += float(np.mean((steps < least - 1) | (steps > greatest + 1)))
                self.passes[y] += 1
                values[y] = stored_values(y, expected[self.twins[y]])

    def _add_cumulative(self, values: Mapping[Tensor, Array], expected: Mapping[Tensor, Array]) -> None:
        for y in self.twins.keys() & values.keys():
            self.cumulative[y].add(*self._pair(y, values[y], expected))
        for before, after in zip(self.floats.outputs, self.integers.outputs, strict=True):
            if before.tensor in expected and after.tensor in values:
                pair = expected[before.tensor], values[after.tensor]
                self.answers[before.name].add(*pair)
                if before.name in self.units:
                    centres, widths = self.units[before.name]
                    pair = (pair[0] - centres) / widths, (pair[1] - centres) / widths
                self.at_output[before.name].add(*pair)

    def _pair(self, y: Tensor, stored: Array, expected: Mapping[Tensor, Array]) -> tuple[Array, Array]:
        """The float and the integer graph's values."""
        twin = self.twins[y]
        return self.visible(twin, expected[twin], expected), self.visible(
            twin, real_values(y, stored), expected
        )


def _run(
    stream: Stream, sample: Mapping[str, Array], wanted: Collection[Tensor]
) -> tuple[dict[Tensor, Array], Runs]:
    """The wanted values of the graph's own tensors, and of its regions'."""
    inside: Runs = defaultdict(list)

    def see(x: Tensor, value: Array) -> None:
        if x in wanted:
            inside[x].append(value)

    return {x: value for x, value in stream.trace(sample, see) if x in wanted}, inside


def stored_values(x: Tensor, values: Array) -> Array:
    return evaluate(Node(ops.Quantize(x.dtype), (), x), [values])


def rounding_node(x: Tensor, producers: Mapping[Tensor, Node]) -> Node | None:
    """The node that computed the values which the tensor holds."""
    node = producers.get(x)
    while node and selects(node.op):
        node = None if isinstance(node.op, ops.Concat) else producers.get(node.inputs[0])
    return node


def real_values(x: Tensor, values: Array) -> Array:
    return np.asarray(x.centred(values, DOUBLE) * x.q.scale)
