"""Holds figures to their limits. A figure that is missing, or not of the kind that a limit names, never passes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydantic import Field

from edgesmith.gate.budget import Budget, Entry, Latency
from edgesmith.gate.figures import Baseline, Figures, Timing
from edgesmith.report.record import Basis, Record

# Shares are compared with this slack, so that 90% of 200 samples meets a limit of 0.9.
_ROUNDING = 1e-9


class Finding(Record):
    build: str
    check: str = Field(description='Such as "ram" or "ram regression".')
    passed: bool
    value: float | None = Field(description="Null if the figure is missing or of another kind.")
    limit: float | None
    unit: str
    basis: Basis | None
    message: str


class Verdict(Record):
    model: str
    passed: bool
    findings: list[Finding]
    builds: dict[str, Figures]


@dataclass(frozen=True)
class _Reading:
    """A figure, or why there is none."""

    value: float | None
    unit: str
    basis: Basis = "counted"
    is_floor: bool = False  # more is better
    absence: str = ""

    def shown(self, value: float) -> str:
        if self.unit == "share":
            return f"{value:.2%}"
        return f"{value:.4g} ms" if self.unit == "ms" and value < 1000 else f"{value:,.0f} {self.unit}"


def judge(model: str, budget: Budget, builds: Mapping[str, Figures], baseline: Baseline | None) -> Verdict:
    findings = [
        finding
        for name, entry in budget.items()
        for finding in _findings(name, entry, builds[name], baseline.builds.get(name) if baseline else None)
    ]
    passed = all(finding.passed for finding in findings)
    return Verdict(model=model, passed=passed, findings=findings, builds=dict(builds))


def _findings(name: str, entry: Entry, now: Figures, before: Figures | None) -> Iterator[Finding]:
    readings = _readings(now)
    for check in ("ram", "flash", "accuracy", "offloaded"):
        if (limit := getattr(entry, check)) is not None:
            yield _held(name, check, readings[check], limit)
    if latency := entry.latency:
        limit = latency.ms or latency.cycles or latency.packets
        yield _held(name, "latency", _named_latency(latency, now), limit)
    for check, allowed in entry.regression.model_dump(exclude_none=True).items():
        yield _against_baseline(name, check, allowed, now, before)


def _readings(figures: Figures) -> dict[str, _Reading]:
    timing, absence = figures.timing, figures.problem or "The build has no such figure."
    on_host = "Nothing is offloaded on the cpu target." if figures.target == "cpu" else absence
    return {
        "ram": _Reading(figures.ram_bytes, "bytes", absence=absence),
        "flash": _Reading(figures.flash_bytes, "bytes", absence=absence),
        "accuracy": _Reading(figures.accuracy, "share", is_floor=True, absence=absence),
        "offloaded": _Reading(figures.offloaded, "share", is_floor=True, absence=on_host),
        "latency": _Reading(timing.latency_ms, "ms", timing.basis)
        if timing
        else _Reading(None, "ms", absence=absence),
    }


def _named_latency(latency: Latency, figures: Figures) -> _Reading:
    unit = "ms" if latency.ms else "cycles" if latency.cycles else "packets"
    timing = figures.timing
    if not timing:
        return _Reading(None, unit, absence=_readings(figures)["latency"].absence)
    value, basis = (
        (timing.latency_ms, timing.basis)
        if latency.ms
        else (timing.counters.get(unit), timing.counters_basis)
    )
    if value is None:
        absence = f"A run on {figures.target} counts no {unit}."
    elif basis != latency.basis:
        absence = f"The budget is for a figure that is {latency.basis}, but this one is {basis}."
    elif not _is_on(latency.hardware, figures, timing, basis):
        where = f'"{timing.device}"' + (f' as "{figures.hardware}"' if basis != "measured" else "")
        absence = f'The budget is for "{latency.hardware}", but the run was on {where}.'
    else:
        return _Reading(value, unit, basis)
    return _Reading(None, unit, absence=absence)


def _is_on(hardware: str, figures: Figures, timing: Timing, basis: Basis) -> bool:
    """A clock's time belongs to the device that ran the code, whatever the code was built for."""
    if basis != "measured":
        return hardware.casefold() == (figures.hardware or "").casefold()
    return bool(re.search(rf"(?<!\w){re.escape(hardware)}(?!\w)", timing.device, re.IGNORECASE))


def _against_baseline(name: str, check: str, allowed: float, now: Figures, before: Figures | None) -> Finding:
    title, reading = f"{check} regression", _readings(now)[check]
    earlier = _readings(before)[check].value if before else None
    if reading.value is None:
        return _held(name, title, reading, None)
    if before is None or earlier is None:
        absence = f'The baseline has no {check} for "{name}".'
    elif not (absence := _mismatch(check, now, before)):
        limit = earlier - allowed if reading.is_floor else earlier * (1 + allowed)
        return _held(name, title, reading, limit, f" The baseline's is {reading.shown(earlier)}.")
    return _held(name, title, _Reading(None, reading.unit, absence=absence), None)


def _mismatch(check: str, now: Figures, before: Figures) -> str:
    def kind(figures: Figures) -> str:
        built = f"{figures.target} ({figures.hardware})"
        if check == "latency" and figures.timing:
            return f"{built}, {figures.timing.basis} on {figures.timing.device}"
        return f"{built} on {figures.samples} samples" if check == "accuracy" else built

    return "" if kind(now) == kind(before) else f"The baseline is for {kind(before)}, not {kind(now)}."


def _held(name: str, check: str, reading: _Reading, limit: float | None, more: str = "") -> Finding:
    value, passed, message = reading.value, False, reading.absence
    if value is not None and limit is not None:
        passed = value >= limit - _ROUNDING if reading.is_floor else value <= limit + _ROUNDING
        relation = ("at least", "below") if reading.is_floor else ("within", "above")
        message = f"{reading.shown(value)} ({reading.basis}) is {relation[not passed]} {reading.shown(limit)}.{more}"
    return Finding(
        build=name,
        check=check,
        passed=passed,
        value=value,
        limit=limit,
        unit=reading.unit,
        basis=None if value is None else reading.basis,
        message=message,
    )
