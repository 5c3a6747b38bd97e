"""Runs graphs on samples in the reference interpreter."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from edgesmith.bundle.ports import from_held, to_held
from edgesmith.datasets import Samples
from edgesmith.ir import Array, Graph, Node, Port, Tensor, ops, ragged
from edgesmith.ir.interpreter import at_bounds, evaluate_outputs, interpret, trace, true_part
from edgesmith.metrics import Runner, Subject
from edgesmith.metrics.batch import Arrays, real
from edgesmith.quantize.padding import PaddingHider
from edgesmith.report.graph import port_info

# A run of at most this many values is cheap. A product counts as a share of one, since BLAS makes it.
SMALL_RUN, MACS_PER_VALUE = 2**20, 64

Watcher = Callable[[Tensor, Array], None]


def encode(port: Port, value: Array) -> Array:
    """As the host converts for a bundle."""
    return to_held(port_info(port, 0), value[np.newaxis])[0, ...]


def decode(port: Port, value: Array) -> Array:
    return from_held(port_info(port, 0), value[np.newaxis])[0, ...]


def held_inputs(graph: Graph, sample: Mapping[str, Array]) -> dict[str, Array]:
    """Whole tensors for all of its ports."""
    return at_bounds(graph, {port.name: encode(port, sample[port.name]) for port in graph.model_inputs})


class Stream:
    """Feeds a graph consecutive samples. A stateful graph keeps its state from each to the next.

    A cache would soon be full, so there each sample is a first run. `trace` shows no padding of a ranged tensor.
    """

    def __init__(self, graph: Graph, whole: Graph | None = None) -> None:
        """`whole` is the graph that this one was cut from, whose outputs show what is padding."""
        self.graph = graph
        self._state = {state.current: state.initial for state in graph.states}
        self._padding = PaddingHider(whole or graph) if graph.ranges else None

    def given(self, sample: Mapping[str, Array]) -> dict[Tensor, Array]:
        held = held_inputs(self.graph, sample)
        return {port.tensor: held[port.name] for port in self.graph.inputs} | self._state

    def trace(
        self, sample: Mapping[str, Array], inside: Watcher | None = None
    ) -> Iterator[tuple[Tensor, Array]]:
        """`inside` is shown the tensors of regions, each time that they run."""
        states = self.graph.states
        following = {state.following: state.following.data for state in states}
        given, padding = self.given(sample), self._padding
        sizes = padding.sizes(given) if padding else {}
        for tensor, value in trace(self.graph, given, watched(inside) if inside else evaluate_outputs):
            if tensor in following:
                following[tensor] = value
            yield tensor, padding.hidden(tensor, value, sizes) if padding else value
        if not any(state.is_cache for state in states):
            self._state = {state.current: np.asarray(following[state.following]) for state in states}


def affordable(graph: Graph, samples: Samples, least: int, most: int) -> Samples:
    """Evenly spaced samples for an estimate that settles early: the fewer, the more values each run makes."""
    values = sum(y.size + node.macs // MACS_PER_VALUE for node in ops.all_nodes(graph) for y in node.outputs)
    return samples.evenly_spaced(min(max(most * SMALL_RUN // (values + 1), least), most))


def watched(see: Watcher) -> Callable[[Node, Sequence[Array]], Sequence[Array]]:
    def compute(node: Node, values: Sequence[Array]) -> Sequence[Array]:
        if isinstance(node.op, ops.ControlFlow):
            return [np.asarray(result) for result in node.op.run(node, values, call)]
        return evaluate_outputs(node, values)

    def call(region: Graph, arguments: Sequence[Array]) -> list[Array]:
        results = {y: y.data for y in region.results}
        for x, value in trace(region, dict(zip(region.given, arguments, strict=True)), compute):
            see(x, value)
            if x in results:
                results[x] = value
        return [np.asarray(results[y]) for y in region.results]

    return compute


def subject_of(graph: Graph, samples: Samples) -> Subject:
    return Subject(
        samples, *([port_info(port, 0) for port in ports] for ports in (graph.model_inputs, graph.outputs))
    )


def runner(graph: Graph) -> Runner:
    """Takes and gives the arrays of many runs, as a bundle does. Every run starts from the initial state."""

    def run(inputs: Arrays) -> Arrays:
        results, names = [], [port.name for port in graph.model_inputs]
        for sample in zip(*(ragged.parted(name, inputs[name], inputs) for name in names), strict=True):
            held = interpret(graph, held_inputs(graph, dict(zip(names, sample, strict=True))))
            results.append(
                {y.name: decode(y, true_part(y, held) if y.ranges else held[y.name]) for y in graph.outputs}
            )
        return ragged.stack(results, [port.name for port in graph.outputs if port.ranges])

    return run


def reference_runner(graph: Graph) -> Runner:
    """Gives real numbers, even if the graph's outputs are quantised."""
    run, ports = runner(graph), {port.name: port_info(port, 0) for port in graph.outputs}
    return lambda inputs: {name: real(ports[name], array) for name, array in run(inputs).items()}


def classify(graph: Graph, samples: Samples) -> list[Array]:
    """Each run's classes. As in `evaluate`, every run starts from the initial state."""
    first = graph.outputs[0]
    predictions = []
    for sample in samples:
        held = interpret(graph, held_inputs(graph, sample))
        predictions.append(samples.predictions({first.name: decode(first, held[first.name])}))
    return predictions
