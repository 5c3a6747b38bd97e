"""What post-training quantisation did, and what it cost."""

from typing import Literal

from pydantic import Field

from edgesmith.report.record import Record
from edgesmith.report.score import ScoreComparison

Activations = Literal["int8", "int16", "mixed"]


class LayerError(Record):
    name: str
    op: str
    sources: list[str] = Field(description="The source model's nodes that the layer stands for.")
    snr_db: float | None = Field(
        description="Signal to noise of its output, given the float model's inputs to it. Null if exact."
    )
    cumulative_snr_db: float | None = Field(description="The same, with the errors of all earlier layers.")
    saturation: float = Field(
        description="The share of its float values outside the integers' range, 0 to 1."
    )
    scale: float
    zero_point: int


class RaisedLayer(Record):
    name: str
    op: str
    sources: list[str]
    dtype: Literal["int16", "float32"]
    macs: int


class OutputError(Record):
    name: str
    snr_db: float | None = Field(description="Signal to noise against the float model. Null if exact.")
    centred_snr_db: float | None = Field(
        default=None,
        description="The same, with the signal taken about its mean, unless it lies within 0 to 1.",
    )
    agreement: float | None = Field(
        default=None,
        description="The share of its rows whose largest element stays in place, or of its integers that stay "
        "the same. Null if the float model's answer is always the same.",
    )


class AccuracyComparison(Record):
    """Top-1, from 0 to 1, on the same samples."""

    float_accuracy: float
    int8_accuracy: float = Field(description="Of the quantised model, in either width.")
    likely_classes: list[str] = Field(
        default=[], description="The order that the float model's answers show, if it is not the one used."
    )
    agreement: float = Field(description="The share of samples for which both give the same class.")
    samples: int
    basis: Literal["counted"] = "counted"
    method: str


class QuantisationReport(Record):
    dtype: Activations = Field(
        default="int8", description="Of the activations: mixed if any layer is `raised`."
    )
    calibration_samples: int
    int8_macs: int = Field(description="In integers of either width.")
    float_macs: int
    kept_float: list[str] = Field(description="The layers that were asked to stay float.")
    chosen_float: list[str] = Field(description="The layers that stay float for accuracy.")
    raised: list[RaisedLayer] = Field(default=[], description="The layers that `auto` took out of int8.")
    basis: Literal["counted"] = "counted"
    method: str = Field(description="How the errors of layers and outputs were obtained.")
    layers: list[LayerError] = Field(description="The noisiest first.")
    outputs: list[OutputError]
    accuracy: AccuracyComparison | None = Field(description="Absent without labels, or by another metric.")
    score: ScoreComparison | None = Field(default=None, description="By a metric other than top-1.")
