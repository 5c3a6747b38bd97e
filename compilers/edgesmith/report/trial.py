"""One sample through a bundle and through its source model, in a form that a page can draw as it is."""

from typing import Literal

from pydantic import Field

from edgesmith.report.classes import Score
from edgesmith.report.record import Record

SampleKind = Literal["image", "audio", "text", "array"]
OutputKind = Literal["classes", "boxes", "mask", "image", "reconstruction", "spectrum", "embedding", "values"]


class Box(Record):
    corners: list[float] = Field(description="x1, y1, x2, y2, in shares of the input's width and height.")
    label: str
    score: float
    colour: str


class Area(Record):
    """One class of a mask."""

    label: str
    share: float = Field(description="Of the pixels.")
    colour: str


class Drawing(Record):
    kind: Literal["picture", "heat map", "curve", "boxes", "mask"] = Field(
        description="Boxes and a mask lie over the sample's picture."
    )
    title: str
    caption: str = Field(default="", description="Such as the axes and the range of the values.")
    image: str | None = Field(default=None, description="A data URL.")
    curve: list[float] = Field(default=[], description="From 0 to 1 of the range, evenly spaced.")
    boxes: list[Box] = Field(default=[], description="The best first.")
    areas: list[Area] = Field(default=[], description="The largest first.")


class TrialReport(Record):
    """One sample through a bundle, and through the model that it was compiled from."""

    output: str = Field(description="The output that this is about: a detector's boxes, or else the first.")
    kind: OutputKind = Field(default="classes", description="What the output is taken for.")
    compiled: list[Score] = Field(description="The greatest first. Empty unless the kind is classes.")
    reference: list[Score]
    sample_drawings: list[Drawing] = Field(default=[], description="The input, as the model is given it.")
    compiled_drawings: list[Drawing] = []
    reference_drawings: list[Drawing] = []
    reference_name: str = Field(description="What the reference is, and what ran it.")
    agrees: bool = Field(description="Both give the same class, or else as `comparison` says.")
    comparison: str = Field(default="", description="How near the two are, where they give no class.")
    largest_difference: float | None = Field(description="Over the whole output.")
    notes: list[str]
