"""Which score stands for which class name, where nobody has stated it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edgesmith.datasets.labels import listed
from edgesmith.datasets.numbers import is_number
from edgesmith.datasets.samples import Samples
from edgesmith.errors import DataError
from edgesmith.ir import Array

# The most that a model which guesses may have of fitting any order this well.
_SIGNIFICANCE = 0.01
# Cohen's kappa: 0 is chance, and 1 is perfect.
_LEAST_KAPPA = 0.5
# So many more right answers than in the present order. Fewer could be a handful of wrong labels.
_LEAST_GAIN = 6
# The samples that are run to find the order: in all, and at least and at most of one class.
_PROBED, _PROBED_OF_A_CLASS = 256, (3, 32)


def in_model_order(samples: Samples, classify: Callable[[Samples], Sequence[Array]]) -> Samples:
    """Sorted classes take another order if the model's answers clearly fit that.

    `classify` gives the predictions for all runs of some of the samples.
    """
    names, (least, most) = samples.sorted_classes, _PROBED_OF_A_CLASS
    if not samples.has_assumed_order:
        return samples
    if (each := min(_PROBED // len(names), most)) < least:
        return samples
    probe = _of_each_class(samples, each)
    try:
        given = np.concatenate(classify(probe))[: probe.count]
    except DataError:  # scoring says why
        return samples
    if not (order := _fitting_order(probe, given)):
        return samples
    places, labels = np.argsort(order), probe.required_labels()
    ordered = tuple(names[label] for label in order)
    note = (
        f"The order of the classes is not stated, so it is taken from the model's answers: {listed(ordered)}. "
        f"Of {probe.count} samples tried, {np.sum(places[labels] == given)} fit that, which is beyond chance, and "
        f"{np.sum(labels == given)} fit the sorted order. If you know the order, give --classes."
    )
    return replace(
        samples,
        labels=places[samples.required_labels()],
        sorted_classes=(),
        stated_classes=ordered,
        has_assumed_order=False,
        notes=(*samples.notes, note),
    )


def likely_classes(samples: Samples, predictions: Sequence[Array]) -> tuple[str, ...]:
    """The classes in another order than their present one, if the predictions for all runs clearly fit that."""
    if not samples.classes or samples.labels is None:
        return ()
    order = _fitting_order(samples, np.concatenate(predictions)[: samples.count])
    return tuple(samples.classes[label] for label in order)


def order_notes(samples: Samples, likely: Sequence[str]) -> list[str]:
    if likely:
        return [
            f"The classes are taken as {listed(samples.classes)}, but the model's answers fit another order. "
            f"If it was trained with that, give --classes {','.join(likely)}"
        ]
    if not samples.has_assumed_order:
        return []
    return [
        f"The order of the classes is not stated, so they are sorted: {listed(samples.classes)}. Nothing shows "
        f"another order beyond chance. If the model has one, give --classes.{samples.misspelling}"
    ]


def are_words(names: Sequence[str]) -> bool:
    """Numbers have an order of their own."""
    return not all(map(is_number, names))


def _of_each_class(samples: Samples, most: int) -> Samples:
    """The runs that hold this many evenly spaced samples of each class."""
    labels, batch = samples.required_labels(), samples.batch
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    runs = np.unique(np.concatenate([each[np.arange(most) * len(each) // most] for each in members]) // batch)
    items = (runs[:, None] * batch + np.arange(batch)).ravel()
    items = items[items < samples.count]
    return replace(
        samples, count=len(items), labels=labels[items], load=lambda at: samples.load(int(runs[at]))
    )


def _fitting_order(samples: Samples, given: Array) -> list[int]:
    """The label that each score stands for. Empty unless that is clearly better than the present order."""
    labels, count = samples.required_labels(), len(samples.classes)
    if given.min() < 0 or max(given.max(), labels.max()) >= count:
        return []
    places: dict[int, int] = {}  # each label takes its commonest answer that is still free
    for (label, answer), _ in Counter(zip(labels.tolist(), given.tolist(), strict=True)).most_common():
        if label not in places and answer not in places.values():
            places[label] = answer
    if len(places) < count:
        return []
    right = int(np.sum(np.array([places[label] for label in range(count)])[labels] == given))
    if right - np.sum(labels == given) < _LEAST_GAIN or not _is_beyond_chance(right, labels, given, count):
        return []
    return sorted(places, key=places.__getitem__)


def _is_beyond_chance(right: int, labels: Array, given: Array, classes: int) -> bool:
    """Against answers that are independent of the labels: Chernoff's bound, summed over all orders."""
    of_labels, of_answers = (
        np.sort(np.bincount(each, minlength=classes)) / len(each) for each in (labels, given)
    )
    chance, share = float(of_labels @ of_answers), right / len(labels)
    if share - chance < _LEAST_KAPPA * (1 - chance):
        return False
    divergence = sum(p * math.log(p / q) for p, q in ((share, chance), (1 - share, 1 - chance)) if p)
    return math.lgamma(classes + 1) - len(labels) * divergence < math.log(_SIGNIFICANCE)
