"""Orders the ways to lower the error, by how much each removes for its cost: a greedy knapsack."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from edgesmith.ir import Graph, Tensor
from edgesmith.passes.integer.demand import selects
from edgesmith.quantize.layers import is_embedding
from edgesmith.quantize.mixed.costs import Costs
from edgesmith.quantize.mixed.effects import Effects
from edgesmith.quantize.mixed.layers import Layer, sharing_a_range
from edgesmith.quantize.precisions import Precision

# A change counts as costing at least this share of the model, since the estimates are no finer.
LEAST_COST = 1e-4
# Products leave the integers only if float is this many times cheaper than int16.
FLOAT_GAIN = 2
# The target is taken to lack a precision in which a product is this many times slower, and so takes a large share.
EMULATED_SLOWDOWN, EMULATED_SHARE = 10, 0.25

Changes = Mapping[Layer, Precision]


@dataclass(frozen=True, eq=False)
class Error:
    """One part of the noise at the output. It is gone once each layer in `needs` has at least that precision."""

    power: float
    needs: Changes
    # 0 is a wider activation. 1 takes products out of integers, though int16 would run. 2 is emulated.
    tier: int


@dataclass(frozen=True)
class Step:
    changes: Changes
    cost: float


def find_errors(graph: Graph, layers: Sequence[Layer], effects: Effects, costs: Costs) -> list[Error]:
    touching, makers = _touching(layers), graph.producers()

    def finer(layer: Layer) -> Precision:
        gain = FLOAT_GAIN if layer.has_products else 1
        prefers_float = gain * costs.of(layer, Precision.FLOAT) < costs.of(layer, Precision.INT16)
        return Precision.FLOAT if prefers_float or not layer.has_int16_form else Precision.INT16

    def tier(layer: Layer, precision: Precision) -> int:
        slow = max(EMULATED_SLOWDOWN * costs.time(layer, Precision.INT8), EMULATED_SHARE)
        if layer.has_products and costs.time(layer, precision) > slow:
            return 2
        is_forced = not layer.has_int16_form or precision > finer(layer)
        return int(is_forced and (layer.has_products or layer.has_weights))

    def error(power: float, needs: Changes) -> Error:
        return Error(max(power, 0), needs, max((tier(*each) for each in needs.items()), default=0))

    def is_moved(x: Tensor) -> bool:
        maker = makers.get(x)
        return bool(
            maker and selects(maker.op) and not is_embedding(maker) and maker.inputs[0] in effects.rounding
        )

    errors = [
        error(
            sum(effects.rounding[x] for x in group if not is_moved(x)),
            {layer: finer(layer) for x in group for layer in touching[x]},
        )
        for group in sharing_a_range(graph, effects.rounding)
    ]
    for layer in layers:
        power = sum(effects.inner.get(y, 0) for node in layer.nodes for y in node.outputs)
        errors.append(error(power, {layer: Precision.FLOAT if layer.has_weights else finer(layer)}))
    return [each for each in errors if each.power and each.needs]


def _touching(layers: Sequence[Layer]) -> dict[Tensor, dict[Layer, None]]:
    """The layers that make or read each tensor."""
    found: dict[Tensor, dict[Layer, None]] = defaultdict(dict)
    for layer in layers:
        for x in (x for node in layer.nodes for x in (*node.inputs, *node.outputs)):
            if x.is_float and not x.is_constant:
                found[x][layer] = None
    return found


class Ranking:
    def __init__(self, layers: Sequence[Layer], errors: Sequence[Error], costs: Costs) -> None:
        self._costs, self._touching = costs, _touching(layers)
        self._tensors: dict[Layer, list[Tensor]] = defaultdict(list)
        for x, each in self._touching.items():
            for layer in each:
                self._tensors[layer].append(x)
        self._errors: dict[Layer, list[Error]] = defaultdict(list)
        for error in errors:
            for layer in error.needs:
                self._errors[layer].append(error)
        self._open = {error: number for number, error in enumerate(errors)}
        self._now = dict.fromkeys(layers, Precision.INT8)

    def steps(self) -> Iterator[Step]:
        heap: list[tuple[float, int, Error]] = []
        latest: dict[Error, float] = {}

        def offer(errors: Collection[Error]) -> None:
            for error in (each for each in errors if each in self._open):
                changes = self._changes(error)
                latest[error] = -sum(each.power for each in self._removed(changes)) / self._cost(changes)
                heapq.heappush(heap, (latest[error], self._open[error], error))

        offer(self._open)
        while heap:
            rank, _, error = heapq.heappop(heap)
            if error not in self._open or rank != latest[error]:
                continue
            changes = self._changes(error)
            for each in self._removed(changes):
                del self._open[each]
            step = Step(changes, self._cost(changes))
            self._now.update(changes)
            yield step
            near = (other for layer in changes for x in self._tensors[layer] for other in self._touching[x])
            offer({each: None for layer in near for each in self._errors[layer]})

    def _changes(self, error: Error) -> Changes:
        return {layer: precision for layer, precision in error.needs.items() if precision > self._now[layer]}

    def _removed(self, changes: Changes) -> list[Error]:
        met = {each: None for layer in changes for each in self._errors[layer] if each in self._open}
        return [
            error
            for error in met
            if all(changes.get(layer, self._now[layer]) >= least for layer, least in error.needs.items())
        ]

    def _cost(self, changes: Changes) -> float:
        tensors = dict.fromkeys(x for layer in changes for x in self._tensors[layer])

        def total(changed: Changes) -> float:
            cost = sum(self._costs.of(layer, changed.get(layer, self._now[layer])) for layer in changes)
            for x in tensors:
                used = [changed.get(layer, self._now[layer]) for layer in self._touching[x]]
                cost += self._costs.conversion(x.size, min(used), max(used))
            return cost

        return max(total(changes) - total({}), LEAST_COST)
