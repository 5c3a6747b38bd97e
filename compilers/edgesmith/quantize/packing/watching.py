"""Runs the float model for as long as a compile can afford, and keeps its last runs to judge the packed one by."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from edgesmith.datasets import Data, DataOptions, Samples
from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.interpreter import evaluate_outputs, trace
from edgesmith.ir.prologue import prologue_nodes
from edgesmith.quantize.packing.inputs import Inputs, Run
from edgesmith.quantize.packing.moments import Observer
from edgesmith.quantize.packing.texts import built_in_sequences, given_sequences
from edgesmith.quantize.running import watched
from edgesmith.report.packing import WatchedInputs

# The work that all runs may take, in multiply-accumulates of a large product: about ten seconds. A weight that is
# read, a value that is made and a node that is called each count as many.
BUDGET = 5 * 10**11
_PER_WEIGHT, _PER_VALUE, _PER_NODE = 40, 50, 2 * 10**6
MOST_TOKENS, MOST_RUNS = 4096, 256
# The share of the sequences that are kept for judging, and do not calibrate.
_HELD_OUT = 1 / 12

Outputs = dict[str, Array]


class Runner:
    """Keeps a graph's state between runs, and the results of its prologue."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._prologue = graph, prologue_nodes(graph)
        self._state = {state.current: state.initial for state in graph.states}
        self._kept: dict[object, Sequence[Array]] = {}

    def run(self, run: Run, observer: Observer | None = None) -> Outputs:
        graph = self.graph
        if run.is_first:
            self._state, self._kept = {state.current: state.initial for state in graph.states}, {}
        seen = {y for node in self._prologue for y in node.outputs} if self._kept else set()

        def see(x: Tensor, value: Array) -> None:
            if observer and x not in seen:
                observer.see(x, value, run.in_use)

        evaluate = watched(see) if observer else evaluate_outputs

        def compute(node: Node, values: Sequence[Array]) -> Sequence[Array]:
            if node not in self._prologue:
                return evaluate(node, values)
            if node not in self._kept:
                self._kept[node] = evaluate(node, values)
            return self._kept[node]

        results = {y: y.data for y in graph.results}
        given = {port.tensor: run.inputs[port.name] for port in graph.inputs} | self._state
        for x, value in trace(graph, given, compute):
            see(x, value)
            if x in results:
                results[x] = value
        self._state = {state.current: np.asarray(results[state.following]) for state in graph.states}
        return {port.name: np.asarray(results[port.tensor]) for port in graph.model_outputs}


@dataclass
class Watched:
    origin: WatchedInputs
    runs: int = 0
    held_out: list[tuple[Run, Outputs]] = field(default_factory=list)


# Makes the runs of one sequence, by its number, through a function that runs the model.
Sequences = Callable[[int, Callable[[Run], Outputs]], None]


def watch(inputs: Inputs, observer: Observer, data: Data | None, options: DataOptions) -> Watched:
    """Where there is only one sequence, it both calibrates and judges."""
    count, runner = _affordable(inputs), Runner(inputs.graph)
    random = np.random.default_rng(0)
    origin: WatchedInputs = "calibration data"
    if data is not None and inputs.decoder and not inputs.sources:
        count, sequence = _of_text(inputs, given_sequences(inputs, data, options), count, random)
    elif data is None and (texts := built_in_sequences(inputs, options.tokenizer)):
        origin, (count, sequence) = "built-in text", _of_text(inputs, texts, count, random)
    elif data is not None and not inputs.decoder:
        samples = inputs.read_samples(data, options, inputs.graph.model_inputs).evenly_spaced(count)
        count, others = len(samples), inputs.made_up(random)

        def sequence(number: int, run: Callable[[Run], Outputs]) -> None:
            run(inputs.of_sample(others, samples.load(number)))

    else:
        sources = (
            None if data is None else inputs.read_samples(data, options, inputs.sources).evenly_spaced(count)
        )
        origin = (
            origin
            if sources
            else "text that the model made up"
            if inputs.logits and not inputs.sources
            else "random inputs"
        )
        sequence = _MadeUp(inputs, sources, random)
    result, first_held_out = Watched(origin), count - max(int(count * _HELD_OUT), 1)

    def run(number: int, each: Run) -> Outputs:
        is_calibrating = number < max(first_held_out, 1)
        outputs = runner.run(each, observer if is_calibrating else None)
        result.runs += is_calibrating
        if number >= first_held_out:
            result.held_out.append((each, outputs))
        return outputs

    for number in range(count):
        sequence(number, functools.partial(run, number))
    return result


def _affordable(inputs: Inputs) -> int:
    """How many sequences."""
    graph, once = inputs.graph, prologue_nodes(inputs.graph)
    work = 1
    for node in graph.nodes:
        values = sum(y.size for y in node.outputs)
        read = sum(x.size for x in node.inputs if x.is_constant) if node.macs else 0
        steps = (
            node.op.most_runs * len(list(ops.with_inner(node))) if isinstance(node.op, ops.ControlFlow) else 1
        )
        own = node.macs + _PER_WEIGHT * read + _PER_VALUE * values + _PER_NODE * steps
        work += own * (1 if node in once else inputs.runs_in_sequence)
    most = min(MOST_RUNS, MOST_TOKENS // inputs.chunk) // inputs.runs_in_sequence
    return max(min(BUDGET // work, most), 2)


def _of_text(
    inputs: Inputs, texts: list[Array], most: int, random: np.random.Generator
) -> tuple[int, Sequences]:
    count, others = min(len(texts), most), inputs.made_up(random)

    def sequence(number: int, run: Callable[[Run], Outputs]) -> None:
        text = texts[number * len(texts) // count]
        for past in range(0, len(text), inputs.chunk):
            run(inputs.of_tokens(others, text[past : past + inputs.chunk], past))

    return count, sequence


class _MadeUp:
    """Sampling one token a run would take too long. Each token of a sequence is instead drawn from the logits that the
    one before it had in the last sequence, and the first of a run from those of the run before.
    """

    def __init__(self, inputs: Inputs, sources: Samples | None, random: np.random.Generator) -> None:
        self.inputs, self.sources, self.random = inputs, sources, random
        self.draft = self._random_tokens()

    def __call__(self, number: int, run: Callable[[Run], Outputs]) -> None:
        inputs, chunk = self.inputs, self.inputs.chunk
        others = inputs.made_up(self.random)
        if self.sources:
            others = inputs.of_sample(others, self.sources.load(number % len(self.sources))).inputs
        if not inputs.ids:
            run(Run(others, is_first=False))
            return
        tokens, self.draft = self.draft, self._random_tokens()
        for past in range(0, len(tokens) - 1, chunk):
            outputs = run(inputs.of_tokens(others, tokens[past : past + chunk], past))
            if inputs.logits:
                drawn = _sampled(
                    outputs[inputs.logits.name].reshape(-1, inputs.vocabulary)[:chunk], self.random
                )
                tokens[past + chunk] = drawn[-1]
                self.draft[past + chunk + 1 - len(drawn) : past + chunk + 1] = drawn

    def _random_tokens(self) -> Array:
        inputs = self.inputs
        return self.random.integers(0, max(inputs.vocabulary, 1), inputs.chunk * inputs.runs_in_sequence + 1)


def _sampled(logits: Array, random: np.random.Generator) -> Array:
    with np.errstate(invalid="ignore"):
        sums = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        return np.asarray((sums < sums[:, -1:] * random.random((len(sums), 1), np.float32)).sum(axis=1))
