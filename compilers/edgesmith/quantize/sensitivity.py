"""Measures how far an error in each channel of each tensor moves the model's output.

The gradient of the output along a direction of random signs has, on average, the squared size of the whole Jacobian
(Hutchinson's estimator). So one backward pass for each sample serves all tensors.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.quantize.front import is_layer
from edgesmith.quantize.gradients import gradients, is_differentiable
from edgesmith.quantize.residuals import floored, rectified_addends, with_floors
from edgesmith.quantize.running import Stream, affordable

# At least and at most. Ranges take more, since one rare sample can widen a channel and so coarsen all the others.
SAMPLES, RANGE_SAMPLES = (8, 48), (16, 512)
# Bins that grow with their distance from zero, by a sixth each, and reach to 330.
_BINS_PER_E, _FINEST, _HALF = 6, 1 / 64, 64
CENTRES = _FINEST * np.sinh(np.arange(-_HALF, _HALF + 1) / _BINS_PER_E)
_BINNED_VALUES = 2**17


@dataclass
class Channels:
    """What a survey saw of a tensor. Each array is by channel, and each sum is over samples and places."""

    samples: int = 0
    places: int = 0
    low: Array = field(default_factory=lambda: np.zeros(()))
    high: Array = field(default_factory=lambda: np.zeros(()))
    sums: Array = field(default_factory=lambda: np.zeros(()))
    squares: Array = field(default_factory=lambda: np.zeros(()))
    nonzero: Array = field(default_factory=lambda: np.zeros(()))
    gains: Array = field(default_factory=lambda: np.zeros(()))  # the sum of squared gradients
    # The squared effect of an error in proportion to the values: with their signs, and with random ones.
    coherent: Array = field(default_factory=lambda: np.zeros(()))
    incoherent: Array = field(default_factory=lambda: np.zeros(()))

    def widen(self, value: Array) -> None:
        rows = value.reshape(-1, value.shape[-1])
        self.low, self.high = np.minimum(self.low, rows.min(axis=0)), np.maximum(self.high, rows.max(axis=0))

    def add(self, value: Array, gradient: Array) -> None:
        rows, slopes = (each.reshape(-1, value.shape[-1]) for each in (value, gradient))
        ones, effects = np.ones(len(rows), FLOAT), rows * slopes
        self.samples += 1
        self.places += len(rows)
        self.widen(value)
        self.sums = self.sums + ones @ rows
        self.squares = self.squares + np.einsum("pc,pc->c", rows, rows)
        self.nonzero = self.nonzero + ones @ (rows != 0)
        self.gains = self.gains + np.einsum("pc,pc->c", slopes, slopes)
        self.coherent = self.coherent + np.square(ones @ effects, dtype=np.float64)
        self.incoherent = self.incoherent + np.einsum("pc,pc->c", effects, effects)

    @property
    def is_usable(self) -> bool:
        return bool(
            np.isfinite(self.squares + self.gains + self.coherent + self.high - self.low).all()
            and self.gains.any()
        )

    @property
    def sensitivity(self) -> Array:
        """The output's squared error, when each of a channel's values has an independent error of 1.

        A channel may have been idle by chance, so none counts as much less sensitive than most.
        """
        return np.asarray((self.gains + np.median(self.gains[self.gains > 0]) / 16) / self.samples)

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.squares / self.places - (self.sums / self.places) ** 2, 0))

    @property
    def coherence(self) -> float:
        """How many times as much a systematic error counts, since no average over places cancels it."""
        return max(1.0, float(self.coherent.sum() / (self.incoherent.sum() or 1)))


@dataclass(frozen=True)
class Survey:
    channels: dict[Tensor, Channels]
    # For a function's argument, [channel, bin]: the share of its result's squared gradients at each of CENTRES.
    histograms: dict[Tensor, Array]


def survey(
    graph: Graph, samples: Samples, tensors: Collection[Tensor], arguments: Mapping[Tensor, Tensor]
) -> Survey:
    """`arguments` has the results of the functions that need histograms, each with its argument."""
    channels = {x: Channels() for x in tensors}
    histograms = {x: np.zeros((x.shape[-1], len(CENTRES)), FLOAT) for x in arguments.values()}
    addends, random = rectified_addends(graph), np.random.default_rng(0)

    def see(x: Tensor, gradient: Array, values: Mapping[Tensor, Array]) -> None:
        if x in channels:
            channels[x].add(floored(values[x], values[addends[x]]) if x in addends else values[x], gradient)
        if x in arguments:
            _count(histograms[arguments[x]], values[arguments[x]], gradient, random)

    few, more, stream = (
        affordable(graph, samples, *SAMPLES),
        affordable(graph, samples, *RANGE_SAMPLES),
        Stream(graph),
    )
    watch_gradients(graph, few, see)
    for sample in more if len(more) > len(few) else ():
        for x, value in with_floors(stream.trace(sample), addends):
            if x in channels:
                channels[x].widen(value)
    with np.errstate(all="ignore"):
        shares = {x: each / each.sum(axis=1, keepdims=True) for x, each in histograms.items()}
        return Survey({x: each for x, each in channels.items() if each.is_usable}, shares)


def watch_gradients(
    graph: Graph, samples: Samples, see: Callable[[Tensor, Array, Mapping[Tensor, Array]], None]
) -> None:
    """For each sample, shows each tensor that matters with its gradient and all tensors' values."""
    probes, stream, random = _Probes(graph), Stream(graph), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        for sample in samples:
            values = dict(stream.trace(sample))
            for x, gradient in gradients(graph, values, probes.seeds(values, random)):
                see(x, gradient, values)
            values.clear()


