"""The two answers to one sample, drawn and compared by the kind of output."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.datasets.conventions import Conventions
from edgesmith.errors import DataError
from edgesmith.ir import Array, Graph
from edgesmith.ir.ops.selection import intersection_over_union
from edgesmith.metrics.batch import Subject
from edgesmith.metrics.detectors import Detections
from edgesmith.metrics.nearness import cosines
from edgesmith.metrics.segmentation import class_axis, pixel_classes
from edgesmith.report.classes import Score, top_scores
from edgesmith.report.trial import Drawing, OutputKind
from edgesmith.trials import drawings
from edgesmith.trials.kinds import picture_size, transforms

# Two answers agree up to these.
_SAME_BOX, _SAME_PIXELS, _RELATIVE_ERROR, _SAME_DIRECTION = 0.5, 0.98, 0.05, 0.99
# With nothing confident, so many of the best boxes show that the detector runs.
_UNSURE_BOXES = 3
# Sizes whose greatest is this many times their median are drawn in decibels.
_WIDE_RANGE = 100

Pair = tuple[Array, Array]  # the bundle's and the source model's, as one item's real numbers


@dataclass(frozen=True)
class Answers:
    kind: OutputKind
    agrees: bool
    comparison: str = ""
    drawings: Sequence[Sequence[Drawing]] = ()  # pairs
    scores: Sequence[list[Score]] = field(default_factory=lambda: ([], []))


def of_classes(subject: Subject, pair: Pair, given: Pair) -> Answers | None:
    """`given` has the arrays as the two models gave them. None for a lone number that is no class."""
    classes = [_predicted_class(subject, values) for values in given]
    if pair[0].size == 1 and pair[0].dtype.kind != "U" and None in classes:
        return None
    is_numbered = pair[0].dtype.kind != "U" and None not in classes
    scores = [top_scores(x, subject.samples.classes, answer) for x, answer in zip(pair, classes, strict=True)]
    return Answers(
        "classes", classes[0] == classes[1] if is_numbered else np.array_equal(*pair), scores=scores
    )


def _predicted_class(subject: Subject, values: Array) -> int | None:
    """The class of the first item, as `evaluate` decides it."""
    try:
        return int(subject.samples.predictions({subject.results[0].source.name: values})[0])
    except DataError:
        return None


def of_boxes(found: Sequence[Detections], names: Sequence[str], least: float) -> Answers:
    """Each confident box needs its like in the other answer, though that may fall short of the threshold."""
    shown, pair = [], []
    for each in found:
        order, sure = np.argsort(-each.scores, kind="stable"), int(np.sum(each.scores >= least))
        shown.append(Detections(*(part[order[: sure or _UNSURE_BOXES]] for part in each)))
        caption = f"{sure or 'No'} box{'es' * (sure != 1)} with a score of {least:g} or more"
        caption += ". These are the best of the rest" * (not sure and len(order) > 0)
        pair.append(drawings.boxes("Boxes", shown[-1], names, caption))
    matched = [
        _has_like(corners, number, other)
        for own, other in zip(shown, reversed(found), strict=True)
        for corners, score, number in zip(*own, strict=True)
        if score >= least
    ]
    comparison = (
        f"{sum(matched)} of the {len(matched)} boxes have one of their class in the other answer, at an IoU of "
        f"{_SAME_BOX} or more."
    )
    return Answers("boxes", all(matched), comparison if matched else "Neither finds anything.", [pair])


def _has_like(corners: Array, number: int, others: Detections) -> bool:
    alike = others.corners[others.classes == number]
    with np.errstate(all="ignore"):
        overlaps = intersection_over_union(corners, alike) >= _SAME_BOX
    # An empty box overlaps nothing, not even itself.
    return bool(np.any(overlaps | np.isclose(alike, corners, atol=0.01).all(axis=1)))


def of_mask(subject: Subject, pair: Pair) -> Answers:
    samples = subject.samples
    size = _frame(subject)
    if samples.conventions.threshold is None:  # the values are from 0 to 1
        model = replace(samples.conventions, threshold=Conventions.threshold)
        subject = replace(subject, samples=replace(samples, conventions=model))
    masks = [pixel_classes(subject, values, size)[0] for values in pair]
    same = float(np.mean(masks[0] == masks[1]))
    drawn = [drawings.mask("Mask", each, samples.classes) for each in masks]
    return Answers("mask", same >= _SAME_PIXELS, f"{same:.1%} of the pixels have the same class.", [drawn])


def of_values(kind: OutputKind, subject: Subject, graph: Graph, pair: Pair, given: Array) -> Answers:
    """`given` is the item's first input."""
    limits, title = drawings.range_of(*pair), "Output" if kind == "values" else kind.capitalize()
    is_picture = pair[0].ndim > 1 and picture_size(subject.inputs[0].source, subject.samples.conventions)
    if kind == "spectrum":
        drawn = _spectra(pair, graph)
    elif is_picture and kind != "values":
        axis = class_axis(subject, pair[0].shape, _frame(subject)) if pair[0].ndim == 3 else -1
        drawn = [drawings.picture(title, np.moveaxis(values, axis, -1), limits) for values in pair]
    else:
        drawn = [drawings.plot(title, values, limits) for values in pair]
    if kind == "reconstruction":
        for each, values in zip(drawn, pair, strict=True):
            each.caption += f". Mean squared error to the input: {np.square(values - given).mean():.4g}"
    if kind == "embedding":
        cosine = cosines(pair[0][None], pair[1][None]).item()
        comparison = f"The cosine between them is {cosine:.4f}; {_SAME_DIRECTION} or more agrees."
        return Answers(kind, cosine >= _SAME_DIRECTION, comparison, [drawn])
    with np.errstate(all="ignore"):
        is_same = np.array_equal(*pair, equal_nan=True)
        error = 0 if is_same else float(np.linalg.norm(pair[0] - pair[1]) / np.linalg.norm(pair[1]))
    comparison = f"The error relative to the source model is {error:.2%}; up to {_RELATIVE_ERROR:.0%} agrees."
    return Answers(kind, error <= _RELATIVE_ERROR, comparison, [drawn])


def _spectra(pair: Pair, graph: Graph) -> list[Drawing]:
    """Time runs across, and frequency upwards."""
    fronts, unit = transforms(graph), ""
    low, high = drawings.range_of(*pair)
    if low >= 0 and high > _WIDE_RANGE * np.median(pair[1]) and pair[0].ndim > 1:
        factor = 10 if any(each.result == "power" for each in fronts) else 20
        ours, theirs = (factor * np.log10(np.maximum(each / high, 10 ** (-80 / factor))) for each in pair)
        pair, unit = (ours, theirs), " dB"
    limits = drawings.range_of(*pair)
    if pair[0].ndim == 1:
        return [drawings.plot("Spectrum", values, limits) for values in pair]
    rows, columns = pair[0].shape
    is_time_last = any(each.framing.count == columns != rows for each in fronts)
    bands = [values if is_time_last else values.T for values in pair]
    axes = f"{bands[0].shape[1]:,} frames across, {len(bands[0]):,} bands upwards"
    return [drawings.heat_map("Spectrum", each[::-1], limits, axes, unit) for each in bands]


def _frame(subject: Subject) -> tuple[int, int]:
    size = picture_size(subject.inputs[0].source, subject.samples.conventions)
    assert size, "only an image gives a mask or a picture"
    return size
