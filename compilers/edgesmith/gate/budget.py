"""The budget file: which builds to make, and the limits of each."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, ValidationInfo, model_validator

from edgesmith.descriptions import read_hardware, read_table
from edgesmith.errors import OptionError
from edgesmith.gate.limits import Latency, Limits, Table, lower_case
from edgesmith.options import DataOptions, describe, parse_percentage
from edgesmith.report.score import TOP_1
from edgesmith.targets import get_target
from edgesmith.targets.options import parse_options

MAX_BUILDS = 64
_MERGED = ("options", "data_options", "regression")


def _change(value: object) -> float:
    """Refuses a bare number: 0.5 may be meant as 0.5%, and read as 50% it would let nearly anything pass."""
    change = 0 if value == 0 else parse_percentage(value)
    if change is None:
        raise ValueError('write 0, or a percentage like "2%" or "0.5%"')
    return change


def _beside_budget(path: Path, info: ValidationInfo) -> Path:
    assert info.context
    return Path(info.context["folder"] / path)


Growth = Annotated[float, BeforeValidator(_change)]
Fall = Annotated[Growth, Field(le=1)]
File = Annotated[Path, AfterValidator(_beside_budget)]


class Regression(Table):
    """Against a baseline: the share by which RAM, flash and latency may grow, and by which the others may fall."""

    ram: Growth | None = None
    flash: Growth | None = None
    latency: Growth | None = None
    accuracy: Fall | None = None
    offloaded: Fall | None = None


class Entry(Limits):
    """One build. Its metric is also that of its regression, and of `options.max_accuracy_drop`."""

    target: Annotated[str, BeforeValidator(lower_case)] = Field(description="By default, the table's name.")
    hardware: str | dict[str, Any] | None = Field(
        default=None, description="A preset, a file, or a description in place."
    )
    options: dict[str, Any] = Field(
        default={}, description='Compile options by their Python names: `{ ram = "10K" }`.'
    )
    calibration: File | None = Field(default=None, description="The data set for quantising.")
    data: File | None = Field(default=None, description="The data set for `accuracy`.")
    data_options: DataOptions = Field(default=DataOptions(), description="How both are read.")
    log: File | None = Field(default=None, description="A board's log, which then gives the latency.")
    device: str | None = Field(
        default=None,
        description="With `--server`, the name of its device that runs the build. `--on` overrides it.",
    )

    latency: Latency | None = Field(
        default=None,
        description="The most `ms`, `cycles`, `packets` or `instructions`, with the `hardware` and `basis` "
        "for which that holds.",
    )
    near_float: bool = Field(
        default=False,
        description="Makes any fidelity verdict but `near` a miss. Otherwise a far output is only a warning.",
    )
    regression: Regression = Field(
        default=Regression(),
        description="By what share `ram`, `flash` and `latency` may grow, and by how many points `accuracy` "
        "and `offloaded` may fall: 0 or a percentage.",
    )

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
        if not self.stated and not (self.needs_baseline or self.near_float):
            raise ValueError("it sets no limit; give ram, flash, latency, accuracy, offloaded or regression")
        if self.needs_accuracy and not self.data:
            raise ValueError('accuracy needs samples: add data = "FILE"')
        if bool(self.options.get("quantize")) != bool(self.calibration) and not self.options.get("weights"):
            raise ValueError('options.quantize and calibration = "FILE" go together')
        if self.device and self.log:
            raise ValueError("log and device both give the latency; keep one")
        return self


# By the builds' names, in the file's order.
Budget = dict[str, Entry]


def read_budget(path: str | PathLike[str], on_server: bool = False) -> Budget:
    """Each table is a build, for the target of its name unless it states one. Keys above the first table, and the
    tables `options`, `data_options`, `latency` and `regression`, hold for all builds.

    `on_server` lets a build name a machine or a device that only the server knows.
    """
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
            budget[name] = _entry({"target": name} | shared, own, file.parent, on_server)
        except ValidationError as error:
            raise OptionError(f"{file}: [{name}]: {describe(error)}.") from None
        except OptionError as error:
            raise OptionError(f"{file}: [{name}]: {error}") from None
    return budget


def read_limits(path: str | PathLike[str]) -> Limits:
    """From a file of limits alone, or from a budget file that has one build."""
    table = read_table(Path(path))
    if any(isinstance(value, dict) and key.lower() not in Entry.model_fields for key, value in table.items()):
        entry, *others = read_budget(path).values()
        if others:
            raise OptionError(f"{path} has the limits of {1 + len(others)} builds. Give a file with one set.")
        table = entry.model_dump(include=set(Limits.model_fields), exclude_unset=True)
    try:
        return Limits.model_validate(table)
    except ValidationError as error:
        raise OptionError(f"{path}: {describe(error)}.") from None


def _entry(shared: dict[str, Any], own: dict[str, Any], folder: Path, on_server: bool) -> Entry:
    values = {key: value for key, value in shared.items() if key not in map(str.lower, own)}
    for key, value in own.items():
        inherited = shared.get(key.lower())
        merges = key.lower() in _MERGED and isinstance(inherited, dict) and isinstance(value, dict)
        values[key] = inherited | value if merges else value
    entry = Entry.model_validate(values, context={"folder": folder})
    if entry.device and not on_server:
        raise OptionError(f'"{entry.device}" is the name of a server\'s device: add --server URL.')
    if tokenizer := entry.data_options.tokenizer:
        reading = entry.data_options.model_copy(update={"tokenizer": folder / tokenizer})
        entry = entry.model_copy(update={"data_options": reading})
    if isinstance(entry.hardware, str):
        entry = entry.model_copy(update={"hardware": read_hardware(entry.hardware, folder)})
    target, hardware = get_target(entry.target), parse_options(entry.target, entry.compile_options).hardware
    if not (
        on_server and target.is_unknown(hardware.get("base") if isinstance(hardware, dict) else hardware)
    ):
        target.hardware(hardware)
    return entry
