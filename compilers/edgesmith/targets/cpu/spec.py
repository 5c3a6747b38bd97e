"""The cpu target as the registry sees it, and its own options."""

from typing import Self

from pydantic import Field, model_validator

from edgesmith.options import CompileOptions
from edgesmith.registry import TargetSpec


class CpuOptions(CompileOptions):
    row_input: bool = Field(
        default=False, description="Ask the firmware for the largest input's rows, and never hold it whole."
    )

    @model_validator(mode="after")
    def _check_row_input(self) -> Self:
        if self.row_input and (not self.optimize or self.threads > 1):
            raise ValueError("--row-input splits layers on one core, so it cannot be given -O0 or --threads")
        return self


SPEC = TargetSpec("edgesmith.targets.cpu.target:CpuTarget", options=CpuOptions)
