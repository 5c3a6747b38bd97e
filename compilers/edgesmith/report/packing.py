"""What `--weights` packed, and what that cost."""

from typing import Literal

from pydantic import Field

from edgesmith.report.quantisation import OutputError
from edgesmith.report.record import Record

WatchedInputs = Literal["calibration data", "built-in text", "text that the model made up", "random inputs"]


class PackedMatrix(Record):
    name: str = Field(description="Of the first node that reads it.")
    sources: list[str] = Field(description="The source model's nodes that read it.")
    shape: list[int]
    encoding: str
    bytes: int
    tied: bool = Field(description="Whether it is both an embedding and a product's weights.")
    snr_db: float | None = Field(
        description="Signal to noise of the layer's output on the watched inputs, or of a table's rows. Null if exact."
    )


class PackingReport(Record):
    weights: Literal["int8", "int4"]
    float_bytes: int = Field(description="That the packed matrices took as float32.")
    packed_bytes: int
    inputs: WatchedInputs = Field(
        description="On which the float model was watched, so that rounding errors could be made to cancel."
    )
    runs: int = Field(description="That were watched.")
    judged_runs: int = Field(description="Further runs, on which the outputs were compared.")
    basis: Literal["counted"] = "counted"
    matrices: list[PackedMatrix] = Field(description="The noisiest first.")
    outputs: list[OutputError]
    divergence: float | None = Field(
        description="Of a language model: the mean Kullback-Leibler divergence of its next token from the float "
        "model's, in nats. Perplexity grows by a factor of about e to this power."
    )

    def summary(self) -> str:
        return (
            f"Packed {len(self.matrices):,} matrices as {self.weights}, from {self.float_bytes:,} bytes to "
            f"{self.packed_bytes:,}, after {self.runs:,} runs on {self.inputs}."
        )