def _count(histogram: Array, value: Array, gradient: Array, random: np.random.Generator) -> None:
    rows, slopes = (each.reshape(-1, len(histogram)) for each in (value, gradient))
    if len(rows) > (most := max(_BINNED_VALUES // len(histogram), 256)):
        chosen = random.choice(len(rows), most, replace=False)
        rows, slopes = rows[chosen], slopes[chosen]
    bins = np.fmin(np.fmax(np.rint(np.arcsinh(rows / _FINEST) * _BINS_PER_E), -_HALF), _HALF) + _HALF
    places = bins.astype(np.intp) + np.arange(len(histogram)) * len(CENTRES)
    np.add.at(histogram.reshape(-1), places.ravel(), np.square(slopes).ravel())


class _Probes:
    """The tensors whose errors count as the output's.

    They are those after the last layers, before a softmax or a detector's decoding makes some errors count far more
    than others by chance; and those that a node without a derivative reads.
    """

    def __init__(self, graph: Graph) -> None:
        trunk: set[Tensor] = set()
        for node in reversed(graph.nodes):
            if node.macs or isinstance(node.op, ops.ControlFlow) or not trunk.isdisjoint(node.outputs):
                trunk.update(node.inputs, node.outputs)
        ends = (n for n in graph.nodes if trunk.isdisjoint(n.outputs) or not is_differentiable(n))
        read = (*graph.results, *(x for node in ends for x in node.inputs))
        producers = graph.producers()
        self.makers = {x: producers[x] for x in read if x in trunk and x in producers and x.dtype == FLOAT}
        self.norms = {
            x: np.linalg.norm(node.inputs[1].value.reshape(x.shape[-1], -1), axis=1)
            for x, node in self.makers.items()
            if is_layer(node) and x.size and not node.inputs[0].is_constant
        }

    def seeds(self, values: Mapping[Tensor, Array], random: np.random.Generator) -> dict[Tensor, Array]:
        """Each probe counts alike, and so does each channel of a layer, whatever its unit."""
        seeds = {}
        for x, node in self.makers.items():
            basis = values[node.inputs[0] if x in self.norms else x]
            units = self.norms.get(x, 1) * np.sqrt(np.sum(np.square(basis)) * x.size / max(basis.size, 1))
            signs = random.integers(0, 2, x.shape) * 2 - 1
            seeds[x] = np.where(units > 0, signs / units, 0).astype(FLOAT)
        return seeds
