"""Runs the first sample of a data set through a bundle and through the interpreter, and compares the answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgesmith.datasets import DataOptions
from edgesmith.errors import DataError
from edgesmith.ir import Array, Graph
from edgesmith.metrics.batch import Arrays, Batch, Runner, Subject, real
from edgesmith.metrics.detectors import CONFIDENT, find_detector
from edgesmith.quantize.running import runner
from edgesmith.report.models import PortInfo, TensorInfo
from edgesmith.report.trial import TrialReport
from edgesmith.trials import answers
from edgesmith.trials.answers import Answers
from edgesmith.trials.kinds import output_kinds
from edgesmith.trials.sample import first_item, sample_drawings

_BACKGROUND = ("background", "???")


def run_trial(subject: Subject, run: Runner, graph: Graph, options: DataOptions) -> TrialReport:
    """`run` is the bundle's, and `graph` the source model's. `options` are those that made the samples."""
    names = subject.samples.classes or subject.samples.conventions.classes
    samples = replace(subject.samples, labels=None, stated_classes=names, batch=_batch(subject))
    subject = replace(subject, samples=samples)
    # As one of many samples, an output whose size depends on the data stays padded, as the interpreter's does.
    inputs = samples.stacked(0, 1)
    outputs = run(inputs), runner(graph)(inputs)
    subject = Subject(samples, _at_sizes(subject.inputs, inputs), _at_sizes(subject.outputs, outputs[0]))
    trial = _Trial(subject, graph, inputs, outputs)
    port, given = trial.as_boxes(
        CONFIDENT if options.threshold is None else options.threshold
    ) or trial.as_first_output(options.threshold is not None)
    is_quantised = any(y.quant for y in graph.producers())
    return TrialReport(
        output=port.source.name,
        kind=given.kind,
        compiled=given.scores[0],
        reference=given.scores[1],
        sample_drawings=sample_drawings(subject, inputs, options),
        compiled_drawings=[ours for ours, _ in given.drawings],
        reference_drawings=[theirs for _, theirs in given.drawings],
        reference_name=f"The {'quantised' if is_quantised else 'float'} source model, in the reference interpreter",
        agrees=given.agrees,
        comparison=given.comparison,
        largest_difference=_largest_difference(*trial.pair(port)),
        notes=[*samples.notes, *trial.notes],
    )


def _at_sizes(ports: Sequence[PortInfo], arrays: Arrays) -> list[PortInfo]:
    """As if each range were pinned at its size in this one run."""

    def pinned(x: TensorInfo) -> TensorInfo:
        return x.model_copy(
            update={"shape": list(arrays[x.name].shape[1:]), "varying_axes": [], "ranges": []}
        )

    return [x.model_copy(update={"source": pinned(x.source)}) if x.source.ranges else x for x in ports]


def _batch(subject: Subject) -> int:
    """An array of a whole batch, with no labels, is one sample to a data set. Its first item is shown."""
    taker, maker = subject.inputs[0], subject.results[0].source
    is_batch = taker.has_batch and len(taker.source.shape) > 1 and maker.shape[:1] == taker.source.shape[:1]
    return max(taker.source.shape[0], 1) if is_batch and not maker.varying_axes else subject.samples.batch


class _Trial:
    def __init__(
        self, subject: Subject, graph: Graph, inputs: Arrays, outputs: tuple[Arrays, Arrays]
    ) -> None:
        self._subject, self._graph, self._inputs, self._outputs = subject, graph, inputs, outputs
        self.notes: list[str] = []

    def pair(self, port: PortInfo) -> answers.Pair:
        ours, theirs = (self._item(port, each).squeeze() for each in self._outputs)
        return ours, theirs

    def as_boxes(self, least: float) -> tuple[PortInfo, Answers] | None:
        samples, detector = self._subject.samples, find_detector(self._subject)
        if detector is None:
            return None
        batch = Batch(range(1), 1, samples.batch, self._inputs, {}, {})
        try:
            found = [next(detector.detections(batch, each)) for each in self._outputs]
        except DataError as error:
            self.notes.append(f"No boxes are drawn. {error}")
            return None
        self.notes += detector.notes
        names = samples.classes
        # Only torchvision counts the background among its numbers, but many lists of names start with it.
        if detector.numbering != "id" and names and names[0].strip("_").casefold() in _BACKGROUND:
            names = names[1:]
        return detector.boxes, answers.of_boxes(found, names, least)

    def as_first_output(self, has_threshold: bool) -> tuple[PortInfo, Answers]:
        subject, port = self._subject, self._subject.results[0]
        pair, found = self.pair(port), []
        given = self._item(subject.inputs[0], self._inputs).squeeze()
        for kind in output_kinds(subject, self._graph, pair[1], given, has_threshold):
            ours, theirs = (each[port.source.name] for each in self._outputs)
            if kind == "mask":
                found.append(answers.of_mask(subject, pair))
            elif kind == "classes" and (classes := answers.of_classes(subject, pair, (ours, theirs))):
                found.append(classes)
            else:
                kind = "values" if kind == "classes" else kind
                found.append(answers.of_values(kind, subject, self._graph, pair, given))
        if len(found) > 1:
            self.notes.append(
                "The model does not show whether it gives a mask or a picture, so both are drawn."
            )
        elif found[0].kind in ("image", "reconstruction") and pair[0].ndim > 1:
            self.notes.append("If this is a segmenter, give its threshold or its names to see a mask.")
        elif found[0].kind == "embedding":
            self.notes.append("If these are the scores of classes, give their names to see them ranked.")
        elif found[0].kind == "values" and not pair[0].ndim:
            self.notes.append("If this is a classifier's score, give its threshold to see a class.")
        if len(subject.results) > 1:
            self.notes.append(f'"{port.source.name}" is the first of {len(subject.results)} outputs.')
        return port, replace(found[0], drawings=[pair for each in found for pair in each.drawings])

    def _item(self, port: PortInfo, arrays: Arrays) -> Array:
        return first_item(self._subject, port, real(port, arrays[port.source.name]))


def _largest_difference(ours: Array, theirs: Array) -> float | None:
    if ours.dtype.kind == "U" or not ours.size:
        return None
    largest = float(np.abs(ours - theirs).max())
    return largest if np.isfinite(largest) else None
