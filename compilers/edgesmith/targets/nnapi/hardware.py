"""A phone: its API level, its processor, and the profile from which every time is estimated."""

from typing import Literal

from pydantic import Field, field_validator

from edgesmith.targets.base import Hardware

# The rate that the benchmark program writes for work that the driver refuses, so that the host keeps it.
LEAST_RATE = 1e-3
_ANDROID = {27: "8.1", 28: "9", 29: "10", 30: "11"}


def _rate(default: float, description: str) -> float:
    return Field(default=default, ge=LEAST_RATE, le=1e6, description=description)


class NnapiHardware(Hardware):
    """The defaults are round figures for a mid-range phone. They were not measured."""

    api_level: Literal[27, 28, 29, 30] = Field(
        description="The least Android API level that the bundle needs."
    )
    host: Literal["portable", "android", "android-dotprod"] = Field(
        default="portable",
        description="The instructions of the host code. portable builds for every Android ABI and runs under "
        "the emulator; android and android-dotprod use NEON kernels, and only run on a phone.",
    )
    host_clock_mhz: float = Field(
        default=2000, ge=1, le=10_000, description="For the cpu target's cost model."
    )
    host_slowdown: float = Field(
        default=1, ge=1e-3, le=1e3, description="The host's real time over what that model gives."
    )
    launch_us: float = Field(default=50, ge=0, le=1e7, description="To start a partition and wait for it.")
    operation_us: float = Field(default=2, ge=0, le=1e7, description="The least time for one operation.")
    transfer_gb_per_s: float = _rate(4, "Into and out of a partition.")
    convert_gb_per_s: float = _rate(8, "The host's change between signed and unsigned bytes.")
    memory_gb_per_s: float = _rate(20, "The accelerator's reading and writing of operands.")
    float_gmacs: float = _rate(100, "10^9 multiply-accumulates a second, in float32 convolutions.")
    int8_gmacs: float = _rate(400, "The same in 8 bits.")
    float_depthwise_gmacs: float = _rate(20, "The same in float32 depthwise convolutions.")
    int8_depthwise_gmacs: float = _rate(80, "The same in 8-bit depthwise convolutions.")

    @field_validator("api_level", "host", mode="before")
    @classmethod
    def _as_typed(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        text = value.strip().lower()
        return int(text) if text in map(str, _ANDROID) else text

    @property
    def is_assumed(self) -> bool:
        """Whether it still has all of the presets' costs."""
        changed = self.model_dump(exclude_defaults=True)
        return changed.keys() <= {"name", "summary", "api_level", "host", "host_clock_mhz"}


PRESETS = {
    f"api{level}": NnapiHardware.model_validate(
        {
            "name": f"api{level}",
            "summary": f"Android {version} or later, with assumed costs",
            "api_level": level,
        }
    )
    for level, version in _ANDROID.items()
}
