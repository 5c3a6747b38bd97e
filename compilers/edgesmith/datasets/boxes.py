"""Detection labels: a COCO .json for all images, or a YOLO .txt for each."""

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from edgesmith.datasets.framing import Frame
from edgesmith.datasets.images import Images
from edgesmith.datasets.labels import listed
from edgesmith.datasets.listing import Entry, Listing
from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.options import describe

MAX_COCO_BYTES = 512 * 2**20
MAX_YOLO_BYTES = 16 * 2**20
# Labelling tools let a box pass the image's edge a little.
_YOLO_RANGE = -0.1, 1.1

# What a detector calls a class: its place among the categories; its COCO id, which leaves 0 for the background;
# or that id without the background.
Numbering = Literal["place", "id", "id from 0"]


class Boxes(NamedTuple):
    corners: Array  # [x1, y1, x2, y2], in shares of the width and height
    classes: Array
    crowds: Array


Reader = Callable[[int], Boxes]  # by the image's index


class BoxSource(Protocol):
    @property
    def listing(self) -> Listing: ...

    def numbered(self, numbering: Numbering, names: Sequence[str]) -> tuple[Reader, list[str]]: ...


@dataclass(frozen=True)
class YoloFiles:
    listing: Listing
    files: Sequence[Entry | None]  # an image without one shows no object

    def numbered(self, numbering: Numbering, names: Sequence[str]) -> tuple[Reader, list[str]]:
        first = int(numbering == "id")
        notes = ["YOLO's class 0 is taken as the model's class 1, after its background."] * first
        if missing := self.files.count(None):
            notes.append(f"Images without a .txt count as showing no object: {missing:,}.")
        return lambda at: self._read(self.files[at], first), notes

    def _read(self, entry: Entry | None, first: int) -> Boxes:
        text = content_of(self.listing, entry, MAX_YOLO_BYTES).decode("utf-8-sig", "replace") if entry else ""
        rows = []
        for number, line in enumerate(text.splitlines(), 1):
            try:
                rows += [_yolo_row(line)] if line.strip() else []
            except ValueError as error:
                raise DataError(f'"{entry and entry.name}", line {number}: {error}.') from None
        table = np.array(rows, np.float64).reshape(-1, 5)
        return Boxes(table[:, 1:], table[:, 0].astype(np.int64) + first, np.zeros(len(table), bool))


def _yolo_row(line: str) -> tuple[float, ...]:
    """The class and the corners, of a box or around a polygon."""
    try:
        label, *values = map(float, line.split())
    except ValueError:
        raise ValueError(f'"{line[:60]}" is not numbers. Write: class x y width height') from None
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"it has {len(values) + 1} numbers. Write five: class x y width height")
    if not (0 <= label < 2**31 and label.is_integer()):
        raise ValueError(f"the class {label:g} is not a whole number from 0")
    if not all(_YOLO_RANGE[0] <= value <= _YOLO_RANGE[1] for value in values):
        raise ValueError("its coordinates are not from 0 to 1. Divide pixels by the image's width and height")
    if len(values) > 4:
        return label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    if min(width, height) < 0:
        raise ValueError("its width or height is negative")
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: FiniteFloat = Field(default=0, ge=0)
    height: FiniteFloat = Field(default=0, ge=0)


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Category(BaseModel):
    id: int = Field(ge=0, lt=2**31)
    name: str = ""
    supercategory: str | None = None


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = Field(min_length=1)


