"""Mean average precision, as COCO defines it for boxes of all sizes."""

from collections import Counter

import numpy as np

from edgesmith.datasets.boxes import Boxes, BoxLabels
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.metrics import suppression
from edgesmith.metrics.batch import Batch, Subject, Tally
from edgesmith.metrics.detectors import CONFIDENT, Detections, required_detector
from edgesmith.metrics.ranking import Ranking

COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_DETECTIONS = 100  # of one class in one image
_USUAL_CLASSES = 32


class _Precision(Tally):
    def __init__(self, subject: Subject, overlaps: Array) -> None:
        self.subject, self.detector, self.overlaps = subject, required_detector(subject), overlaps
        self.rankings: dict[int, Ranking] = {}  # columns: the hits at each overlap, then the misses
        self.objects, self.notes = Counter[int](), self.detector.notes

    def add_image(self, found: Detections, truth: Boxes) -> None:
        self.objects.update(truth.classes[~truth.crowds].tolist())
        for each in np.unique(found.classes).tolist():
            own = np.flatnonzero(found.classes == each)
            own = own[np.argsort(-found.scores[own], kind="stable")[:_MOST_DETECTIONS]]
            wanted = truth.classes == each
            counts = _matched(found.corners[own], truth.corners[wanted], truth.crowds[wanted], self.overlaps)
            if each not in self.rankings:
                self.rankings[each] = Ranking(counts.shape[1], _USUAL_CLASSES)
            self.rankings[each].add(found.scores[own], counts)

    def mean(self) -> float:
        areas = (_area(self.rankings[c], count) for c, count in self.objects.items() if c in self.rankings)
        return sum(areas) / len(self.objects)


class AveragePrecision(_Precision):
    def __init__(self, subject: Subject, overlaps: Array) -> None:
        samples = subject.samples
        if not isinstance(samples.targets, BoxLabels):
            raise DataError(
                f"{samples.name} has no boxes. Give images with a COCO .json, or with a YOLO .txt for each."
            )
        super().__init__(subject, overlaps)
        self.title = "mAP at IoU 0.5 to 0.95" if len(overlaps) > 1 else "mAP at IoU 0.5"
        names = samples.stated_classes or samples.conventions.classes
        self.labels = samples.targets
        self.truth, notes = self.labels.numbered(self.detector.numbering, names)
        self.notes = [*self.notes, *notes]

    def add(self, batch: Batch) -> None:
        for at, found in zip(batch.items, self.detector.detections(batch, batch.outputs), strict=True):
            self.add_image(
                found._replace(corners=self.labels.within_image(at, found.corners)), self.truth(at)
            )

    def value(self) -> float:
        if not self.objects:
            raise DataError(f"{self.subject.samples.name} has no labelled box in what the model sees.")
        return self.mean()


class BoxAgreement(_Precision):
    """The float model's confident detections stand for labels."""

    title = "mAP at IoU 0.5 against the float model's boxes"

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject, COCO_OVERLAPS[:1])

    def add(self, batch: Batch) -> None:
        theirs = self.detector.detections(batch, batch.reference, are_real=True)
        for found, wanted in zip(self.detector.detections(batch, batch.outputs), theirs, strict=True):
            wanted = _with_area(wanted)
            sure = wanted.scores >= CONFIDENT
            self.add_image(_with_area(found), Boxes(wanted.corners[sure], wanted.classes[sure], ~sure[sure]))

    def value(self) -> float:
        if not self.objects:
            raise DataError(
                f"The float model finds nothing with a score of {CONFIDENT} in {self.subject.samples.name}. "
                "Check --mean and --scale, or give images that show its objects."
            )
        return self.mean()


def _with_area(found: Detections) -> Detections:
    """An empty box overlaps nothing, not even itself."""
    kept = np.all(found.corners[:, 2:] > found.corners[:, :2], axis=1)
    return Detections(*(each[kept] for each in found))


def _matched(found: Array, truth: Array, crowds: Array, overlaps: Array) -> Array:
    """Best first, each detection takes the free object that it overlaps most. One on a crowd does not count."""
    hits, ignored = np.zeros((2, len(found), len(overlaps)), bool)
    if len(truth):
        ious = suppression.ious(found, truth, crowds)
        ignored = ious[:, crowds].max(axis=1, initial=0)[:, None] >= overlaps
        ious = ious[:, ~crowds][:, ::-1]  # of equal overlaps, COCO takes the last
        taken = np.zeros((len(overlaps), ious.shape[1]), bool)
        for at in np.flatnonzero(ious.max(axis=1, initial=0) >= overlaps[0]):
            free = np.where(taken, 0, ious[at])
            hits[at] = free.max(axis=1) >= overlaps
            taken[hits[at], free.argmax(axis=1)[hits[at]]] = True
    return np.concatenate([hits, ~hits & ~ignored], axis=1)


def _area(ranking: Ranking, objects: int) -> float:
    hits, misses = np.split(np.cumsum(ranking.best_first(merge_ties=False), axis=0).T, 2)
    precisions = hits / np.maximum(hits + misses, 1)
    envelopes = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
    sampled = [
        np.append(envelope, 0)[np.searchsorted(found / objects, _RECALLS)]
        for envelope, found in zip(envelopes, hits, strict=True)
    ]
    return float(np.mean(sampled))
