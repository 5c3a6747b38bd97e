"""Runs a model on many variants of a target's hardware, to show what each change buys."""

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from edgesmith.api import Source, compile_prepared, prepare
from edgesmith.bundle import Bundle
from edgesmith.datasets import Data
from edgesmith.options import Options, Size
from edgesmith.registry import SWEPT_BY_DEFAULT
from edgesmith.report.limits import host_steps, offloaded_share, ram_bytes
from edgesmith.report.record import Basis, Record
from edgesmith.targets import get_target
from edgesmith.targets.base import SUMMARY_LENGTH, H
from edgesmith.targets.options import parse_options
from edgesmith.targets.sweep import Changes, Sweep, SweepColumn, SweepPoint, get_sweep

log = logging.getLogger(__name__)

MOST_POINTS = 256
HOST_TIME = SweepColumn(name="host_ms", title="Host time")


def _size_or_number(value: Any, as_size: ValidatorFunctionWrapHandler) -> Any:
    """A latency or a count may be 0, and a rate may have a fraction."""
    try:
        return as_size(value)
    except ValidationError as error:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise error from None
        if not 0 <= number < math.inf:
            raise
        return int(number) if number.is_integer() else number


Value = Annotated[
    Size,
    WrapValidator(_size_or_number, json_schema_input_type=int | float | str),
    PlainSerializer(lambda value: value, return_type=int | float),
]
Values = Annotated[list[Value], Field(min_length=1, max_length=MOST_POINTS)]


def parameters(target: str) -> dict[str, type]:
    """The numeric fields of the target's hardware description, each with `int` or `float`."""
    fields = get_target(target).hardware_type.model_json_schema(mode="serialization")["properties"]
    kinds = {"integer": int, "number": float}
    return {name: kinds[field["type"]] for name, field in fields.items() if field.get("type") in kinds}


class SweepRequest(Options):
    target: str = SWEPT_BY_DEFAULT
    vary: dict[str, Values] | None = Field(
        default=None,
        min_length=1,
        description="Fields of the hardware description, each with its values. Every combination is tried. "
        "By default, those that the target suggests.",
    )

    @field_validator("vary", mode="before")
    @classmethod
    def _check_names(cls, vary: Any, info: ValidationInfo) -> Any:
        """Before the values are read as numbers, which those of another field are not."""
        if isinstance(vary, dict) and "target" in info.data:
            kinds = parameters(info.data["target"])
            for name in vary:
                if name not in kinds:
                    raise ValueError(
                        f'"{name}" cannot be swept; only the numeric fields can: {", ".join(kinds)}'
                    )
        return vary

    @model_validator(mode="after")
    def _check(self) -> Self:
        kinds = parameters(self.target)
        if not self.axes:
            raise ValueError(f"say what to vary on {self.target}; choose from {', '.join(kinds)}")
        for name, values in self.axes.items():
            if kinds[name] is int and any(isinstance(value, float) for value in values):
                raise ValueError(f"{name} takes whole numbers")
        count = math.prod(map(len, self.axes.values()))
        if count > MOST_POINTS:
            raise ValueError(f"that is {count} machines, and a sweep takes at most {MOST_POINTS}")
        return self

    @property
    def axes(self) -> dict[str, list[int | float]]:
        """What is varied, without repeated values."""
        vary = self.vary or get_sweep(self.target).defaults
        return {name: list(dict.fromkeys(values)) for name, values in vary.items()}

    def combinations(self) -> list[Changes]:
        axes = self.axes
        return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


class SweepReport(Record):
    """The front has the machines that no other matches in every cost and beats in one."""

    basis: Basis = "counted"
    model: str
    target: str = SWEPT_BY_DEFAULT
    hardware: dict[str, Any] = Field(description="The description that each point changes.")
    columns: list[SweepColumn] = Field(
        default_factory=lambda: list(get_sweep(SWEPT_BY_DEFAULT).columns), description="The figures to show."
    )
    points: list[SweepPoint]
    front: list[int] = Field(description="Indices into the points, fastest first.")

    def options(self, point: int) -> dict[str, Any]:
        """What to add to the sweep's own options for `compile` to build one point."""
        base = get_target(self.target).hardware(self.hardware)
        changes = self.points[point].changes | self.points[point].implied
        summary = f"{base.name} with {', '.join(f'{name} {value}' for name, value in changes.items())}"
        sweep = get_sweep(self.target)
        return {
            **sweep.options,
            "hardware": sweep.describe(base, changes) | {"summary": summary[:SUMMARY_LENGTH]},
        }


