"""Counts how often an output gives the float model's answer, where there are no labels to say what is right."""

import numpy as np

from edgesmith.ir import Array

# In a narrower vector, a largest element that never moves is more likely a regressor's largest quantity.
_MANY_CLASSES = 10


class Answers:
    """An integer is its own answer. That of a row of floats is the place of its largest."""

    def __init__(self) -> None:
        self._same = self._count = 0
        self._seen: set[int] = set()
        self._is_telling = False

    def add(self, expected: Array, actual: Array) -> None:
        if not expected.size:
            return
        if expected.dtype.kind == "f":
            expected, actual = (np.atleast_1d(each.squeeze()) for each in (expected, actual))
            self._is_telling |= expected.shape[-1] >= _MANY_CLASSES
            expected, actual = expected.argmax(-1), actual.argmax(-1)
            self._seen.update((int(expected.min()), int(expected.max())))
        else:
            self._is_telling = True
        self._same += int(np.sum(expected == actual))
        self._count += expected.size

    @property
    def agreement(self) -> float | None:
        return round(self._same / self._count, 4) if self._is_telling or len(self._seen) > 1 else None
