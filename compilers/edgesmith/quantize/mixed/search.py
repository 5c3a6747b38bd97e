"""Takes as many of the ranked steps as trial runs show to be needed."""

import bisect
import functools
import math
from collections.abc import Callable, Mapping, Sequence

from edgesmith.ir import Graph
from edgesmith.quantize.calibrated import CalibratedModel
from edgesmith.quantize.mixed.costs import Costs, Estimator
from edgesmith.quantize.mixed.effects import measure_effects
from edgesmith.quantize.mixed.fidelity import Fidelity, deciding_tensors
from edgesmith.quantize.mixed.layers import Layer, find_layers
from edgesmith.quantize.mixed.ranking import Ranking, Step, find_errors
from edgesmith.quantize.noise import twins_of
from edgesmith.quantize.precisions import Precision, Precisions
from edgesmith.quantize.running import affordable
from edgesmith.quantize.search import shortest_prefix

# The signal to noise, in dB, up to which each tier of steps is taken. At 25 dB a vector has a cosine of 0.998, and
# about one close answer in fifty changes.
GOALS_DB = 25, 20, 10
# Short of a goal, steps end once they leave this many times the noise that all of their tier would: 1.5 dB.
NEAR_ENOUGH = 1.4
MOST_TRIALS = 5
TRIAL_SAMPLES, RANKING_SAMPLES = (6, 128), (4, 32)  # at least and at most


class PrecisionSearch:
    def __init__(self, model: CalibratedModel, estimate: Estimator) -> None:
        self.model, self.estimate = model, estimate
        self.integers, points = model.build(Precisions())
        own = {*model.graph.given, *model.graph.producers()}
        made = self.integers.producers()
        self.twins = {y: x for y, x in twins_of(self.integers, points).items() if x in own and y in made}
        tensors = deciding_tensors(model.graph, set(self.twins.values()), model.scaled.units)
        samples = affordable(model.graph, model.samples, *TRIAL_SAMPLES)
        self.fidelity = Fidelity(model.graph, tensors, samples, model.visible)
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
            last = bisect.bisect_right(self._steps, tier, key=lambda step: step.tier) - 1
            # What a lower tier left undone comes first, so it must not be skipped.
            count = self._reaching(_power(goal), count, last)
        return self._first(count)

    def sufficient(self, suffices: Callable[[Precisions], bool]) -> Precisions | None:
        """The fewest steps that suffice. None if not even a float model does."""
        if suffices(Precisions()):
            return Precisions()
        count = shortest_prefix(len(self._steps) - 1, lambda count: suffices(self._first(count)))
        if count is not None:
            return self._first(count)
        return everything if suffices(everything := self._uniform(Precision.FLOAT)) else None

    def _reaching(self, goal: float, first: int, last: int) -> int:
        """The estimates say how many steps to try, scaled by what the latest trial showed."""
        steps, count, trials = self._steps, first, 0
        failed, passed = first, last + 1
        while True:
            noise = self._noise(self._first(count))
            scale = noise / (steps[count].left or math.inf)
            aim = max(goal, NEAR_ENOUGH * scale * steps[last].left)
            failed, passed = (failed, count) if noise <= aim else (count, passed)
            guess = next(
                (at for at in range(failed + 1, passed) if scale * steps[at].left <= 0.9 * aim), None
            )
            trials += 1
            if guess is None or trials == MOST_TRIALS:
                best = passed if passed <= last else last
                return min(
                    best,
                    first,
                    key=lambda each: self._noise(self._first(each)) * (1.05 if each == best else 1),
                )
            count = guess

    @functools.cached_property
    def _steps(self) -> Sequence[Step]:
        """After a first that changes nothing."""
        model = self.model
        samples = affordable(model.graph, model.samples, *RANKING_SAMPLES)
        effects = measure_effects(model.graph, self.integers, self.twins, samples, self.fidelity)
        graphs: Mapping[Precision, Graph] = {
            each: model.with_integer_ports(model.build(self._uniform(each))[0]) for each in Precision
        }
        costs = Costs(self.layers, graphs, self.estimate)
        errors = find_errors(model.graph, self.layers, effects, costs)
        ranking = Ranking(self.layers, errors, costs)
        steps = (step for tier in range(len(GOALS_DB)) for step in ranking.steps(tier))
        return [Step({}, sum(error.power for error in errors), 0), *steps]

    def _first(self, count: int) -> Precisions:
        if not count:
            return Precisions()
        return _of_layers(
            {layer: to for step in self._steps[: count + 1] for layer, to in step.changes.items()}
        )

    def _uniform(self, precision: Precision) -> Precisions:
        may = (each for each in self.layers if precision != Precision.INT16 or each.has_int16_form)
        return _of_layers(dict.fromkeys(may, precision) if precision else {})


def _of_layers(layers: Mapping[Layer, Precision]) -> Precisions:
    return Precisions(
        raised=frozenset((node.outputs[0].name, to) for layer, to in layers.items() for node in layer.nodes)
    )


def _power(decibels: float) -> float:
    return float(10 ** (-decibels / 10))
