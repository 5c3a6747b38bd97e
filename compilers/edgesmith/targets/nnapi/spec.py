"""The nnapi target as the registry sees it, and its own options."""

from typing import Annotated

from pydantic import Field

from edgesmith.options import CompileOptions, Flag
from edgesmith.registry import TargetSpec
from edgesmith.targets.nnapi.report import NnapiReport


class NnapiOptions(CompileOptions):
    allow_requantize: Annotated[bool, Flag(harmless=True)] = Field(
        default=False,
        title="Allow requantising",
        description="Change int8 scales where the API level needs that.",
    )


SPEC = TargetSpec(
    "edgesmith.targets.nnapi.target:NnapiTarget", options=NnapiOptions, build_section=NnapiReport
)
