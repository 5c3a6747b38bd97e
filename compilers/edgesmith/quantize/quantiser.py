"""The steps of quantisation, in order."""

import functools
from collections.abc import Callable, Sequence

from threadpoolctl import threadpool_limits

from edgesmith.datasets import Conventions, Data, fit
from edgesmith.datasets.class_order import in_model_order
from edgesmith.digests import digest_of_data
from edgesmith.errors import OptionError
from edgesmith.ir import Array, Graph, ops
from edgesmith.kernels.work import counted_work
from edgesmith.options import CompileOptions
from edgesmith.passes.precision import for_quantising
from edgesmith.quantize.accuracy import Trial
from edgesmith.quantize.calibrated import CalibratedModel
from edgesmith.quantize.classical import quantise_classical
from edgesmith.quantize.layers import check_names, names_of
from edgesmith.quantize.mixed.costs import Estimator
from edgesmith.quantize.mixed.layers import Layer
from edgesmith.quantize.mixed.search import PrecisionSearch
from edgesmith.quantize.precisions import Precision, Precisions
from edgesmith.quantize.running import Stream, classify
from edgesmith.quantize.search import choose_float, suspects
from edgesmith.report.quantisation import AccuracyComparison, QuantisationReport, RaisedLayer
from edgesmith.report.score import MetricScore


def quantise(
    graph: Graph,
    calibration: Data,
    options: CompileOptions,
    validation: Data | None = None,
    estimate: Estimator = counted_work,
) -> tuple[Graph, QuantisationReport]:
    """Accuracy is counted on `validation` or, without it, on the calibration samples if they have labels.

    `estimate` gives the target's time for each node, by which `auto` chooses.
    """
    # BLAS orders its sums by its number of threads, and the last bit of a range changes how weights round.
    with threadpool_limits(1, "blas"):
        return _quantise(graph, calibration, options, validation, estimate)


def _quantise(
    graph: Graph, calibration: Data, options: CompileOptions, validation: Data | None, estimate: Estimator
) -> tuple[Graph, QuantisationReport]:
    check_names(graph, options.keep_float)
    data_options = options.data_options.for_labels(graph.outputs[0].labels if graph.outputs else ())
    inputs = [port.source for port in graph.model_inputs]
    reading = (inputs, data_options, options.camera, Conventions.of_graph(graph))
    samples = fit(calibration, *reading)
    labelled = samples if validation is None else fit(validation, *reading)
    labelled = in_model_order(labelled, functools.partial(classify, graph))
    samples = labelled if validation is None else samples
    trial = Trial(samples, labelled, options, graph, _is_held_out(validation, calibration))
    if trial.is_requested:
        trial.check_data()
    narrowed = for_quantising(graph, map(Stream(graph).given, samples))
    if graph.is_classical and not options.camera:
        return quantise_classical(narrowed, trial)
    model = CalibratedModel(narrowed, samples, options)
    judge = _Judge(model, trial)
    chosen, raised = Precisions(), []
    if options.quantize == "auto":
        search = PrecisionSearch(model, estimate)
        is_bounded = options.max_accuracy_drop is not None
        chosen = (
            judge.required(search.sufficient(judge.suffices)) if is_bounded else search.nearest_to_float()
        )
        raised = _raised_layers(search.layers, chosen)
    elif options.max_accuracy_drop is not None:
        chosen = judge.required(_fewest_float(model, judge.suffices))
    comparison = model.compare(chosen)
    result = model.with_integer_ports(comparison.integers)
    return trial.reported(
        result,
        dtype="int16" if model.is_int16 else "mixed" if raised else "int8",
        accuracy=lambda: judge.accuracy(chosen),
        score=lambda: judge.score(chosen),
        compared=len(model.compared),
        layers=[layer for _, layer in comparison.layers()],
        outputs=comparison.outputs(),
        chosen_float=[*chosen.kept, *(layer.name for layer in raised if layer.dtype == "float32")],
        raised=raised,
        notes=_notes(result) + _tree_notes(result),
    )


def _is_held_out(validation: Data | None, calibration: Data) -> bool:
    if validation is None or validation is calibration:
        return False
    digest = digest_of_data(validation)
    return digest is None or digest != digest_of_data(calibration)


class _Judge:
    """Tries choices of precision on the trial's data."""

    def __init__(self, model: CalibratedModel, trial: Trial) -> None:
        self.model, self.trial = model, trial
        self.classes = functools.cache(self._classes)
        self.score = functools.cache(self._score)

    def suffices(self, chosen: Precisions) -> bool:
        return self.trial.suffices(lambda: self.accuracy(chosen), lambda: self.score(chosen))

    def required(self, chosen: Precisions | None) -> Precisions:
        if chosen is None:
            raise OptionError(
                f"Accuracy drops by more than {self.trial.options.max_accuracy_drop} with every layer float, through "
                "the rounding of the input to the camera's 8 bits. Allow a larger drop, or check the camera's mean "
                "and scale."
            )
        return chosen

    def accuracy(self, chosen: Precisions) -> AccuracyComparison:
        searched = chosen != Precisions() and self.trial.options.max_accuracy_drop is not None
        return self.trial.accuracy(self.classes(None), self.classes(chosen), searched)

    def _score(self, chosen: Precisions) -> MetricScore:
        return self.trial.score(self._graph(chosen))

    def _classes(self, chosen: Precisions | None) -> list[Array]:
        """For None, those of the float model."""
        return classify(self.trial.source if chosen is None else self._graph(chosen), self.trial.labelled)

    def _graph(self, chosen: Precisions) -> Graph:
        return self.model.with_integer_ports(self.model.build(chosen)[0])


def _fewest_float(model: CalibratedModel, suffices: Callable[[Precisions], bool]) -> Precisions | None:
    if suffices(Precisions()):
        return Precisions()
    comparison = model.compare(Precisions())
    names = suspects(comparison.integers, [node for node, _ in comparison.layers()])
    known = {node.name: None for node in ops.all_nodes(model.graph)}
    ranked = dict.fromkeys(name for name in names if name in known)
    kept = choose_float(list(ranked | known), lambda kept: suffices(Precisions(kept)))
    return None if kept is None else Precisions(kept)


def _raised_layers(layers: Sequence[Layer], chosen: Precisions) -> list[RaisedLayer]:
    return [
        RaisedLayer(
            name=layer.head.name,
            op=layer.head.op.title,
            sources=list(dict.fromkeys(name for node in layer.nodes for name in names_of(node))),
            dtype="int16" if precision == Precision.INT16 else "float32",
            macs=sum(node.macs for node in layer.nodes),
        )
        for layer in layers
        if (precision := chosen.of(layer.head))
    ]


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
