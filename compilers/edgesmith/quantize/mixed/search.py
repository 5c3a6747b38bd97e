"""Takes as many of the ranked steps as trial runs show to be needed."""

import bisect
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from edgesmith.ir import Graph
from edgesmith.quantize.calibrated import CalibratedModel
from edgesmith.quantize.mixed.costs import Costs, Estimator
from edgesmith.quantize.mixed.effects import measure_effects
from edgesmith.quantize.mixed.fidelity import Fidelity
from edgesmith.quantize.mixed.layers import Layer, find_layers
from edgesmith.quantize.mixed.ranking import Ranking, Step, find_errors
from edgesmith.quantize.noise import twins_of
from edgesmith.quantize.precisions import Precision, Precisions
from edgesmith.quantize.running import affordable
from edgesmith.quantize.search import shortest_prefix

# The signal to noise, in dB, up to which each tier of steps is taken. At 25 dB a vector has a cosine of 0.998, and
# about one close answer in fifty changes.
GOALS_DB = 25, 20, 10
# Where a goal is out of reach, this many times the noise that a whole tier leaves will do: 1.5 dB.
NEAR_ENOUGH = 1.4
# Bisection ends when the steps in doubt cost this share of the model.
COST_TOLERANCE = 0.02
SAMPLES = 6, 64  # at least and at most


class PrecisionSearch:
    def __init__(self, model: CalibratedModel, estimate: Estimator) -> None:
        self.model, self.estimate = model, estimate
        self.integers, points = model.build(Precisions())
        own = {*model.graph.given, *model.graph.producers()}
        made = self.integers.producers()
        self.twins = {y: x for y, x in twins_of(self.integers, points).items() if x in own and y in made}
        samples = affordable(model.graph, model.samples, *SAMPLES)
        self.fidelity = Fidelity(model.graph, samples, model.visible, model.scaled.units)
        self._noise = functools.cache(lambda chosen: self.fidelity.noise(model.build(chosen)[0]))

    @functools.cached_property
    def layers(self) -> list[Layer]:
        return find_layers(self.model.graph, self.integers, set(self.twins.values()))

    def nearest_to_float(self) -> Precisions:
        """The fewest steps that reach the goals."""
        if self._noise(Precisions()) <= _power(GOALS_DB[0]):
            return Precisions()
        count = 0
        for tier, goal in enumerate(GOALS_DB):
            count = self._reaching(_power(goal), count, sum(step.tier <= tier for step in self._steps))
        return self._first(count)

    def sufficient(self, suffices: Callable[[Precisions], bool]) -> Precisions | None:
        """The fewest steps that suffice. None if not even a float model does."""
        if suffices(Precisions()):
            return Precisions()
        count = shortest_prefix(len(self._steps), lambda count: suffices(self._first(count)))
        if count is not None:
            return self._first(count)
        return everything if suffices(everything := self._uniform(Precision.FLOAT)) else None

    def _reaching(self, goal: float, least: int, most: int) -> int:
        def noise(count: int) -> float:
            return self._noise(self._first(count))

        if noise(least) <= goal or noise(least) <= (goal := max(goal, NEAR_ENOUGH * noise(most))):
            return least
        costs = [0, *itertools.accumulate(step.cost for step in self._steps)]
        while most - least > 1 and costs[most] - costs[least] > COST_TOLERANCE:
            middle = bisect.bisect(costs, (costs[least] + costs[most]) / 2, least + 1, most - 1)
            least, most = (least, middle) if noise(middle) <= goal else (middle, most)
        return most

    @functools.cached_property
    def _steps(self) -> Sequence[Step]:
        model = self.model
        effects = measure_effects(model.graph, self.integers, self.twins, self.fidelity)
        graphs: Mapping[Precision, Graph] = {
            each: model.with_integer_ports(model.build(self._uniform(each))[0]) for each in Precision
        }
        costs = Costs(self.layers, graphs, self.estimate)
        errors = find_errors(model.graph, self.layers, effects, costs)
        ranking = Ranking(self.layers, errors, costs)
        return [step for tier in range(len(GOALS_DB)) for step in ranking.steps(tier)]

    def _first(self, count: int) -> Precisions:
        return _of_layers({layer: to for step in self._steps[:count] for layer, to in step.changes.items()})

    def _uniform(self, precision: Precision) -> Precisions:
        may = (each for each in self.layers if precision != Precision.INT16 or each.has_int16_form)
        return _of_layers(dict.fromkeys(may, precision) if precision else {})


def _of_layers(layers: Mapping[Layer, Precision]) -> Precisions:
    return Precisions(
        raised=frozenset((node.outputs[0].name, to) for layer, to in layers.items() for node in layer.nodes)
    )


def _power(decibels: float) -> float:
    return float(10 ** (-decibels / 10))
