"""The limits on one build, as a budget file, a project's saved budget and a search state them."""

import re
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from edgesmith.errors import OptionError
from edgesmith.options import Metric, Size, describe, parse_percentage
from edgesmith.report.record import Basis
from edgesmith.report.score import TOP_1, is_share

CHECKS = ("ram", "flash", "accuracy", "offloaded", "latency")
_UNITS = ("ms", "cycles", "packets", "instructions")
_MILLISECONDS = {"": 1, "ms": 1, "s": 1e3, "us": 1e-3, "µs": 1e-3, "μs": 1e-3}
_NUMBER = r"\s*((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*"


def _number(value: object) -> object:
    """A flag or a form gives numbers as text."""
    return float(value) if isinstance(value, str) and re.fullmatch(_NUMBER, value) else value


def _share(value: object) -> object:
    if (share := parse_percentage(value)) is not None:
        return share
    value = _number(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or value > 1:
        raise ValueError('write a share like 0.9, or a percentage like "90%"')
    return value


def _milliseconds(value: object) -> float:
    found = re.fullmatch(rf"{_NUMBER}(\w*)\s*", str(value).lower())
    if not found or found[2] not in _MILLISECONDS or not 0 < float(found[1]) < 1e12:
        raise ValueError(f'"{value}" is not a time; write it like 20 ms, 1.5 s or 200 us')
    return float(f"{float(found[1]) * _MILLISECONDS[found[2]]:.12g}")


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Share = Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str), Field(ge=0, le=1)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        lowered = {key.lower(): value for key, value in values.items()}
        if len(lowered) < len(values):
            raise ValueError("two keys differ only in their case")
        return lowered


class Latency(Table):
    """A limit on time, with the hardware and the basis for which it holds."""

    hardware: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    basis: Annotated[Basis, BeforeValidator(lower_case)]
    ms: PositiveFloat | None = None
    cycles: PositiveInt | None = None
    packets: PositiveInt | None = None
    instructions: PositiveInt | None = None

    @property
    def unit(self) -> str:
        return next(unit for unit in _UNITS if getattr(self, unit) is not None)

    @model_validator(mode="before")
    @classmethod
    def _is_table(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            raise ValueError('write it like { ms = 20, hardware = "cortex-m4", basis = "estimated" }')
        return values

    @model_validator(mode="after")
    def _is_definite(self) -> Self:
        if sum(getattr(self, unit) is not None for unit in _UNITS) != 1:
            raise ValueError("give one of ms, cycles, packets and instructions")
        if self.hardware.lower() == "native":
            raise ValueError('"native" is another processor on each machine; name the one that you mean')
        return self


class Limits(Table):
    """Sizes, times and shares may be text, such as "64K", "20 ms" and "90%"."""

    ram: Size | None = Field(default=None, description="The most bytes of RAM.")
    flash: Size | None = Field(default=None, description="The most bytes of code plus weights.")
    latency: float | Latency | None = Field(
        default=None, description="Milliseconds on any hardware, by any basis; or a table that names both."
    )
    metric: Metric | None = Field(
        default=None,
        description="Of `accuracy`. By default, what suits the data.",
    )
    accuracy: Annotated[float, Field(ge=0)] | None = Field(
        default=None, description="The worst value of `metric` that passes."
    )
    offloaded: Share | None = Field(default=None, description="The least share of MACs off the CPU.")

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise OptionError(f"Bad budget: {describe(error)}.") from None

    @field_validator("latency", mode="wrap", json_schema_input_type=float | str | Latency | None)
    @classmethod
    def _time_or_table(cls, value: object, as_declared: ValidatorFunctionWrapHandler) -> object:
        """Chooses by the value's type, so that an error speaks of one form and not of both."""
        if value is None or cls.model_fields["latency"].annotation == Latency | None:
            return as_declared(value)
        return Latency.model_validate(value) if isinstance(value, dict | Latency) else _milliseconds(value)

    @field_validator("accuracy", mode="before", json_schema_input_type=float | str | None)
    @classmethod
    def _in_the_metrics_unit(cls, value: object, info: ValidationInfo) -> object:
        if value is None:
            return None
        if is_share(metric := info.data.get("metric") or TOP_1):
            return _share(value)
        value = _number(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError(f"write the largest {metric} as a number, in the output's units")
        return value

    @property
    def stated(self) -> list[str]:
        return [check for check in CHECKS if getattr(self, check) is not None]
