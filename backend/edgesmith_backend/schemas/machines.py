"""A project's saved hardware."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from edgesmith.descriptions import HARDWARE_SUFFIXES, split_version
from edgesmith_backend.schemas.common import ONE_LINE, Page, Reply, Request, Title


def _plain(name: str) -> str:
    """In a budget file, any other name would be read as a file's or as a version's."""
    if "/" in name or name.lower().endswith(HARDWARE_SUFFIXES) or split_version(name)[1] is not None:
        raise ValueError(f'a name cannot hold "/", or end like "@2" or in {", ".join(HARDWARE_SUFFIXES)}')
    return name


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=80, pattern=ONE_LINE),
    AfterValidator(_plain),
]


class MachineRequest(Request):
    project_id: str | None = Field(default=None, description="By default, the caller's own.")
    target: str
    name: Name = Field(
        description="Builds name it as their `hardware`: NAME for its newest version, or NAME@2."
    )
    description: dict[str, Any] = Field(description="As in a hardware file.")
    new_version: bool = Field(default=False, description="Without it, a name that is in use is refused.")


class MachineItem(Reply):
    id: str = Field(description="Of this version.")
    project_id: str
    target: str
    name: str
    version: int
    summary: str
    author: str
    created_at: datetime


class MachineDetail(MachineItem):
    description: dict[str, Any] = Field(description="With every field.")


class MachinePage(Page[MachineItem]):
    pass


class HardwareFile(Request):
    filename: Title = Field(description="It ends in .json, .toml or .adf.")
    text: str
    around: dict[str, Any] = Field(default={}, description="For an ADF, the values that it does not state.")


class PointRequest(Request):
    point: int = Field(ge=0, description="An index into the sweep's points.")
    name: Name | None = Field(
        default=None, description="Also save its machine in the project, under this name."
    )
    new_version: bool = Field(default=False, description="Without it, a name that is in use is refused.")
