"""OpenCV's face detector, YuNet, which gives offsets, a class score and an objectness for each of three grids."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from edgesmith.ir import Array
from edgesmith.metrics.batch import Subject
from edgesmith.metrics.candidates import corners_of
from edgesmith.report.models import PortInfo

_STRIDES = (8, 16, 32)
_WIDTHS = {"bbox": 4, "cls": 1, "obj": 1}


@dataclass(frozen=True)
class YuNet:
    title: ClassVar[str] = "YuNet's candidates (offsets in a cell, a class score and objectness)"
    overlap: ClassVar[float] = 0.3  # OpenCV's

    ports: tuple[PortInfo, ...]  # by part, then by stride
    cells: Array  # the column, row and stride of each candidate

    def read(self, *values: Array) -> tuple[Array, Array]:
        """[count, 4] corners in pixels and [count, 1] scores, from one item's values of the ports."""
        offsets, classes, objects = (
            np.concatenate(values[at : at + len(_STRIDES)]).reshape(len(self.cells), -1)
            for at in range(0, len(values), len(_STRIDES))
        )
        corners = corners_of(self.cells[:, :2] + offsets[:, :2], np.exp(offsets[:, 2:])) * self.cells[:, 2:]
        return corners, np.sqrt(classes.clip(0, 1) * objects.clip(0, 1))


def find_yunet(subject: Subject, height: int, width: int) -> YuNet | None:
    """By its outputs' names and sizes."""
    grids = {stride: (math.ceil(height / stride), math.ceil(width / stride)) for stride in _STRIDES}
    named = {(port.source.name, *port.source.shape[1:]): port for port in subject.results}
    wanted = [(f"{part}_{x}", math.prod(grids[x]), size) for part, size in _WIDTHS.items() for x in _STRIDES]
    if not named.keys() >= set(wanted):
        return None
    cells = [(column, row, stride) for stride, grid in grids.items() for row, column in np.ndindex(grid)]
    return YuNet(tuple(named[key] for key in wanted), np.array(cells))
