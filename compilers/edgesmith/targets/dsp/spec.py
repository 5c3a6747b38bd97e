"""The dsp target as the registry sees it, and its own options."""

from typing import Self

from pydantic import Field, model_validator

from edgesmith.options import CompileOptions
from edgesmith.registry import TargetSpec
from edgesmith.targets.dsp.report import DspReport


class DspOptions(CompileOptions):
    loadable: bool = Field(
        default=False, description="Write the model as two files that a generic runtime loads."
    )

    @property
    def unrolling_flag(self) -> str:
        return "--loadable" * self.loadable

    @model_validator(mode="after")
    def _check_loadable(self) -> Self:
        if self.loadable and (not self.optimize or self.threads > 1):
            raise ValueError("a loadable model has one fixed runtime, so it cannot be given -O0 or --threads")
        return self


SPEC = TargetSpec("edgesmith.targets.dsp.target:DspTarget", options=DspOptions, build_section=DspReport)
