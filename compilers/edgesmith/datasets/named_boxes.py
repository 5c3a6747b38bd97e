"""Detection labels that name each box's class: Pascal VOC's XML, and Edge Impulse's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from edgesmith.datasets.boxes import MAX_YOLO_BYTES, Boxes, Numbering, Reader, class_places, content_of
from edgesmith.datasets.edge_impulse import Described
from edgesmith.datasets.images import Images
from edgesmith.datasets.labels import listed
from edgesmith.datasets.listing import Entry, Listing
from edgesmith.errors import DataError


class NamedBox(NamedTuple):
    name: str
    corners: Sequence[float]  # [x1, y1, x2, y2], in pixels
    is_ignored: bool = False


@dataclass(frozen=True)
class NamedBoxes:
    listing: Listing
    of_image: Callable[[int], list[NamedBox]]
    unlabelled: int  # images that no file describes

    def numbered(self, numbering: Numbering, names: Sequence[str]) -> tuple[Reader, list[str]]:
        images = Images(self.listing)
        found = sorted({box.name for at in range(len(images)) for box in self.of_image(at)})
        notes = [f"Images without labels count as showing no object: {self.unlabelled:,}."] * bool(
            self.unlabelled
        )
        if names:
            numbers = class_places(found, names)
        else:
            first = int(numbering == "id")
            numbers = {name: at for at, name in enumerate(found, first)}
            notes.append(
                f"The model is taken to number the classes from {first}, sorted: {listed(found)}. If it does "
                "not, list its order with --classes."
            )

        def read(at: int) -> Boxes:
            boxes = self.of_image(at)
            return Boxes(
                np.reshape([box.corners for box in boxes], (-1, 4)) / (images.size(at) * 2),
                np.array([numbers[box.name] for box in boxes], np.int64),
                np.array([box.is_ignored for box in boxes], bool),
            )

        return read, notes


def of_edge_impulse(listing: Listing, described: Sequence[Described | None]) -> NamedBoxes:
    def of_image(at: int) -> list[NamedBox]:
        boxes = each.boxes if (each := described[at]) else None
        return [NamedBox(x.label, (x.x, x.y, x.x + x.width, x.y + x.height)) for x in boxes or ()]

    return NamedBoxes(listing, of_image, described.count(None))


def of_voc(listing: Listing, files: Sequence[Entry | None]) -> NamedBoxes:
    return NamedBoxes(listing, lambda at: _voc_boxes(listing, files[at]), files.count(None))


def _voc_boxes(listing: Listing, entry: Entry | None) -> list[NamedBox]:
    """A difficult object is neither missed nor found."""
    if entry is None:
        return []
    try:
        root = ElementTree.fromstring(content_of(listing, entry, MAX_YOLO_BYTES))
    except (ElementTree.ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise DataError(f'"{entry.name}" is not plain XML: {error}.') from None
    boxes = []
    for number, each in enumerate(root.findall("object"), 1):
        try:
            x1, y1, x2, y2 = (
                float(each.findtext(f"bndbox/{x}", "")) for x in ("xmin", "ymin", "xmax", "ymax")
            )
        except ValueError:
            x1 = y1 = x2 = y2 = math.nan
        name = each.findtext("name", "").strip()
        if not (name and 0 <= x2 - x1 < math.inf and 0 <= y2 - y1 < math.inf):
            raise DataError(
                f'"{entry.name}": object {number} needs a name, and a bndbox from xmin and ymin to xmax and ymax.'
            )
        boxes.append(NamedBox(name, (x1, y1, x2, y2), each.findtext("difficult", "").strip() == "1"))
    return boxes
