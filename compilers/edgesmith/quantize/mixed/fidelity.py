"""Measures how far a quantised graph is from the float one, at the tensors that decide its answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.gradients import is_differentiable
from edgesmith.quantize.noise import OutputRatio, Visible, real_values
from edgesmith.quantize.running import Stream

Values = Mapping[Tensor, Array]


class Fidelity:
    """Holds the float graph's values of its deciding tensors, which other graphs have under the same names.

    `units` has a centre and a width for each element of the outputs whose channels differ in scale.
    """

    def __init__(
        self, floats: Graph, samples: Samples, visible: Visible, units: Mapping[str, tuple[Array, Array]]
    ) -> None:
        self.samples, self.visible = samples, visible
        self._units = {port.tensor: units[port.name] for port in floats.outputs if port.name in units}
        computed, chosen, choices = _trace_choices(floats)
        producers = floats.producers()
        ends = [*(port.tensor for port in floats.outputs), *(x for node in choices for x in node.inputs)]
        parts = (part for x in ends for part in ([x] if x in self._units else _parts(x, producers)))
        # Logits count beside their softmax, which hides all errors on samples that are far from a tie.
        found = [*parts, *(x for x in producers if x in visible.logits)]
        self.tensors = [x for x in dict.fromkeys(found) if x.is_float and x in computed and x not in chosen]
        # No gradient passes a loop, so an error before one counts as it is there.
        stops = (node for node in floats.nodes if not is_differentiable(node) and node not in choices)
        self._seeded = [*self.tensors, *(x for n in stops for x in n.inputs if x.is_float and x in producers)]
        needed, stream = set(self.tensors), Stream(floats)
        self._expected = [{x: value for x, value in stream.trace(each) if x in needed} for each in samples]

    def noise(self, graph: Graph) -> float:
        """The greatest of the tensors' ratios of noise to signal, as powers."""
        by_name, stream = {x.name: x for x in self.tensors}, Stream(graph)
        ratios: dict[Tensor, OutputRatio] = defaultdict(OutputRatio)
        for sample, expected in zip(self.samples, self._expected, strict=True):
            actual: dict[Tensor, Array] = {}
            for y, value in stream.trace(sample):
                if (x := by_name.get(y.name)) and x.shape == y.shape and (y.is_float or y.quant):
                    actual[x] = value if y.is_float else real_values(y, value)
            for x, value in actual.items():
                ratios[x].add(self._in_units(x, expected[x]), self._in_units(x, value))
        centred = (each.centred for each in ratios.values())
        return max((each.noise / each.signal for each in centred if each.signal), default=0.0)

    def seeds(self, exact: Values, random: np.random.Generator) -> dict[Tensor, Array]:
        """Random signs (Hutchinson's estimator), scaled so that each tensor counts by its relative error."""
        seeds = {}
        for x in self._seeded:
            values = self._in_units(x, exact[x])
            if size := float(np.linalg.norm(values[np.isfinite(values)])):
                widths = self._units[x][1] if x in self._units else 1
                seeds[x] = (random.choice([-1, 1], x.shape) / (size * widths)).astype(FLOAT)
        return seeds

    def _in_units(self, x: Tensor, value: Array) -> Array:
        centres, widths = self._units.get(x, (0, 1))
        return np.asarray(
            ((self.visible(x, value, {}) if x in self.visible.logits else value) - centres) / widths
        )


def _trace_choices(graph: Graph) -> tuple[set[Tensor], set[Tensor], dict[Node, None]]:
    """The tensors that follow a product; those that follow a choice, such as of the best boxes; and the first choices.

    After a choice, two graphs' values do not correspond.
    """
    computed: set[Tensor] = set()
    chosen: set[Tensor] = set()
    choices: dict[Node, None] = {}
    for node in graph.nodes:
        follows = not computed.isdisjoint(node.inputs)
        is_smooth = isinstance(node.op, ops.Elementwise | ops.ControlFlow) or all(
            y.is_float for y in node.outputs
        )
        if follows or node.macs:
            computed.update(node.outputs)
        if not chosen.isdisjoint(node.inputs):
            chosen.update(node.outputs)
        elif follows and (isinstance(node.op, ops.DetectBoxes | ops.Forest) or not is_smooth):
            chosen.update(node.outputs)
            choices[node] = None
    return computed, chosen, choices


def _parts(y: Tensor, producers: Mapping[Tensor, Node]) -> Iterator[Tensor]:
    """Those that are joined into it, each to be judged alone: boxes would hide the loss of scores."""
    maker = producers.get(y)
    while maker and isinstance(maker.op, ops.Reshape | ops.Transpose):
        maker = producers.get(maker.inputs[0])
    if maker and isinstance(maker.op, ops.Concat):
        yield from (part for x in maker.inputs for part in _parts(x, producers))
    else:
        yield y
