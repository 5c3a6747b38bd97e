"""The opencl target as the registry sees it, and its own options."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from edgesmith.options import CompileOptions, Flag
from edgesmith.registry import TargetSpec
from edgesmith.targets.opencl.report import OpenClBuild, OpenClFeature, OpenClRun

Schedule = dict[str, Annotated[int, Field(ge=0, lt=2**53)]]


class OpenClOptions(CompileOptions):
    schedules: Annotated[dict[str, Schedule] | None, Flag(tuned=True)] = Field(
        default=None,
        description="Measured schedules, as an earlier build's options hold them. By default, those saved for "
        "the device.",
    )
    device: Annotated[str | None, Flag(metavar="N|NAME")] = Field(
        default=None,
        max_length=200,
        description="The device's number, or a part of its name. By default the first GPU, or else the first "
        "device.",
    )
    float16: bool = Field(
        default=False, description="Hold weights and activations as float16, which is less exact."
    )
    scheduling: bool = Field(
        default=True, description="Fuse, interleave and order kernels that depend on each other."
    )
    simulate_cache: bool = Field(
        default=False,
        title="Simulate the cache",
        description="Count the cache misses of a run, with and without scheduling.",
    )
    opencl_features: list[OpenClFeature] | None = Field(
        default=None,
        title="OpenCL 2.0 features",
        description="The OpenCL 2.0 features to use. By default, those that tuning found faster.",
    )

    @model_validator(mode="after")
    def _check_tuning(self) -> Self:
        if self.tune and self.schedules is not None:
            raise ValueError("--tune cannot be combined with --tuning")
        return self


SPEC = TargetSpec(
    "edgesmith.targets.opencl.target:OpenClTarget",
    options=OpenClOptions,
    build_section=OpenClBuild,
    run_section=OpenClRun,
    self_test="edgesmith.targets.opencl.commands:run_self_test",
)