def _implied(combinations: Sequence[Changes], sweep: Sweep[H], base: H) -> list[dict[str, Any]]:
    """For each, its values of the fields that the target changes along with the swept ones, in any machine."""
    original, described = base.model_dump(), [sweep.describe(base, each) for each in combinations]
    unswept = [name for name in described[0] if name not in combinations[0]]
    moved = [name for name in unswept if any(each[name] != original[name] for each in described)]
    return [{name: each[name] for name in moved} for each in described]


def explore(
    model: Source, request: SweepRequest, *, calibration: Data | None = None, **options: Any
) -> SweepReport:
    """Compiles and runs the model for each machine. The option `hardware` is the one that they vary."""
    target, sweep = get_target(request.target), get_sweep(request.target)
    parsed = parse_options(request.target, options | dict(sweep.options))
    base = target.hardware(parsed.hardware)
    sweep.check_hardware(base)
    prepared = prepare(model, parsed, calibration, target=request.target)
    sweep.check_model(prepared.graph, prepared.model.name)
    basis: Basis = "counted"

    def figures(changes: Changes) -> dict[str, Any]:
        nonlocal basis
        description = sweep.describe(base, changes)
        found: dict[str, Any] = dict.fromkeys(column.name for column in sweep.columns)
        found |= sweep.hardware_figures(base.model_copy(update=description))
        try:
            bundle = Bundle(compile_prepared(prepared, request.target, hardware=description))
        except sweep.refusals as error:
            return found | {"error": str(error)}
        run = bundle.measure(bundle.seeded_inputs()).report
        if basis != "estimated":  # one estimated time makes the front an estimate
            basis = sweep.basis(run)
        return found | {
            **{name: count for name, count in run.counters.items() if name in found},
            "latency_ms": run.latency_ms,
            "host_ms": sum(run.steps[at].latency_ms for at in host_steps(bundle.report))
            if target.host_name
            else None,
            "ram_bytes": ram_bytes(bundle.report),
            "offloaded_share": offloaded_share(bundle.report),
        }

    machines, points = request.combinations(), []
    implied = _implied(machines, sweep, base)
    for number, changes in enumerate(machines, 1):
        points.append(
            point := SweepPoint(changes=dict(changes), implied=implied[number - 1], **figures(changes))
        )
        outcome = point.error or f"{getattr(point, sweep.costs[0]):,.6g} {sweep.costs[0]}"
        log.info("Machine %d of %d, %s: %s", number, len(machines), changes, outcome)
    front = pareto_front(points, sweep.costs)
    return SweepReport(
        basis=basis,
        model=prepared.model.name,
        target=request.target,
        hardware=base.model_dump(mode="json"),
        columns=[sweep.columns[0], *([HOST_TIME] if target.host_name else []), *sweep.columns[1:]],
        points=[point.model_copy(update={"on_front": at in front}) for at, point in enumerate(points)],
        front=front,
    )


def pareto_front(points: Sequence[SweepPoint], costs: Sequence[str]) -> list[int]:
    """Indices, fastest first."""
    return undominated(
        {
            at: tuple(getattr(point, cost) for cost in costs)
            for at, point in enumerate(points)
            if getattr(point, costs[0]) is not None
        }
    )


def undominated(costs: Mapping[int, tuple[float, ...]]) -> list[int]:
    """The keys whose costs no others match in all and beat in one, in the order of their costs."""

    def dominated(own: tuple[float, ...]) -> bool:
        return any(
            other != own and all(a <= b for a, b in zip(other, own, strict=True)) for other in costs.values()
        )

    return sorted((at for at, own in costs.items() if not dominated(own)), key=costs.__getitem__)
