"""Detectors that were exported without their suppression: where their outputs hold boxes and scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.metrics.batch import Subject, is_real
from edgesmith.report.models import PortInfo

# The strides of YOLO's grids: the usual ones, those of its P2 and P6 variants, and those of the tiny models.
_STRIDES = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32))
_ANCHORS = 3
_CHOSEN_ROWS = 300  # of an export with its suppression
# Fewer boxes than this, beside a table of scores, are DETR's queries or chosen already.
_LEAST_PRIORS = 500
_TITLES = {
    "yolo": "YOLOv8's candidates (centre, size and class scores)",
    "anchored": "YOLOv5's candidates (centre, size, objectness and class scores)",
    "ssd": "SSD's candidates (corners, and scores with the background first)",
}


@dataclass(frozen=True)
class Candidates:
    kind: Literal["yolo", "anchored", "ssd"]
    boxes: PortInfo
    scores: PortInfo
    count: int
    classes: int

    @property
    def title(self) -> str:
        return _TITLES[self.kind]

    @property
    def overlap(self) -> float:
        """Above which a box is suppressed, as each family's own evaluation has it."""
        return {"yolo": 0.7, "anchored": 0.6, "ssd": 0.45}[self.kind]

    def read(self, boxes: Array, scores: Array) -> tuple[Array, Array]:
        """[count, 4] corners and [count, classes] scores, from one item's values of the two ports."""
        boxes, scores = self._table(self.boxes, boxes), self._table(self.scores, scores)
        if self.kind == "ssd":
            corners, scores = boxes, scores[:, 1:]
        else:
            corners = corners_of(boxes[:, :2], boxes[:, 2:4])
            first = 4 + (self.kind == "anchored")
            scores = scores[:, first : first + self.classes] * (scores[:, 4:5] if first > 4 else 1)
        is_decoded = np.mean(np.all(corners[:, 2:] >= corners[:, :2], axis=1)) > 0.9
        if not (is_decoded and -0.1 <= scores.min() <= scores.max() <= 1.1):
            raise DataError(
                f'"{self.boxes.source.name}" has the shape of {self.title}, but holds offsets or logits. Export '
                "the model with the decoding of its boxes and scores."
            )
        return corners, scores

    def _table(self, port: PortInfo, values: Array) -> Array:
        return (
            values.reshape(-1, self.count).T
            if port.source.shape[-2] != self.count
            else values.reshape(self.count, -1)
        )


def corners_of(centres: Array, sizes: Array) -> Array:
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def find_candidates(subject: Subject, height: int, width: int) -> Candidates | None:
    """YOLO's are known by their number, which follows from the size of the input."""
    ports = [port for port in subject.results if is_real(port) and not port.source.varying_axes]
    tables = [port for port in ports if len(port.source.shape) == 3]
    cells = {sum(math.ceil(height / x) * math.ceil(width / x) for x in strides) for strides in _STRIDES}
    for port in tables[:1]:
        _, rows, columns = port.source.shape
        # A model that also segments gives a weight for each of its prototype masks, after the scores.
        masks = [min(x.source.shape[1], x.source.shape[3]) for x in ports if len(x.source.shape) == 4]
        extra = masks[0] if len(masks) == 1 else 0
        named = len(subject.samples.conventions.classes)
        if columns in cells and (classes := _classes(rows - 4 - extra, named)):
            return Candidates("yolo", port, port, columns, classes)
        if rows == _CHOSEN_ROWS:
            break
        if rows / _ANCHORS in cells and (classes := _classes(columns - 5 - extra, named)):
            return Candidates("anchored", port, port, rows, classes)
        if rows in cells and len(ports) == 1 and columns != 6 and (classes := _classes(columns - 4, named)):
            return Candidates("yolo", port, port, rows, classes)
    return _ssd(tables) if len(subject.results) == 2 else None


def _classes(room: int, named: int) -> int:
    """Key points may follow the scores of the classes that the model names."""
    return min(max(room, 0), named or max(room, 0))


def _ssd(tables: Sequence[PortInfo]) -> Candidates | None:
    if len(tables) != 2:
        return None
    boxes, scores = sorted(tables, key=lambda x: (x.source.shape[2] != 4, "box" not in x.source.name.lower()))
    (_, count, corners), (_, rows, classes) = boxes.source.shape, scores.source.shape
    is_ssd = corners == 4 and classes > 1 and count == rows >= _LEAST_PRIORS
    return Candidates("ssd", boxes, scores, count, classes - 1) if is_ssd else None
