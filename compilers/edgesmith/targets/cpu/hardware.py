"""The processors that a cpu bundle can be for, and what this machine is."""

import functools
import platform
import re
import sys
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from edgesmith.options import Size
from edgesmith.runtime import toolchain
from edgesmith.targets.base import Hardware
from edgesmith.targets.cpu.isa import INSTRUCTION_SETS, Level
from edgesmith.targets.cpu.isa.records import InstructionSet


class RamRegion(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    bytes: Size

    @field_validator("name")
    @classmethod
    def _fits_c(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_]{1,20}", name):
            raise ValueError("it becomes part of C names, so use up to 20 letters, digits and underscores")
        return name


class CpuHardware(Hardware):
    level: Level = Field(description="The instructions that the code may use: any preset's name but native.")
    cache_bytes: int = Field(
        default=InstructionSet.cache_bytes,
        ge=0,
        le=2**30,
        description="The largest cache that a core has to itself: by default 1 MiB with AVX-512, else 512 "
        "KiB. Microcontrollers have 0, which gives the smallest scratch.",
    )
    clock_mhz: float = Field(
        default=InstructionSet.clock_mhz,
        ge=1,
        le=10_000,
        description="The core's clock, for the estimated time of a run under an emulator.",
    )
    separate_adders: bool = Field(
        default=False,
        description="Whether the core can do two float vector adds beside two multiply-adds, as AMD Zen 5 can.",
    )
    flash_wait_states: int = Field(
        default=0,
        ge=0,
        le=100,
        description="On a Cortex-M: the cycles that a read of flash waits, for the estimate.",
    )
    ram_regions: tuple[RamRegion, ...] = Field(
        default=(),
        max_length=8,
        description="Each a name and the bytes that the model may take of it, fastest first.",
        examples=[[{"name": "dtcm", "bytes": "128K"}]],
    )

    @field_validator("ram_regions")
    @classmethod
    def _have_own_names(cls, regions: tuple[RamRegion, ...]) -> tuple[RamRegion, ...]:
        if len({region.name.lower() for region in regions}) < len(regions):
            raise ValueError("two regions have the same name")
        return regions

    @model_validator(mode="before")
    @classmethod
    def _usual_for_the_level(cls, values: Any) -> Any:
        level = values.get("level") if isinstance(values, dict) else None
        usual = next((isa for name, isa in INSTRUCTION_SETS.items() if name == level), None)
        return {"cache_bytes": usual.cache_bytes, "clock_mhz": usual.clock_mhz} | values if usual else values

    @model_validator(mode="after")
    def _has_flash(self) -> Self:
        if self.flash_wait_states and not self.instructions.timings:
            raise ValueError("flash_wait_states is only for Cortex-M levels")
        return self

    @property
    def instructions(self) -> InstructionSet:
        return INSTRUCTION_SETS[self.level]


def predefined_macros(triple: str, cpu: str) -> frozenset[str]:
    return toolchain.predefined_macros(("-target", triple, f"-mcpu={cpu}"))


@functools.cache
def require_toolchain() -> None:
    """Raises the error that any build or run would meet. Only a success is remembered."""
    toolchain.try_out(host_triple())


def host_runs(level: Level) -> bool:
    """Whether this machine runs that instruction set without an emulator."""
    isa = INSTRUCTION_SETS[level]
    if isa.system:
        return False
    return not isa.macros or predefined_macros(host_triple(), "native").issuperset(isa.macros)


def host_level() -> Level:
    return next(level for level in reversed(INSTRUCTION_SETS) if host_runs(level))


def host_has_separate_adders() -> bool:
    return "znver5" in predefined_macros(host_triple(), "native")


def host_architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


def host_triple() -> str:
    """Naming the system makes Zig use its own C library headers, so no other toolchain is needed."""
    linux = "linux-gnu" if platform.libc_ver()[0] == "glibc" else "linux-musl"
    return f"{host_architecture()}-{ {'darwin': 'macos', 'win32': 'windows-gnu'}.get(sys.platform, linux) }"
