"""What each layer costs on the target in each precision, as a share of the whole model in int8."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from edgesmith.ir import Builder, Graph, Node, Port, Quant, Tensor, ops
from edgesmith.ir.tensor import INT8, INT16
from edgesmith.passes import DEPLOY, run_passes
from edgesmith.quantize.mixed.layers import Layer
from edgesmith.quantize.precisions import Precision
from edgesmith.quantize.splicing import rescaled

Estimator = Callable[[Graph], Mapping[Node, float]]  # a target's `node_times`
Totals = dict[Layer | None, float]  # None has what stays float in every precision

_SAMPLE_SHAPE = (1, 16, 16, 32)


class Costs:
    """`graphs` has the model wholly in each precision. Time and bytes of weights count alike."""

    def __init__(
        self, layers: Sequence[Layer], graphs: Mapping[Precision, Graph], estimate: Estimator
    ) -> None:
        owners = {y.name: layer for layer in layers for node in layer.nodes for y in node.outputs}
        self._times: dict[Precision, Totals] = {}
        self._bytes: dict[Precision, Totals] = {}
        for precision, graph in graphs.items():
            times = estimate(run_passes(graph, DEPLOY))
            sizes = {
                node: sum(x.nbytes for each in ops.with_inner(node) for x in each.inputs if x.is_constant)
                for node in times
            }
            self._times[precision], self._bytes[precision] = (
                _by_layer(times, owners),
                _by_layer(sizes, owners),
            )
        self._all_time = sum(self._times[Precision.INT8].values()) or 1
        self._all_bytes = sum(self._bytes[Precision.INT8].values()) or 1
        self._conversions = {
            precision: sum(estimate(_conversion(precision)).values()) / math.prod(_SAMPLE_SHAPE)
            for precision in (Precision.INT16, Precision.FLOAT)
        }

    def time(self, layer: Layer, precision: Precision) -> float:
        return self._times[precision][layer] / self._all_time

    def of(self, layer: Layer, precision: Precision) -> float:
        return self.time(layer, precision) + self._bytes[precision][layer] / self._all_bytes

    def conversion(self, values: int, a: Precision, b: Precision) -> float:
        """Of so many values, between layers of these precisions."""
        return 0 if a == b else values * self._conversions[max(a, b)] / self._all_time


def _by_layer(amounts: Mapping[Node, float], owners: Mapping[str, Layer]) -> Totals:
    """A node whose output the float graph lacks belongs to the layer that it leads to."""
    totals: Totals = defaultdict(float)
    led_to: dict[Tensor, Layer | None] = {}
    for node in reversed(list(amounts)):
        layer = next(filter(None, (owners.get(y.name) or led_to.get(y) for y in node.outputs)), None)
        led_to.update(dict.fromkeys(node.inputs, layer))
        totals[layer] += amounts[node]
    return totals


def _conversion(precision: Precision) -> Graph:
    b = Builder()
    x = b.input("x", _SAMPLE_SHAPE, INT8, quant=Quant.of(1))
    y = (
        rescaled(b, x, Quant.of(1 / 100), INT16)
        if precision == Precision.INT16
        else b.add(ops.Dequantize(), x)
    )
    return b.finish([Port.of("y", y)])
