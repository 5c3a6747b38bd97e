"""The steps of quantisation, in order."""

import difflib
import functools
from collections.abc import Collection
from dataclasses import replace

from threadpoolctl import threadpool_limits

from edgesmith.datasets import Conventions, Data, fit
from edgesmith.datasets.class_order import in_model_order
from edgesmith.errors import OptionError
from edgesmith.ir import Array, Graph, Quant, Tensor, ops
from edgesmith.options import CompileOptions
from edgesmith.passes import run_passes
from edgesmith.passes.integer import quantise_at_host
from edgesmith.passes.precision import for_quantising
from edgesmith.passes.signal import expand_bands
from edgesmith.quantize.accuracy import Trial
from edgesmith.quantize.calibration import calibrate
from edgesmith.quantize.camera import with_camera_input
from edgesmith.quantize.cells import join_narrow_inputs
from edgesmith.quantize.classical import quantise_classical
from edgesmith.quantize.cross_layer import Balanced, equalise_layers
from edgesmith.quantize.detectors import chosen_from
from edgesmith.quantize.equalisation import equalise_inputs
from edgesmith.quantize.functions import find_functions, narrow_to_functions
from edgesmith.quantize.host import scale_at_host, scale_outputs_at_host
from edgesmith.quantize.int16 import without_attention
from edgesmith.quantize.layers import final_tensors, names_of
from edgesmith.quantize.noise import Comparison
from edgesmith.quantize.output_scales import equalise_outputs
from edgesmith.quantize.ranges import covering
from edgesmith.quantize.rectifiers import as_tables
from edgesmith.quantize.regions import all_models, outer_tensors
from edgesmith.quantize.running import Stream, affordable, classify
from edgesmith.quantize.search import choose_float, suspects
from edgesmith.quantize.smoothing import smooth_channels
from edgesmith.quantize.spectra import front_end
from edgesmith.quantize.tidying import tidied
from edgesmith.quantize.weights import LayerRounder
from edgesmith.quantize.writer import IntegerWriter
from edgesmith.report.quantisation import AccuracyComparison, QuantisationReport
from edgesmith.report.score import MetricScore

# At least and at most. The ranking of layers settles early.
COMPARED_SAMPLES = 3, 16
# One bit of sixteen goes to values beyond those that calibration saw.
INT16_HEADROOM = 2
# An equalised channel's range comes from far fewer values than a whole tensor's, so later ones pass it more often.
CHANNEL_HEADROOM = 1.5


def quantise(
    graph: Graph, calibration: Data, options: CompileOptions, validation: Data | None = None
) -> tuple[Graph, QuantisationReport]:
    """Accuracy is counted on `validation` or, without it, on the calibration samples if they have labels."""
    # BLAS orders its sums by its number of threads, and the last bit of a range changes how weights round.
    with threadpool_limits(1, "blas"):
        return _quantise(graph, calibration, options, validation)


def _quantise(
    graph: Graph, calibration: Data, options: CompileOptions, validation: Data | None
) -> tuple[Graph, QuantisationReport]:
    _check_names(graph, options.keep_float)
    data_options = options.data_options.for_labels(graph.outputs[0].labels if graph.outputs else ())
    inputs = [port.source for port in graph.inputs]
    reading = (inputs, data_options, options.camera, Conventions.of_graph(graph))
    samples = fit(calibration, *reading)
    labelled = samples if validation is None else fit(validation, *reading)
    labelled = in_model_order(labelled, functools.partial(classify, graph))
    samples = labelled if validation is None else samples
    trial = Trial(samples, labelled, options, graph)
    if validation is not None or options.metric or options.max_accuracy_drop is not None:
        trial.check_data()
    narrowed = for_quantising(graph, map(Stream(graph).given, samples))
    if graph.is_classical and not options.camera:
        return quantise_classical(narrowed, trial)
    quantiser = _Quantiser(graph, narrowed, trial)
    chosen = () if options.max_accuracy_drop is None else quantiser.search(options.max_accuracy_drop)
    comparison = quantiser.compare(chosen)
    result = quantiser.with_integer_ports(comparison.integers)
    return trial.reported(
        result,
        dtype=options.quantize or "int8",
        accuracy=lambda: quantiser.accuracy(chosen),
        score=lambda: quantiser.score(chosen),
        compared=len(quantiser.compared),
        layers=[layer for _, layer in comparison.layers()],
        outputs=comparison.outputs(),
        chosen_float=chosen,
        notes=_notes(result) + _tree_notes(result),
    )


