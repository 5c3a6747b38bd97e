"""Edge Impulse's exports: recordings in its JSON form, and the files that hold their labels and boxes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from edgesmith.datasets.dialect import CsvFile, Row, TextFile
from edgesmith.datasets.listing import Entry, Listing, Parts
from edgesmith.errors import DataError
from edgesmith.options import describe

_MOST_BYTES = 64 * 2**20
_Form = TypeVar("_Form", bound=BaseModel)


class _Sensor(BaseModel):
    name: str


class _Payload(BaseModel):
    sensors: list[_Sensor]
    values: list[list[FiniteFloat] | FiniteFloat]


class _Recording(BaseModel):
    payload: _Payload


@dataclass(frozen=True)
class JsonRecording(CsvFile):
    """As a table: the sensors' names, and then a row for each moment."""

    content: _Payload

    def rows(self) -> Iterator[Row]:
        yield 1, [sensor.name for sensor in self.content.sensors]
        for number, row in enumerate(self.content.values, 2):
            yield number, list(map(repr, row if isinstance(row, list) else [row]))


def read_recording(path: TextFile) -> JsonRecording:
    with path.open("rb") as stream:
        return JsonRecording(path, ",", None, None, _parsed(_Recording, stream.read(_MOST_BYTES + 1)).payload)


class Box(BaseModel):
    label: str
    x: FiniteFloat
    y: FiniteFloat
    width: FiniteFloat = Field(ge=0)
    height: FiniteFloat = Field(ge=0)


class _Label(BaseModel):
    label: str | None = None


class Described(BaseModel):
    path: str
    label: _Label = _Label()
    boxes: list[Box] | None = Field(default=None, alias="boundingBoxes")


class _Labels(BaseModel):
    """`info.labels` has `files`, and the older `bounding_boxes.labels` the boxes by file name."""

    files: list[Described] = []
    boxes: dict[str, list[Box]] = Field(default={}, alias="boundingBoxes")


def descriptions(listing: Listing) -> list[Described | None]:
    """Of each sample."""
    found: dict[Parts, Described] = {}
    for entry in listing.others:
        if entry.source and entry.parts[-1] in ("info.labels", "bounding_boxes.labels"):
            for each in _described(listing, entry):
                key = (*entry.parts[:-1], *each.path.split("/"))
                if key not in found or each.boxes:
                    found[key] = each
    return [found.get(entry.parts) for entry in listing.samples]


def _described(listing: Listing, entry: Entry) -> list[Described]:
    try:
        labels = _parsed(_Labels, listing.read(entry, _MOST_BYTES + 1))
    except DataError as error:
        raise DataError(f'"{entry.name}": {error}') from None
    return [*labels.files, *(Described(path=name, boundingBoxes=own) for name, own in labels.boxes.items())]


def _parsed(form: type[_Form], content: bytes) -> _Form:
    if len(content) > _MOST_BYTES:
        raise DataError(f"it is over the limit of {_MOST_BYTES >> 20} MiB.")
    try:
        return form.model_validate(json.loads(content))
    except ValidationError as error:
        raise DataError(f"it is not in Edge Impulse's form: {describe(error)[:200]}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is not JSON: {error}.") from None
