"""Runs a model on a data set, a few samples at a time, and tallies a metric."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgesmith.arrays import read_item
from edgesmith.errors import DataError
from edgesmith.ir import Array, ragged
from edgesmith.metrics.batch import Arrays, Batch, Runner, Subject
from edgesmith.metrics.choice import tally_for
from edgesmith.report.models import PortInfo
from edgesmith.report.score import MetricScore, higher_is_better, is_nearness, is_share

# Of the inputs and outputs of the runs that are made together.
BATCH_VALUES = 2**20
# Each run also costs a few Python objects.
_MOST_RUNS = 2**11


@dataclass(frozen=True)
class Scored:
    score: MetricScore
    predictions: list[Array]  # the classes for all runs, if the metric is one of a classifier's
    notes: list[str]


def score(metric: str, subject: Subject, run: Runner | Arrays, reference: Runner | None = None) -> Scored:
    """`run` makes the outputs, or holds those of all runs. `reference` gives the float model's, as real numbers."""
    samples, tally = subject.samples, tally_for(metric, subject)
    predictions = []
    for batch in _batches(subject, run, reference if is_nearness(metric) else None):
        tally.add(batch)
        if metric == "f1" or metric.startswith("top-"):
            predictions.append(samples.predictions(batch.outputs, batch.runs))
    if not math.isfinite(value := tally.value()):
        raise DataError(f"{samples.name} leads to NaN or infinity in the float model. Remove such samples.")
    result = MetricScore(
        metric=metric,
        title=tally.title,
        value=value,
        is_share=is_share(metric),
        higher_is_better=higher_is_better(metric),
        samples=samples.count,
    )
    return Scored(result, predictions, list(tally.notes))


def runs_at_once(inputs: Sequence[PortInfo], outputs: Sequence[PortInfo]) -> int:
    values = sum(math.prod(port.source.shape) for port in (*inputs, *outputs))
    return min(max(BATCH_VALUES // max(values, 1), 1), _MOST_RUNS)


def _batches(subject: Subject, run: Runner | Arrays, reference: Runner | None) -> Iterator[Batch]:
    samples = subject.samples
    size = runs_at_once(subject.inputs, subject.outputs)
    for start in range(0, len(samples), size):
        stop = min(start + size, len(samples))
        inputs = samples.stacked(start, stop)
        outputs = (
            run(inputs)
            if callable(run)
            else {name: read_item(y, slice(start, stop)) for name, y in run.items()}
        )
        outputs = ragged.trimmed(
            outputs, [port.source.name for port in subject.outputs if port.source.ranges]
        )
        items = range(start * samples.batch, min(stop * samples.batch, samples.count))
        yield Batch(
            items, stop - start, samples.batch, inputs, outputs, reference(inputs) if reference else {}
        )
