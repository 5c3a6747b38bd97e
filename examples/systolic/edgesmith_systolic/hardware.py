"""The array's description, and its presets."""

import math

from pydantic import Field

from edgesmith.targets.base import Hardware


class SystolicHardware(Hardware):
    rows: int = Field(default=8, ge=1, le=256, description="Inputs that enter in one cycle.")
    columns: int = Field(default=8, ge=1, le=256, description="Sums that leave in one cycle.")
    clock_mhz: float = Field(default=500, ge=1, le=10_000, description="That of the array and of its host.")

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def register_bytes(self) -> int:
        return 4 * self.cells

    def tile_grid(self, inputs: int, outputs: int) -> tuple[int, int]:
        """How many tiles cover a matrix of weights, down and across."""
        return math.ceil(inputs / self.rows), math.ceil(outputs / self.columns)


PRESETS = {
    f"{side}x{side}": SystolicHardware(
        name=f"{side}x{side}", summary=f"{side * side} multiply-accumulate cells", rows=side, columns=side
    )
    for side in (8, 32)
}
