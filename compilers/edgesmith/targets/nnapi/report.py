"""The part of a report that is particular to the nnapi target."""

from pydantic import Field

from edgesmith.report.record import Basis, Record
from edgesmith.report.sections import BuildSection


class RequantisedLayer(Record):
    """A layer whose weights were rounded again, against the original layer on the same input."""

    name: str
    weight_snr_db: float | None = Field(description="Signal over rounding noise; absent if there is none.")
    max_steps: int = Field(description="The largest change of an output, in its quantisation steps.")
    mean_steps: float


class OutputLoss(Record):
    name: str
    share_of_range: float = Field(
        description="The largest change that all requantised layers cause together."
    )
    before_softmax: float | None = Field(description="The same for its logits, if a softmax gives it.")


class NnapiReport(BuildSection):
    api_level: int
    operations: dict[str, int] = Field(description="How many of each NNAPI operation the bundle adds.")
    shared_bytes: int = Field(description="Of weights, in the shared memory that the driver maps.")
    loss_basis: Basis = Field(default="counted", description="By the interpreter, on one seeded input.")
    requantised: list[RequantisedLayer] = Field(description="Empty without allow_requantize.")
    output_losses: list[OutputLoss]
