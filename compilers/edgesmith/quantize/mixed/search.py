"""Takes as many of the ranked steps as trial runs show to be needed."""

import bisect
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from edgesmith.quantize.calibrated import CalibratedModel
from edgesmith.quantize.mixed.costs import Costs, Estimator
from edgesmith.quantize.mixed.effects import measure_effects
from edgesmith.quantize.mixed.fidelity import Fidelity
from edgesmith.quantize.mixed.layers import Layer, find_layers
from edgesmith.quantize.mixed.ranking import Error, Ranking, Step, find_errors
from edgesmith.quantize.noise import twins_of
from edgesmith.quantize.precisions import Precision, Precisions
from edgesmith.quantize.running import affordable

# The signal to noise, in dB, up to which each tier of steps is taken. At 25 dB a vector has a cosine of 0.998.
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
        """The cheapest choice that reaches the goal of the first tier that can."""
        chosen = Precisions()
        for tier, goal in enumerate(map(_power, GOALS_DB)):
            if self._noise(chosen) > goal:
                found = self._reaching(goal, self._steps(tier))
                chosen = (
                    found if not tier or NEAR_ENOUGH * self._noise(found) < self._noise(chosen) else chosen
                )
        return chosen

    def sufficient(self, suffices: Callable[[Precisions], bool]) -> Precisions | None:
        """The fewest steps that suffice, of the first tier that can. None if not even a float model does."""
        if suffices(Precisions()):
            return Precisions()
        tiers = map(self._steps, range(len(GOALS_DB)))
        steps = next((each for each in tiers if suffices(_after(each))), None)
        if steps is None:
            return everything if suffices(everything := self._uniform(Precision.FLOAT)) else None
        # Accuracy need not grow steadily with the count, but bisection ends on a count that sufficed.
        count = bisect.bisect_left(range(len(steps)), True, 1, key=lambda n: suffices(_after(steps[:n])))
        return _after(steps[:count])

    def _reaching(self, goal: float, steps: Sequence[Step]) -> Precisions:
        def noise(count: int) -> float:
            return self._noise(_after(steps[:count]))

        least, most = 0, len(steps)
        goal = max(goal, NEAR_ENOUGH * noise(most))
        if noise(least) <= goal:
            return Precisions()
        costs = [0, *itertools.accumulate(step.cost for step in steps)]
        while most - least > 1 and costs[most] - costs[least] > COST_TOLERANCE:
            middle = bisect.bisect(costs, (costs[least] + costs[most]) / 2, least + 1, most - 1)
            least, most = (least, middle) if noise(middle) <= goal else (middle, most)
        return _after(steps[:most])

    def _steps(self, tier: int) -> list[Step]:
        errors = [error for error in self._errors if error.tier <= tier]
        return list(Ranking(self.layers, errors, self._costs).steps())

    @functools.cached_property
    def _errors(self) -> list[Error]:
        effects = measure_effects(self.model.graph, self.integers, self.twins, self.fidelity)
        return find_errors(self.model.graph, self.layers, effects, self._costs)

    @functools.cached_property
    def _costs(self) -> Costs:
        model = self.model
        graphs = {each: model.with_integer_ports(model.build(self._uniform(each))[0]) for each in Precision}
        return Costs(self.layers, graphs, self.estimate)

    def _uniform(self, precision: Precision) -> Precisions:
        may = (each for each in self.layers if precision != Precision.INT16 or each.has_int16_form)
        return _of_layers(dict.fromkeys(may, precision) if precision else {})


def _after(steps: Sequence[Step]) -> Precisions:
    return _of_layers({layer: to for step in steps for layer, to in step.changes.items()})


def _of_layers(layers: Mapping[Layer, Precision]) -> Precisions:
    return Precisions(
        raised=frozenset((node.outputs[0].name, to) for layer, to in layers.items() for node in layer.nodes)
    )


def _power(decibels: float) -> float:
    return float(10 ** (-decibels / 10))