class _Quantiser:
    """Calibrates once, then builds and tries the graph with different layers kept float."""

    def __init__(self, source: Graph, narrowed: Graph, trial: Trial) -> None:
        samples, options = trial.samples, trial.options
        self.source, self.trial, self.options = source, trial, options
        self.is_int16 = options.quantize == "int16"
        self.int16_headroom = INT16_HEADROOM if options.ranges == "mse" else 1
        graph = with_camera_input(narrowed, options.camera, samples) if options.camera else narrowed
        graph, masks = without_attention(graph) if self.is_int16 else (smooth_channels(graph, samples), set())
        front = {node for model in all_models(graph) for node in front_end(model)}
        self.kept = [*options.keep_float, *(name for node in front for name in names_of(node))]
        graph = tidied(run_passes(graph, [functools.partial(expand_bands, kept=front)]))
        self.equalised = equalise_inputs(graph, samples, self.kept)
        graph, entries = self.equalised.graph, self.equalised.entries.values()
        if not self.is_int16:
            graph = join_narrow_inputs(graph, lambda node: set(self.kept).isdisjoint(names_of(node)))
        histograms = options.ranges == "mse" and not self.is_int16
        balanced = (
            equalise_layers(graph, samples, self.is_int16) if options.ranges == "mse" else Balanced(graph)
        )
        graph, watching = balanced.graph, (samples, histograms, options.bias_correction)
        self.calibration = calibrate(graph, *watching)
        self.scaled = equalise_outputs(graph, samples, self.calibration.observers, self.kept, entries)
        self.graph = self.scaled.graph
        if self.graph is not graph:
            self.calibration = calibrate(self.graph, *watching)
        tables = find_functions(as_tables(self.graph, self.kept)) if histograms else []
        self.limits = narrow_to_functions(tables, self.calibration.observers, balanced.highs)
        self.compared = affordable(self.graph, samples, *COMPARED_SAMPLES)
        # Equalising the outputs makes new tensors, under the same names.
        self.entry_names = {x.name for x in entries} | masks
        self.channel_names = {x.name for x in self.equalised.tensors | self.scaled.equalised}
        self.rounder = LayerRounder(self.calibration)
        # Inputs, outputs and logits are never clipped: that would lose the largest inputs, or tie the best scores.
        final = final_tensors(self.scaled.without_tails())
        softmaxes = (node for node in ops.all_nodes(self.graph) if isinstance(node.op, ops.Softmax))
        self.unclipped = final | set(self.graph.given) | {node.inputs[0] for node in softmaxes}
        models = all_models(self.graph)
        # A state's first value is in no histogram of its next, whose range it takes.
        self.unclipped |= chosen_from(self.graph)
        self.unclipped.update(y for model in models[1:] for y in model.results)
        self.outer = outer_tensors(self.graph)
        self.range_of = functools.cache(self._range_of)
        self.classes = functools.cache(self._classes)
        self.score = functools.cache(self._score)

    def build(self, chosen: Collection[str]) -> tuple[Graph, Collection[Tensor]]:
        kept = {*self.kept, *chosen}
        observers = self.calibration.observers
        entries = [x for x in observers if x.name in self.entry_names]
        writer = IntegerWriter(
            observers, self.range_of, self.rounder, self.is_int16, self.int16_headroom, kept, set(entries)
        )
        result = writer.write(replace(self.scaled, graph=as_tables(self.graph, kept)))
        return replace(result, notes=[*result.notes, *dict.fromkeys(writer.notes)]), writer.points

    def with_integer_ports(self, graph: Graph) -> Graph:
        scaled = [port.name for port in self.graph.inputs if port.tensor in self.equalised.entries]
        graph = scale_outputs_at_host(scale_at_host(graph, scaled), self.scaled.units)
        return quantise_at_host(graph, widest=2 if self.is_int16 else 1)

    def compare(self, chosen: Collection[str]) -> Comparison:
        return Comparison(self.graph, *self.build(chosen), self.compared, self.scaled.units, self.limits)

    def search(self, allowed_drop: float) -> tuple[str, ...]:
        def suffices(chosen: tuple[str, ...]) -> bool:
            return self.trial.suffices(lambda: self.accuracy(chosen), lambda: self.score(chosen))

        if suffices(()):
            return ()
        comparison = self.compare(())
        names = suspects(comparison.integers, [node for node, _ in comparison.layers()])
        known = {node.name: None for node in ops.all_nodes(self.graph)}
        ranked = dict.fromkeys(name for name in names if name in known)
        chosen = choose_float(list(ranked | known), suffices)
        if chosen is None:
            raise OptionError(
                f"Accuracy drops by more than {allowed_drop} with every layer float, through the rounding of "
                "the input to the camera's 8 bits. Allow a larger drop, or check the camera's mean and scale."
            )
        return chosen

    def accuracy(self, chosen: tuple[str, ...]) -> AccuracyComparison:
        return self.trial.accuracy(self.classes(None), self.classes(chosen), searched=bool(chosen))

    def _score(self, chosen: tuple[str, ...]) -> MetricScore:
        return self.trial.score(self.with_integer_ports(self.build(chosen)[0]))

    def _classes(self, chosen: tuple[str, ...] | None) -> list[Array]:
        """The predicted classes with these layers kept float or, for None, those of the float model."""
        graph = self.source if chosen is None else self.with_integer_ports(self.build(chosen)[0])
        return classify(graph, self.trial.labelled)

    def _range_of(self, x: Tensor) -> Quant:
        while self.outer.get(x) in self.calibration.observers:
            x = self.outer[x]
        observer = self.calibration.observers[x]
        if self.is_int16:
            return observer.int16_range(self.int16_headroom)
        if x.name in self.channel_names:
            room = CHANNEL_HEADROOM if self.options.ranges == "mse" else 1
            return covering(room * observer.low, room * observer.high)
        return observer.min_max() if x in self.unclipped else observer.min_mse()


def _check_names(graph: Graph, names: Collection[str]) -> None:
    known = {name: None for node in ops.all_nodes(graph) for name in names_of(node)}
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f'Did you mean "{close[0]}"?' if close else "`edgesmith inspect --json` lists the names."
            raise OptionError(f'The model computes no node "{name}" to keep float. {advice}')


def _tree_notes(graph: Graph) -> list[str]:
    return [
        f'The trees of "{node.name}" stay exact, but a feature that the layers before them round may take another '
        "branch. Check the accuracy, and keep those layers float if it drops."
        for node in graph.nodes
        if isinstance(node.op, ops.Forest)
    ]


def _notes(graph: Graph) -> list[str]:
    floats = [f'"{port.name}"' for port in graph.inputs + graph.outputs if port.tensor.is_float]
    if not floats:
        return []
    return [
        f"The C interface holds {', '.join(floats)} as float, for the layers beside them that stay float."
    ]
