"""A data set fitted to a model: samples that are converted one at a time, and their labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.datasets.conventions import Conventions
from edgesmith.datasets.labels import listed, misspelling, plain_name
from edgesmith.datasets.targets import Targets
from edgesmith.errors import DataError
from edgesmith.ir import Array, ragged


@dataclass(frozen=True)
class Samples:
    """Each sample is one run's inputs, with the source model's names, shapes and types.

    A model with a batch of several takes that many of the `count` items in each run; the last run is
    filled up by repeating its final item.
    """

    name: str
    count: int
    batch: int
    load: Callable[[int], dict[str, Array]]
    labels: Array | None = None
    sorted_classes: tuple[str, ...] = ()  # where the labels' numbers come from sorting their names
    stated_classes: tuple[str, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)
    label_fault: str | None = None  # why the labels cannot be scored; the samples can still be run
    notes: tuple[str, ...] = ()  # what was assumed, padded or left out
    sample_rate: int | None = None  # of audio
    targets: Targets | None = None  # the labels as they were written, if they are numbers, boxes or masks
    has_assumed_order: bool = False  # each score has a word, and nothing says that training sorted those

    @property
    def classes(self) -> tuple[str, ...]:
        return self.stated_classes or self.sorted_classes

    @property
    def misspelling(self) -> str:
        """A sentence to append, if a rare label resembles a common one."""
        return "" if self.labels is None else misspelling(self.sorted_classes, self.labels)

    def __len__(self) -> int:
        return -(-self.count // self.batch)

    def __iter__(self) -> Iterator[dict[str, Array]]:
        return map(self.load, range(len(self)))

    def evenly_spaced(self, most: int) -> "Samples":
        """At most this many, evenly spaced, without labels."""
        runs = min(most, len(self))
        spaced = replace(self, count=runs * self.batch, load=lambda at: self.load(at * len(self) // runs))
        return replace(spaced, labels=None, targets=None, has_assumed_order=False)

    def first(self, runs: int) -> "Samples":
        """With their labels."""
        count, targets = min(runs * self.batch, self.count), self.targets
        if isinstance(targets, np.ndarray) and len(targets) == self.count:
            targets = targets[:count]
        labels = None if self.labels is None else self.labels[:count]
        return replace(self, count=count, labels=labels, targets=targets)

    def stacked(self, start: int = 0, stop: int | None = None) -> dict[str, Array]:
        """Runs along one extra leading axis, as a bundle takes them."""
        runs = [self.load(at) for at in range(len(self))[start:stop]]
        return ragged.stack(runs, self.conventions.ranges)

    def predictions(self, outputs: Mapping[str, Array], runs: int = 1) -> Array:
        """The classes that the first output gives for each item of these runs.

        Of several scores the first greatest wins. A lone integer or text is the class. A lone score, float
        or quantised, is class 1 above the model's threshold.
        """
        name, scores = next(iter(outputs.items()))
        if self.conventions.output and self.conventions.output.varying_axes:
            raise DataError(
                f'The size of the output "{name}" depends on the data, so it holds no scores of classes. '
                "Cut the model at its scores with --outputs, or judge the arrays that `run` gives."
            )
        if not scores.size or scores.size % (runs * self.batch):
            raise DataError(f'The output "{name}" does not hold scores for each of {self.batch} items.')
        scores = scores.reshape(runs * self.batch, -1)
        if scores.shape[1] > 1:
            self.check_labels(name, scores.shape[1])
            return np.asarray(scores.argmax(axis=1))
        lone, model = scores[:, 0], self.conventions
        if model.output and model.output.scale:
            lone = (lone.astype(np.float64) - model.output.zero_point[0]) * model.output.scale[0]
        if lone.dtype.kind not in "fb":
            self.check_labels(name, model.ranked)
            return lone if model.ranked and lone.dtype.kind != "U" else self._numbered(lone)
        try:
            self.check_labels(name, 2)
        except DataError as error:
            raise DataError(
                f"{error} The output is one number, taken for the score of class 1. If it is a quantity, "
                "add --metric mae."
            ) from None
        if lone.dtype.kind == "b":
            return lone.astype(np.int64)
        if model.threshold is None:
            raise DataError(
                f'The model does not show whether its lone score "{name}" is a probability or a logit. State '
                "where class 1 begins: --threshold 0.5 for a probability, --threshold 0 for a logit."
            )
        return np.asarray(lone > model.threshold, np.int64)

    def correct(self, predictions: Sequence[Array]) -> int:
        """How many of the predictions for all runs, in order, are right."""
        return int(np.sum(np.concatenate(predictions)[: self.count] == self.required_labels()))

    def _numbered(self, given: Array) -> Array:
        """Converts the classes that a model gives by name, as text or numbers such as -1 and 1, to the labels'
        numbers.
        """
        is_text = given.dtype.kind == "U"
        numbers = {plain_name(name): at for at, name in enumerate(self.classes)}
        found = np.array([numbers.get(plain_name(str(label)), -1) for label in given.tolist()], np.int64)
        return found if is_text or found.min() >= 0 else given

    def check_labels(self, output: str, classes: int | None) -> None:
        if self.labels is None:
            return
        labels = self.required_labels()
        if classes is None:
            return
        # With a class missing or misspelt, the others would be given wrong numbers.
        if self.sorted_classes and len(self.sorted_classes) != classes:
            found = listed(self.sorted_classes)
            raise DataError(
                f'{self.name} has {len(self.sorted_classes)} classes ({found}), but the output "{output}" '
                f"has {classes}. Correct the labels, or list the model's classes in order with --classes."
                f"{self.misspelling}"
            )
        if labels.max() >= classes:
            raise DataError(
                f'{self.name} has the label {labels.max()}, but the output "{output}" has {classes} '
                "classes, which count from 0. If the labels count from 1, add --class-order number, or list "
                "them in order with --classes."
            )

    def required_labels(self) -> Array:
        if self.label_fault:
            raise DataError(f"{self.name}: {self.label_fault}")
        if self.labels is None:
            raise DataError(
                f"{self.name} has no labels. Give an array y beside the inputs, a CSV column named label "
                "or chosen with --label-column, or files in class folders."
            )
        return self.labels
