"""What a classifier said: its best classes for one sample, and its confusion over many."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from edgesmith.ir import Array
from edgesmith.report.record import Record

TOP = 5


class Score(Record):
    index: int = Field(description="In the flattened output.")
    label: str
    score: float | None = Field(description="As a real number. Null if it is text, or not finite.")


class ConfusionCell(Record):
    actual: int = Field(description="An index into the classes.")
    predicted: int
    count: int


class Confusion(Record):
    classes: list[str] = Field(description="Those that occur, as a label or as an answer.")
    cells: list[ConfusionCell] = Field(description="Those that are not 0.")


def class_name(index: int, names: Sequence[str]) -> str:
    return names[index] if 0 <= index < len(names) else str(index)


def top_scores(values: Array, names: Sequence[str], answer: int | None = None) -> list[Score]:
    """The best classes with their scores. A model with a single score gets one entry, for the class `answer`."""
    flat = values.ravel()
    if flat.dtype.kind == "U":
        return [Score(index=at, label=str(text), score=None) for at, text in enumerate(flat[:TOP])]
    lone = answer if flat.size == 1 else None
    names = names if len(names) == flat.size or lone is not None else ()
    best = np.argsort(-flat.astype(np.float64), kind="stable")[:TOP].tolist()
    return [
        Score(
            index=at,
            label=class_name(at if lone is None else lone, names),
            score=float(flat[at]) if np.isfinite(flat[at]) else None,
        )
        for at in best
    ]


def confusion(actual: Array, predicted: Array, names: Sequence[str]) -> Confusion:
    pairs = Counter(zip(actual.tolist(), predicted.tolist(), strict=True))
    present = sorted({number for pair in pairs for number in pair})
    place = {number: at for at, number in enumerate(present)}
    cells = [
        ConfusionCell(actual=place[label], predicted=place[answer], count=count)
        for (label, answer), count in sorted(pairs.items())
    ]
    return Confusion(classes=[class_name(number, names) for number in present], cells=cells)
