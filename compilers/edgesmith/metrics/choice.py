"""The metric of each name, and the one that suits a model and its data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from edgesmith.datasets.boxes import BoxLabels
from edgesmith.datasets.masks import Masks
from edgesmith.metrics.auc import Auc, anomalies
from edgesmith.metrics.average_precision import COCO_OVERLAPS, AveragePrecision, BoxAgreement
from edgesmith.metrics.batch import Subject, Tally, is_real
from edgesmith.metrics.classes import F1, Top1, TopK
from edgesmith.metrics.detectors import find_detector
from edgesmith.metrics.nearness import Agreement, Cosine, RelativeError
from edgesmith.metrics.regression import MeanError
from edgesmith.metrics.segmentation import MeanIou, masks_of
from edgesmith.report.score import TOP_1

_TALLIES: dict[str, Callable[[Subject], Tally]] = {
    TOP_1: Top1,
    "f1": F1,
    "auc": Auc,
    "mae": partial(MeanError, power=1),
    "rmse": partial(MeanError, power=2),
    "map": partial(AveragePrecision, overlaps=COCO_OVERLAPS),
    "map50": partial(AveragePrecision, overlaps=COCO_OVERLAPS[:1]),
    "miou": MeanIou,
    "cosine": Cosine,
    "relative-error": RelativeError,
    "agreement": lambda subject: BoxAgreement(subject) if find_detector(subject) else Agreement(subject),
}
# One number tells two classes apart. With more different labels than this, it is a quantity, such as an age.
_MOST_MISTAKEN_CLASSES = 4


def tally_for(metric: str, subject: Subject) -> Tally:
    make = _TALLIES.get(metric)
    return make(subject) if make else TopK(subject, int(metric.removeprefix("top-")))


def default_metric(subject: Subject) -> str:
    """By the kind of labels. Without any, nearness to the float model, by the kind of output."""
    samples = subject.samples
    targets, first = samples.targets, subject.results[0]
    if isinstance(targets, BoxLabels):
        return "map"
    if isinstance(targets, Masks):
        return "miou"
    if targets is not None and samples.labels is None:
        return "miou" if targets.dtype.kind != "f" and masks_of(subject) is not None else "mae"
    if targets is not None and samples.sorted_classes and is_real(first) and np.any(targets % 1):
        return "mae" if subject.width(first) == 1 else TOP_1
    is_varied = targets is not None and len(np.unique(targets)) > _MOST_MISTAKEN_CLASSES
    if is_varied and is_real(first) and subject.width(first) == 1:
        return "mae"
    if samples.labels is not None or samples.label_fault:
        return TOP_1 if anomalies(subject) is None else "auc"
    return nearness_metric(subject)


def nearness_metric(subject: Subject) -> str:
    first, detector = subject.results[0], find_detector(subject)
    # Candidates may hold no box that is sure enough to compare.
    if (detector and not detector.candidates) or not is_real(first):
        return "agreement"
    return "cosine" if subject.width(first) > 1 else "relative-error"
