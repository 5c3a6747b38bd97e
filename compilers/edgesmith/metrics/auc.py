"""The area under the ROC curve, of class scores, an anomaly score or an autoencoder's reconstruction error."""

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.metrics.batch import Batch, Subject, Tally, is_real, real
from edgesmith.metrics.classes import class_one
from edgesmith.metrics.ranking import Ranking

# scikit-learn's detectors call an outlier -1, and the rest 1.
_NORMAL = {"normal", "good", "ok", "healthy", "nominal", "benign", "inlier", "1"}


def reconstructs(subject: Subject) -> bool:
    """Whether the model is an autoencoder: its scores have its input's shape, and no class is named for each."""
    samples, outputs = subject.samples, [port for port in subject.results if is_real(port)]
    if len(subject.inputs) != 1 or not outputs:
        return False
    given, made = ([n for n in port.source.shape if n != 1] for port in (subject.inputs[0], outputs[0]))
    width = int(np.prod(made)) // samples.batch
    return given == made and width > 2 and len(samples.classes) != width


def anomalies(subject: Subject) -> Array | None:
    """Which items are anomalous, if the model is an autoencoder and the labels tell."""
    samples = subject.samples
    if samples.labels is None or not reconstructs(subject):
        return None
    names = [name.casefold() for name in samples.classes]
    normal = [at for at, name in enumerate(names) if name in _NORMAL and (name != "1" or "-1" in names)]
    if normal:
        return ~np.isin(samples.labels, normal)
    return np.asarray(samples.labels == 1) if samples.labels.max() <= 1 else None


class Auc(Tally):
    """With more than two classes, the mean of each against the rest."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.port = subject, subject.scores()
        self.labels = subject.samples.required_labels()
        width, anomalous = subject.width(self.port), anomalies(subject)
        self.reconstructs = anomalous is not None
        if anomalous is not None:
            self.labels, self.title = anomalous.astype(np.int64), "AUC of the reconstruction error"
        else:
            subject.samples.check_labels(self.port.source.name, max(width, 2))
            self.title = "Macro AUC" if width > 2 else f"AUC of {class_one(subject)}"
        present = np.unique(self.labels).tolist()
        if len(present) < 2:
            raise DataError(f"{subject.samples.name} has samples of only one class, and AUC needs two.")
        classes = present if width > 2 and not self.reconstructs else [1]
        self.rankings = {each: Ranking(2, len(classes)) for each in classes}

    def add(self, batch: Batch) -> None:
        scores, labels = batch.values(self.port), batch.of(self.labels)
        if self.reconstructs:
            port = self.subject.inputs[0]
            given = batch.rows(real(port, batch.inputs[port.source.name]))
            scores = np.square(scores - given).mean(axis=1, keepdims=True)
        elif scores.shape[1] == 2:  # this orders logits as their softmax does
            scores = scores[:, 1:] - scores[:, :1]
        for each, ranking in self.rankings.items():
            column = scores[:, each if scores.shape[1] > 1 else 0]
            ranking.add(column, np.stack([labels == each, labels != each], axis=1))

    def value(self) -> float:
        return float(np.mean([_area(ranking) for ranking in self.rankings.values()]))


def _area(ranking: Ranking) -> float:
    positives, negatives = ranking.best_first(merge_ties=True).T.astype(np.float64)
    above = np.cumsum(positives) - positives / 2
    return float(np.sum(above * negatives) / (positives.sum() * negatives.sum()))