@dataclass(frozen=True)
class CocoFile:
    listing: Listing
    entry: Entry

    def numbered(self, numbering: Numbering, names: Sequence[str]) -> tuple[Reader, list[str]]:
        coco = self._parsed()
        numbers, notes = self._numbers(coco, numbering, names)
        images, known = self._images(coco), {image.id for image in coco.images}
        rows = defaultdict(list)
        for at, each in enumerate(coco.annotations):
            if each.image_id not in known:
                raise self._error(
                    f"annotation {at} is for the image {each.image_id!r}, which it does not list"
                )
            if each.category_id not in numbers:
                raise self._error(
                    f"annotation {at} has the category {each.category_id}, which it does not list"
                )
            x, y, width, height = each.bbox
            if min(width, height) < 0:
                raise self._error(f"annotation {at} has a negative size. A bbox is [x, y, width, height]")
            rows[each.image_id].append((x, y, x + width, y + height, numbers[each.category_id], each.iscrowd))
        pictures = Images(self.listing)

        def read(at: int) -> Boxes:
            image = images[at]
            size = (image.width, image.height) if image.width and image.height else pictures.size(at)
            table = np.array(rows.get(image.id, []), np.float64).reshape(-1, 6)
            return Boxes(table[:, :4] / [*size, *size], table[:, 4].astype(np.int64), table[:, 5] > 0)

        return read, notes

    def _parsed(self) -> _Coco:
        try:
            content = content_of(self.listing, self.entry, MAX_COCO_BYTES)
            return _Coco.model_validate(json.loads(content, object_hook=_without_outline))
        except ValidationError as error:
            raise self._error(f"it is not COCO's form for boxes: {describe(error)[:200]}") from None
        except (ValueError, RecursionError) as error:
            raise self._error(f"it is not JSON: {error}") from None

    def _numbers(
        self, coco: _Coco, numbering: Numbering, names: Sequence[str]
    ) -> tuple[dict[int, int], list[str]]:
        """The model's class for each category's id."""
        used, parents = {x.category_id for x in coco.annotations}, {x.supercategory for x in coco.categories}
        if names:
            categories = [each for each in coco.categories if each.id in used]
            try:
                places = class_places([each.name for each in categories], names)
            except DataError as error:
                raise DataError(f'"{self.entry.name}": {error}') from None
            return {each.id: places[each.name] for each in categories}, []
        # Roboflow lists the project itself as category 0, and the parent of the others.
        categories = [
            x for x in coco.categories if x.id or x.id in used or x.name not in parents
        ] or coco.categories
        ids = sorted({each.id for each in categories})
        less = int(numbering == "id from 0" and ids[0] > 0)
        numbers = {each: at if numbering == "place" else each - less for at, each in enumerate(ids)}
        ends = sorted(categories, key=lambda each: each.id)[:: max(len(categories) - 1, 1)]
        taken = " and ".join(f'"{each.name or each.id}" as class {numbers[each.id]}' for each in ends)
        return numbers, [
            f"The model is taken to give {taken}. If it does not, list its order with --classes."
        ]

    def _images(self, coco: _Coco) -> list[_Image]:
        """The record of each image file. The longest common end of their paths tells files of one name apart."""
        by_name = defaultdict(list)
        for image in coco.images:
            parts = PurePosixPath(image.file_name.replace("\\", "/")).parts
            by_name[parts[-1:]].append((parts, image))
        found = []
        for entry in self.listing.samples:
            alike = by_name[entry.parts[-1:]]
            if len(alike) > 1:
                alike = [(parts, image) for parts, image in alike if entry.parts[-len(parts) :] == parts]
            if len(alike) != 1:
                advice = (
                    "Choose one part with --split"
                    if self.listing.split_notes
                    else "Correct that, or remove the image"
                )
                raise self._error(f'it does not list "{entry.name}" once. {advice}')
            found.append(alike[0][1])
        return found

    def _error(self, cause: str) -> DataError:
        return DataError(f'"{self.entry.name}": {cause}.')


@dataclass(frozen=True)
class BoxLabels:
    """A data set's boxes, as the model sees them. The files are parsed only when a metric asks."""

    name: str
    source: BoxSource
    frame: Frame

    def numbered(self, numbering: Numbering, names: Sequence[str]) -> tuple[Reader, list[str]]:
        """`names` are the model's classes, if they are known. Also gives notes on what was assumed."""
        try:
            whole, notes = self.source.numbered(numbering, names)
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None

        def read(at: int) -> Boxes:
            try:
                boxes = whole(at)
            except DataError as error:
                raise DataError(f"{self.name}: {error}") from None
            return _cropped(boxes, self.frame.window(*self._images.size(at))) if is_framed else boxes

        is_framed = self.frame.options.resize in ("crop", "letterbox")
        return read, notes

    def within_image(self, at: int, corners: Array) -> Array:
        """Cuts off what detections have in the bars of a letterbox."""
        if self.frame.options.resize != "letterbox":
            return corners
        x1, y1, x2, y2 = self.frame.window(*self._images.size(at))
        low, size = np.array([-x1, -y1] * 2), np.array([x2 - x1, y2 - y1] * 2)
        return np.asarray(corners.clip(low / size, (low + 1) / size))

    @functools.cached_property
    def _images(self) -> Images:
        return Images(self.source.listing)


def class_places(found: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Where each name that was found stands among the model's."""
    places = {name.casefold(): at for at, name in enumerate(names)}
    if unknown := [name for name in found if name.casefold() not in places]:
        raise DataError(f"the stated classes lack {listed(unknown)}. Add them to --classes.")
    return {name: places[name.casefold()] for name in found}


def _cropped(boxes: Boxes, window: tuple[float, float, float, float]) -> Boxes:
    x1, y1, x2, y2 = window
    corners = ((boxes.corners - [x1, y1, x1, y1]) / ([x2 - x1, y2 - y1] * 2)).clip(0, 1)
    seen = np.all(corners[:, 2:] > corners[:, :2], axis=1)
    return Boxes(corners[seen], boxes.classes[seen], boxes.crowds[seen])


def _without_outline(record: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file."""
    record.pop("segmentation", None)
    return record


def content_of(listing: Listing, entry: Entry, most: int) -> bytes:
    if entry.size > most:
        raise DataError(f'"{entry.name}" has {entry.size:,} bytes; the limit is {most >> 20} MiB.')
    return listing.read(entry, most)
