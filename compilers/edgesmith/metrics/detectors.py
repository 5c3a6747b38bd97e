"""Reads boxes, scores and classes from the outputs of the usual kinds of detector."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from edgesmith.datasets.boxes import Numbering
from edgesmith.datasets.targets import frame_of
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.metrics.batch import Arrays, Batch, Subject, is_real, real
from edgesmith.metrics.candidates import Candidates, find_candidates
from edgesmith.metrics.suppression import LEAST_SCORE, suppressed
from edgesmith.metrics.yunet import YuNet, find_yunet
from edgesmith.report.models import PortInfo

Kind = Literal["rows", "tflite", "torchvision"]
_NUMBERINGS: dict[Kind, Numbering] = {"rows": "place", "tflite": "id from 0", "torchvision": "id"}
# Corners in pixels pass this in any real image. Those in shares of its size may overshoot 1 a little.
_LARGEST_SHARE = 2
# A detection of at least this score is taken for an object, as Ultralytics does by default.
CONFIDENT = 0.25


class Detections(NamedTuple):
    corners: Array  # [x1, y1, x2, y2], in shares of the input's width and height
    scores: Array
    classes: Array


@dataclass(frozen=True)
class Detector:
    subject: Subject
    kind: Kind
    boxes: PortInfo
    lists: tuple[PortInfo, ...] = ()  # the scores and the classes, in the model's order
    count: PortInfo | None = None
    candidates: Candidates | YuNet | None = None  # of a model without suppression; they then become rows

    @property
    def notes(self) -> list[str]:
        if not (raw := self.candidates):
            return []
        return [
            f"The outputs are read as {raw.title}. The host keeps scores above {LEAST_SCORE}, and suppresses "
            f"overlaps above {raw.overlap}."
        ]

    @property
    def numbering(self) -> Numbering:
        return _NUMBERINGS[self.kind]

    def detections(self, batch: Batch, outputs: Arrays, are_real: bool = False) -> Iterator[Detections]:
        """For each item. Padding has a score of 0, or lies beyond the count."""

        def rows(port: PortInfo) -> Array:
            array = outputs[port.source.name]
            return batch.rows(array if are_real else real(port, array))

        boxes, lists = rows(self.boxes), [rows(port) for port in self.lists]
        counts = rows(self.count)[:, 0] if self.count else None
        height, width = frame_of(self.subject.inputs[0].source, self.subject.samples.conventions) or (1, 1)
        for at, flat in enumerate(boxes):
            if raw := self.candidates:
                found = np.column_stack(
                    suppressed(*raw.read(flat, *(each[at] for each in lists)), raw.overlap)
                )
            else:
                found = flat.reshape(-1, self.boxes.source.shape[-1])
            found = found[: None if counts is None else max(int(counts[at]), 0)]
            if self.kind == "rows":
                scores, classes = found[:, 4], found[:, 5]
            else:
                scores, classes = self._told_apart(*(each[at, : len(found)] for each in lists))
            corners = found[:, [1, 0, 3, 2]] if self.kind == "tflite" else found[:, :4]
            kept = (scores > 0) & np.isfinite(corners).all(axis=1)
            if self.kind != "tflite" and corners[kept].max(initial=0) > _LARGEST_SHARE:
                corners = corners / [width, height, width, height]
            yield Detections(corners[kept], scores[kept], np.rint(classes[kept]).astype(np.int64))

    def _told_apart(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The scores and the classes. TFLite has both as floats, in an order that differs between converters."""
        if is_real(self.lists[0]) != is_real(self.lists[1]):
            return (first, second) if is_real(self.lists[0]) else (second, first)
        first_scores, second_scores = (bool(np.any(each % 1)) for each in (first, second))
        if first_scores == second_scores:
            first_scores = self.subject.results[0] is not self.boxes
        return (first, second) if first_scores else (second, first)


def find_detector(subject: Subject) -> Detector | None:
    ports = subject.results
    first = ports[0].source
    frame = frame_of(subject.inputs[0].source, subject.samples.conventions)
    if frame and (raw := find_candidates(subject, *frame)):
        return Detector(subject, "rows", raw.boxes, (raw.scores,), candidates=raw)
    if frame and (faces := find_yunet(subject, *frame)):
        return Detector(subject, "rows", faces.ports[0], faces.ports[1:], candidates=faces)
    if frame and _has_rows_with_masks(ports):
        return Detector(subject, "rows", ports[0])
    if (
        len(ports) == 1
        and frame
        and first.shape[-1:] == [6]
        and (len(first.shape) == 3 or (len(first.shape) == 2 and first.shape[0] > _batch_size(subject)))
    ):
        return Detector(subject, "rows", ports[0])
    for boxes in (port for port in ports if len(port.source.shape) > 1 and port.source.shape[-1] == 4):
        lists = tuple(port for port in ports if port.source.shape == boxes.source.shape[:-1])
        counts = [port for port in ports if port.source.shape == boxes.source.shape[:-2] != []]
        if len(lists) == 2 and counts and all(map(is_real, lists)):
            return Detector(subject, "tflite", boxes, lists, counts[0])
        if len(lists) == 2 and any(map(is_real, lists)):
            return Detector(subject, "torchvision", boxes, lists, counts[0] if counts else None)
    return None


def _has_rows_with_masks(ports: list[PortInfo]) -> bool:
    """After a chosen box's six values, a model that also segments gives a weight for each prototype mask."""
    shapes = [port.source.shape for port in ports]
    return list(map(len, shapes)) == [3, 4] and shapes[0][2] - 6 in (shapes[1][1], shapes[1][3])


def _batch_size(subject: Subject) -> int:
    """The input's batch, which a classifier of six classes would repeat in its output."""
    shape = subject.inputs[0].source.shape
    return shape[0] if len(shape) == 4 else 1


def required_detector(subject: Subject) -> Detector:
    if found := find_detector(subject):
        return found
    raise DataError(
        f"mAP needs a detector's chosen boxes, but the outputs are {subject.described}. Export it with its "
        "non-maximum suppression: as rows of [x1, y1, x2, y2, score, class], as boxes, scores and labels, or "
        "with TFLite_Detection_PostProcess. Without that, only YOLO's and SSD's decoded candidates are read."
    )
