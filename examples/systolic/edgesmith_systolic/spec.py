"""What the CLI, the API and the UI learn of the target. It imports no code generator, so they start quickly."""

from pydantic import Field

from edgesmith.options import CompileOptions
from edgesmith.registry import TargetSpec
from edgesmith.report.record import Basis, Record
from edgesmith.report.sections import BuildSection


class SystolicOptions(CompileOptions):
    skip_zero_tiles: bool = Field(
        default=False, description="Neither store nor run the tiles whose weights are all zero."
    )


class SystolicLayer(Record):
    name: str
    tiles: int
    skipped_tiles: int


class SystolicReport(BuildSection):
    basis: Basis = "counted"
    register_bytes: int = Field(description="The weight registers of all cells.")
    layers: list[SystolicLayer]

    def summary(self) -> list[str]:
        return [f"{each.name}: {each.tiles} tiles, and {each.skipped_tiles} skipped" for each in self.layers]

    def device_ram_bytes(self) -> int:
        return self.register_bytes


SPEC = TargetSpec(
    "edgesmith_systolic.target:SystolicTarget",
    options=SystolicOptions,
    build_section=SystolicReport,
    sweep="edgesmith_systolic.sweep:SystolicSweep",
    commands="edgesmith_systolic.commands:app",
)
