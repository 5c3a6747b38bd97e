"""The budget file: which builds to make, and the limits of each."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from edgesmith.descriptions import read_hardware, read_table
from edgesmith.errors import OptionError
from edgesmith.options import DataOptions, Metric, Size, describe, parse_percentage
from edgesmith.report.record import Basis
from edgesmith.report.score import TOP_1, is_share
from edgesmith.targets import get_target
from edgesmith.targets.options import parse_options

MAX_BUILDS = 64
_UNITS = ("ms", "cycles", "packets", "instructions")
_MERGED = ("options", "data_options", "regression")


def _share(value: object) -> object:
    if (share := parse_percentage(value)) is not None:
        return share
    if isinstance(value, bool) or not isinstance(value, int | float) or value > 1:
        raise ValueError('write a share like 0.9, or a percentage like "90%"')
    return value


def _change(value: object) -> float:
    """Refuses a bare number: 0.5 may be meant as 0.5%, and read as 50% it would let nearly anything pass."""
    change = 0 if value == 0 else parse_percentage(value)
    if change is None:
        raise ValueError('write 0, or a percentage like "2%" or "0.5%"')
    return change


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _beside_budget(path: Path, info: ValidationInfo) -> Path:
    assert info.context
    return Path(info.context["folder"] / path)


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Growth = Annotated[float, BeforeValidator(_change)]
Fall = Annotated[Growth, Field(le=1)]
File = Annotated[Path, AfterValidator(_beside_budget)]


class _Table(BaseModel):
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


class Latency(_Table):
    """A limit on time, with the hardware and the basis for which it holds."""

    hardware: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    basis: Annotated[Basis, BeforeValidator(_lower)]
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


class Regression(_Table):
    """Against a baseline: the share by which RAM, flash and latency may grow, and by which the others may fall."""

    ram: Growth | None = None
    flash: Growth | None = None
    latency: Growth | None = None
    accuracy: Fall | None = None
    offloaded: Fall | None = None


class Entry(_Table):
    """One build."""

    target: Annotated[str, BeforeValidator(_lower)]
    hardware: str | dict[str, Any] | None = None
    options: dict[str, Any] = {}
    calibration: File | None = None
    data: File | None = None
    data_options: DataOptions = DataOptions()
    log: File | None = None

    ram: Size | None = None
    flash: Size | None = None
    latency: Latency | None = None
    # Of `accuracy`, its regression and `options.max_accuracy_drop`. By default, what suits the data.
    metric: Metric | None = None
    accuracy: Annotated[float, Field(ge=0)] | None = None  # the worst value that passes
    offloaded: Share | None = None
    regression: Regression = Regression()

    @field_validator("accuracy", mode="before")
    @classmethod
    def _in_the_metrics_unit(cls, value: object, info: ValidationInfo) -> object:
        if is_share(metric := info.data.get("metric") or TOP_1):
            return _share(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError(f"write the largest {metric} as a number, in the output's units")
        return value

    @property
    def needs_accuracy(self) -> bool:
        return self.accuracy is not None or self.regression.accuracy is not None

    @property
    def needs_time(self) -> bool:
        return self.latency is not None or self.regression.latency is not None

    @property
    def needs_baseline(self) -> bool:
        return self.regression != Regression()

    @property
    def compile_options(self) -> dict[str, Any]:
        """Calibration samples are read as the other data is, unless the options say otherwise."""
        reading = {"data_options": self.data_options.model_dump(exclude_defaults=True)}
        hardware = {"hardware": self.hardware} if self.hardware else {}
        searches = self.metric not in (None, TOP_1) and "max_accuracy_drop" in self.options
        metric = {"metric": self.metric} if searches else {}
        return (reading if self.calibration else {}) | metric | self.options | hardware

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        limits = (self.ram, self.flash, self.latency, self.accuracy, self.offloaded)
        if all(limit is None for limit in limits) and not self.needs_baseline:
            raise ValueError("it sets no limit; give ram, flash, latency, accuracy, offloaded or regression")
        if self.needs_accuracy and not self.data:
            raise ValueError('accuracy needs samples: add data = "FILE"')
        if bool(self.options.get("quantize")) != bool(self.calibration):
            raise ValueError('options.quantize and calibration = "FILE" go together')
        return self


# By the builds' names, in the file's order.
Budget = dict[str, Entry]


def read_budget(path: str | PathLike[str]) -> Budget:
    """Each table is a build, for the target of its name unless it states one. Keys above the first table, and the
    tables `options`, `data_options`, `latency` and `regression`, hold for all builds."""
    file = Path(path)
    table = read_table(file)
    shared = {key.lower(): value for key, value in table.items() if key.lower() in Entry.model_fields}
    builds = {key: value for key, value in table.items() if key.lower() not in Entry.model_fields}
    if stray := [key for key, value in builds.items() if not isinstance(value, dict)]:
        raise OptionError(
            f'{file}: there is no key "{stray[0]}". Choose from: {", ".join(Entry.model_fields)}.'
        )
    if not 1 <= len(builds) <= MAX_BUILDS:
        raise OptionError(f"{file} must have 1 to {MAX_BUILDS} builds, each a table such as [cpu] or [dsp].")
    budget = {}
    for name, own in builds.items():
        try:
            budget[name] = _entry({"target": name} | shared, own, file.parent)
        except ValidationError as error:
            raise OptionError(f"{file}: [{name}]: {describe(error)}.") from None
        except OptionError as error:
            raise OptionError(f"{file}: [{name}]: {error}") from None
    return budget


def _entry(shared: dict[str, Any], own: dict[str, Any], folder: Path) -> Entry:
    values = {key: value for key, value in shared.items() if key not in map(str.lower, own)}
    for key, value in own.items():
        inherited = shared.get(key.lower())
        merges = key.lower() in _MERGED and isinstance(inherited, dict) and isinstance(value, dict)
        values[key] = inherited | value if merges else value
    entry = Entry.model_validate(values, context={"folder": folder})
    if tokenizer := entry.data_options.tokenizer:
        reading = entry.data_options.model_copy(update={"tokenizer": folder / tokenizer})
        entry = entry.model_copy(update={"data_options": reading})
    if isinstance(entry.hardware, str):
        entry = entry.model_copy(update={"hardware": read_hardware(entry.hardware, folder)})
    get_target(entry.target).hardware(parse_options(entry.target, entry.compile_options).hardware)
    return entry
