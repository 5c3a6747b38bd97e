"""Scores a bundle on a data set, against its labels or against the model that it was compiled from."""

import functools
from os import PathLike
from typing import NamedTuple

import numpy as np

from edgesmith import metrics
from edgesmith.bundle import Bundle
from edgesmith.bundle.source_model import find_model, import_as_compiled, recorded_origin
from edgesmith.datasets import Conventions, Samples
from edgesmith.datasets.class_order import in_model_order
from edgesmith.datasets.describing import data_notes
from edgesmith.errors import DataError, OptionError
from edgesmith.formats import Model
from edgesmith.ir import Array, Graph
from edgesmith.metrics.batch import Arrays
from edgesmith.metrics.choice import nearness_metric
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.quantize.running import reference_runner
from edgesmith.report.models import EvaluationReport, Report
from edgesmith.report.score import TOP_1, is_nearness


class Evaluation(NamedTuple):
    report: EvaluationReport
    samples: Samples  # with their classes in the order that was scored
    predictions: list[Array]  # of a classifier


def evaluate_samples(
    bundle: Bundle,
    samples: Samples,
    metric: str | None,
    model: Model | str | PathLike[str] | None,
    outputs: Arrays | None = None,
) -> Evaluation:
    """With `outputs`, the bundle has already run on all samples."""
    if not (metric and is_nearness(metric)):
        samples = in_model_order(samples, functools.partial(_classify, bundle))
    subject = metrics.Subject(samples, bundle.report.inputs, bundle.report.outputs)
    metric = metric or metrics.default_metric(subject)
    reference, notes = None, list[str]()
    if is_nearness(metric):
        reference, notes = _reference(bundle, subject, model)
    scored = metrics.score(metric, subject, bundle.run if outputs is None else outputs, reference)
    predictions = scored.predictions
    correct = samples.correct(predictions) if predictions else None
    report = EvaluationReport(
        accuracy=None if correct is None else correct / samples.count,
        correct=correct,
        samples=samples.count,
        score=scored.score,
        notes=[*(data_notes(samples, predictions) if predictions else samples.notes), *scored.notes, *notes],
    )
    if placed := bundle.deployment:
        report.on, report.check = placed.info, placed.check
    return Evaluation(report, samples, predictions)


def nearness_metric_of(report: Report) -> str:
    """What a bundle is scored by on data without labels."""
    samples = Samples("", 1, 1, lambda _: {}, conventions=Conventions.of_report(report))
    return nearness_metric(metrics.Subject(samples, report.inputs, report.outputs))


def _classify(bundle: Bundle, samples: Samples) -> list[Array]:
    subject = metrics.Subject(samples, bundle.report.inputs, bundle.report.outputs)
    return metrics.score(TOP_1, subject, bundle.run).predictions


def _reference(
    bundle: Bundle, subject: metrics.Subject, model: Model | str | PathLike[str] | None
) -> tuple[metrics.Runner, list[str]]:
    origin = recorded_origin(bundle.build)
    model = model or find_model(bundle.build, bundle.model_places)
    if model is None:
        unlabelled = subject.samples.labels is None and subject.samples.targets is None
        raise DataError(
            f"{subject.samples.name} has no labels. " * unlabelled
            + f"To compare the bundle with the float model, add --model with the path of {bundle.report.model}."
            + " For accuracy, give an array y, a CSV column named label, or class folders." * unlabelled
        )
    if not isinstance(model, Model):
        model = import_as_compiled(bundle.build, model)
    graph = run_passes(model.graph, CANONICAL)
    _check_ports(graph, subject, model.name)
    notes = []
    if origin and origin.model and model.digest and origin.model != model.digest:
        notes.append(f"{model.name} is not the file that the bundle was compiled from.")
    if any(y.quant for y in graph.producers()):
        notes.append(f"{model.name} is itself quantised. The figure is nearness to that.")
    return reference_runner(graph), notes


def _check_ports(graph: Graph, subject: metrics.Subject, name: str) -> None:
    ours = [(port.source.name, port.source.shape) for port in (*subject.inputs, *subject.outputs)]
    theirs = [(port.name, list(port.source.shape)) for port in (*graph.model_inputs, *graph.outputs)]
    if ours != theirs:
        described = (", ".join(f'"{port}" {shape}' for port, shape in each) for each in (theirs, ours))
        raise OptionError("{} has the arrays {}, but the bundle has {}.".format(name, *described))
    types = zip(graph.model_inputs, subject.inputs, strict=True)
    if any(port.source.dtype != np.dtype(own.source.dtype) for port, own in types):
        raise OptionError(f"{name} takes inputs of other types than the bundle does.")
