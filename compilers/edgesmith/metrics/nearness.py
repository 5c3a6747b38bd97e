"""How near the outputs are to the float model's. These metrics need no labels."""

import math
from dataclasses import replace

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.metrics.batch import Batch, Subject, Tally
from edgesmith.metrics.detectors import find_detector

_MANY_MOVED = 0.05


def cosines(ours: Array, theirs: Array) -> Array:
    """Of each pair of rows."""
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    found = np.all(ours == theirs, axis=1).astype(np.float64)  # for a vector of zeros
    np.divide(np.sum(ours * theirs, axis=1), norms, out=found, where=norms != 0)
    return np.asarray(found.clip(-1, 1))


class Cosine(Tally):
    """The mean over the samples, of the first output of real numbers."""

    title = "Cosine to the float model"

    def __init__(self, subject: Subject) -> None:
        self.port, self.count, self.total = subject.scores(may_be_ranged=True), subject.samples.count, 0.0
        self.moved = 0  # the samples whose largest element is another
        if subject.width(self.port) == 1:
            raise DataError(f'"{self.port.source.name}" is one number, with no angle. Use relative-error.')
        if find_detector(subject):
            self.notes = ["A cosine says little of a detector. To compare its boxes, add --metric agreement."]

    def add(self, batch: Batch) -> None:
        ours, theirs = batch.values(self.port), batch.rows(batch.reference[self.port.source.name])
        self.total += float(cosines(ours, theirs).sum())
        self.moved += int(np.sum(ours.argmax(axis=1) != theirs.argmax(axis=1)))

    def value(self) -> float:
        if self.moved > _MANY_MOVED * self.count and not self.notes:
            self.notes = [
                f"If these are class scores, the cosine hides that {self.moved:,} of {self.count:,} answers change. "
                "To count those, add --metric agreement."
            ]
        return self.total / self.count


class RelativeError(Tally):
    """The norm of all differences over that of all the float model's values."""

    title = "Error relative to the float model"

    def __init__(self, subject: Subject) -> None:
        self.port, self.noise, self.signal = subject.scores(may_be_ranged=True), 0.0, 0.0

    def add(self, batch: Batch) -> None:
        theirs = batch.rows(batch.reference[self.port.source.name])
        self.noise += float(np.square(batch.values(self.port) - theirs).sum())
        self.signal += float(np.square(theirs).sum())

    def value(self) -> float:
        return math.sqrt(self.noise / self.signal) if self.signal else float(self.noise > 0)


class Agreement(Tally):
    """The share of samples to which both give the same class."""

    title = "Agreement with the float model"

    def __init__(self, subject: Subject) -> None:
        self.port, self.same = subject.results[0], 0
        self.width = subject.width(self.port)
        self.ours = replace(subject.samples, labels=None)
        # The reference is already dequantised.
        plain = self.port.source.model_copy(update={"scale": []})
        self.theirs = replace(self.ours, conventions=replace(self.ours.conventions, output=plain))

    def add(self, batch: Batch) -> None:
        name = self.port.source.name
        ours, theirs = batch.outputs[name], batch.reference[name]
        if ours.dtype.kind == "f" or self.port.source.scale:
            ours = self.ours.predictions({name: ours}, batch.runs)
            theirs = self.theirs.predictions({name: theirs}, batch.runs)
        self.same += int(np.all(batch.rows(ours) == batch.rows(theirs), axis=1).sum())

    def value(self) -> float:
        return self.same / self.ours.count
