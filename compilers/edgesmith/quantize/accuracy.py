"""Compares the quantised graph's answers with the float one's, and writes the report."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgesmith import metrics
from edgesmith.datasets import Samples
from edgesmith.datasets.class_order import likely_classes
from edgesmith.datasets.describing import as_the_data_shows
from edgesmith.errors import DataError
from edgesmith.ir import Array, Graph
from edgesmith.metrics.choice import tally_for
from edgesmith.options import CompileOptions
from edgesmith.quantize.regions import float_macs
from edgesmith.quantize.running import affordable, reference_runner, runner, subject_of
from edgesmith.report.quantisation import (
    AccuracyComparison,
    Activations,
    LayerError,
    OutputError,
    QuantisationReport,
    RaisedLayer,
)
from edgesmith.report.score import TOP_1, MetricScore, ScoreComparison, is_within, worst_allowed

# These cost what top-1 does: one run of each graph on each sample.
_CHEAP_METRICS = ("mae", "miou", "auc")
# At least and at most, for a mean IoU that nobody asked for. A mask holds many answers, and its model is large.
_MASKS = 8, 256


@dataclass(frozen=True)
class Trial:
    """The data on which a quantisation is made and judged."""

    samples: Samples
    labelled: Samples  # the validation data or, without any, the samples
    options: CompileOptions
    source: Graph  # the float model
    is_held_out: bool  # the labelled samples are not the calibration data

    @property
    def is_requested(self) -> bool:
        """Whether the user asks for a judgement, which may then take long, and must not be left out."""
        is_bounded = self.options.max_accuracy_drop is not None
        return bool(self.options.metric) or is_bounded or self.labelled is not self.samples

    @functools.cached_property
    def metric(self) -> str:
        """The one that suits the data. Unrequested, that is a cheap one, or else top-1 if there are labels."""
        subject = subject_of(self.source, self.labelled)
        if self.is_requested:
            return self.options.metric or metrics.default_metric(subject)
        if self.labelled.labels is None and self.labelled.targets is None:
            return TOP_1
        try:
            suited = metrics.default_metric(subject)
        except DataError:  # the attempt to count top-1 says why
            return TOP_1
        return suited if suited in _CHEAP_METRICS else TOP_1

    @functools.cached_property
    def _scored_samples(self) -> Samples:
        if self.is_requested or self.metric != "miou":
            return self.labelled
        return self.labelled.first(len(affordable(self.source, self.labelled, *_MASKS)))

    @functools.cached_property
    def float_score(self) -> MetricScore:
        return self.score(self.source)

    def check_data(self) -> None:
        """Refuses labels that do not suit the metric, before the time that calibration takes."""
        if self.metric == TOP_1:
            self.labelled.required_labels()
        else:
            tally_for(self.metric, subject_of(self.source, self.labelled))

    def score(self, graph: Graph) -> MetricScore:
        subject = subject_of(graph, self._scored_samples)
        return metrics.score(self.metric, subject, runner(graph), reference_runner(self.source)).score

    def suffices(self, accuracy: Callable[[], AccuracyComparison], score: Callable[[], MetricScore]) -> bool:
        """Whether a quantised graph with these figures is within the allowed drop."""
        if self.metric == TOP_1:
            counted = accuracy()
            before, after = counted.float_accuracy, counted.int8_accuracy
        else:
            before, after = self.float_score.value, score().value
        return is_within(
            self.metric, after, worst_allowed(self.metric, before, self.options.max_accuracy_drop or 0)
        )

    def accuracy(self, before: list[Array], after: list[Array], searched: bool = False) -> AccuracyComparison:
        """From the classes that the float and the quantised graph give for the labelled samples."""
        labelled = self.labelled
        same = (np.concatenate(before) == np.concatenate(after))[: labelled.count]
        return AccuracyComparison(
            float_accuracy=labelled.correct(before) / labelled.count,
            int8_accuracy=labelled.correct(after) / labelled.count,
            likely_classes=list(likely_classes(labelled, before)),
            agreement=float(same.mean()),
            samples=labelled.count,
            method=self._method(searched),
        )

    def _method(self, searched: bool) -> str:
        used = "did not calibrate the model" if self.is_held_out else "calibrated the model"
        chosen = ", and on which the finer layers were chosen" * searched
        return f"Both graphs ran in the reference interpreter on samples that {used}{chosen}."

    def reported(
        self,
        result: Graph,
        *,
        dtype: Activations,
        accuracy: Callable[[], AccuracyComparison],
        score: Callable[[], MetricScore],
        compared: int,
        layers: Iterable[LayerError],
        outputs: list[OutputError],
        chosen_float: Sequence[str],
        notes: list[str],
        raised: Sequence[RaisedLayer] = (),
    ) -> tuple[Graph, QuantisationReport]:
        """Labels that came with the calibration samples may not suit the model; then a note says so."""
        counted = scored = None
        method = self._method(bool(chosen_float or raised) and self.options.max_accuracy_drop is not None)
        try:
            if self.metric != TOP_1:
                scored = ScoreComparison(float_score=self.float_score, quantised_score=score(), method=method)
            elif self.labelled.labels is not None:
                counted = accuracy()
        except DataError as error:
            if self.is_requested:
                raise
            notes = [*notes, f"The report gives no accuracy. {error}"]
        result = as_the_data_shows(
            result, [self.samples, self.labelled], counted.likely_classes if counted else ()
        )
        report = QuantisationReport(
            dtype=dtype,
            calibration_samples=self.samples.count,
            int8_macs=result.macs - float_macs(result),
            float_macs=float_macs(result),
            kept_float=self.options.keep_float,
            chosen_float=list(chosen_float),
            raised=list(raised),
            method=f"The {dtype} and the float graph ran side by side in the reference interpreter, on "
            f"{compared} evenly spaced calibration samples.",
            layers=sorted(layers, key=lambda layer: math.inf if layer.snr_db is None else layer.snr_db),
            outputs=outputs,
            accuracy=counted,
            score=scored,
        )
        return replace(result, notes=result.notes + notes), report
