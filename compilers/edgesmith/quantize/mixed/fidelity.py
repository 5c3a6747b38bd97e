"""Measures how far a quantised graph is from the float one, at the tensors that decide its answers."""

from collections import defaultdict
from collections.abc import Collection

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Tensor, ops
from edgesmith.quantize.noise import Ratio, Visible, real_values
from edgesmith.quantize.running import Stream
from edgesmith.quantize.sensitivity import Probes


def deciding_tensors(graph: Graph, rounded: Collection[Tensor], left_out: Collection[str]) -> list[Tensor]:
    """The float outputs not `left_out`, and the last layers' results, in which boxes cannot hide the loss of scores.

    None follows a choice, such as of the best boxes, after which the two graphs' values do not correspond.
    """
    readers, found = graph.sole_consumers(), []
    for x in Probes(graph).makers:
        while x not in rounded and x in readers:
            x = readers[x].outputs[0]
        found += [x] * (x in rounded)
    found += (port.tensor for port in graph.outputs if port.name not in left_out)
    chosen = _after_choices(graph)
    return [
        x for x in dict.fromkeys(found) if x.is_float and x.size and not x.is_constant and x not in chosen
    ]


def _after_choices(graph: Graph) -> set[Tensor]:
    computed: set[Tensor] = set()
    chosen: set[Tensor] = set()
    for node in graph.nodes:
        follows = not computed.isdisjoint(node.inputs)
        chooses = isinstance(node.op, ops.DetectBoxes) or not (
            isinstance(node.op, ops.Elementwise | ops.ControlFlow) or all(y.is_float for y in node.outputs)
        )
        if follows or node.macs:
            computed.update(node.outputs)
        if (follows and chooses) or not chosen.isdisjoint(node.inputs):
            chosen.update(node.outputs)
    return chosen


class Fidelity:
    """Holds the float graph's values of the `tensors`. Other graphs have them under the same names."""

    def __init__(self, floats: Graph, tensors: list[Tensor], samples: Samples, visible: Visible) -> None:
        self.tensors, self.samples, self.visible = tensors, samples, visible
        needed, stream = {*tensors, *(visible.addends.get(x) for x in tensors)}, Stream(floats)
        self._expected = [{x: value for x, value in stream.trace(each) if x in needed} for each in samples]

    def noise(self, graph: Graph) -> float:
        """The greatest of the tensors' ratios of noise to signal, as powers."""
        by_name, stream = {x.name: x for x in self.tensors}, Stream(graph)
        ratios: dict[Tensor, Ratio] = defaultdict(Ratio)
        for sample, expected in zip(self.samples, self._expected, strict=True):
            actual: dict[Tensor, Array] = {}
            for y, value in stream.trace(sample):
                if (x := by_name.get(y.name)) and x.shape == y.shape and (y.is_float or y.quant):
                    actual[x] = value if y.is_float else real_values(y, value)
            for x, value in actual.items():
                ratios[x].add(self.visible(x, expected[x], expected), self.visible(x, value, expected))
        return max((each.noise / each.signal for each in ratios.values() if each.signal), default=0.0)
