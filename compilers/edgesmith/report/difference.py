"""The difference between two builds, in total and layer by layer."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from edgesmith.report.limits import flash_bytes, offloaded_share, ram_bytes
from edgesmith.report.models import Report, RunReport
from edgesmith.report.record import Basis, Record


@dataclass(frozen=True)
class Result:
    """A build, with a run of it if there is one."""

    report: Report
    run: RunReport | None = None
    accuracy: float | None = None

    def step_times(self) -> list[float] | None:
        if self.run is None or len(self.run.steps) != len(self.report.steps):
            return None
        return [step.latency_ms for step in self.run.steps]

    def live_bytes(self) -> list[int]:
        """At each step, over all memory levels."""
        count = len(self.report.steps)
        changes = [0] * (count + 1)
        for buffer in self.report.memory.buffers:
            changes[min(max(buffer.first_step, 0), count)] += buffer.bytes
            changes[min(buffer.last_step + 1, count)] -= buffer.bytes
        return list(itertools.accumulate(changes[:count]))

    def totals(self) -> dict[tuple[str, str], float | None]:
        """By name and unit."""
        report = self.report
        return {
            ("Latency", "ms"): self.run.latency_ms if self.run else None,
            ("RAM", "bytes"): ram_bytes(report),
            ("Flash", "bytes"): flash_bytes(report),
            ("Weights", "bytes"): report.memory.weights_bytes,
            ("Code", "bytes"): report.memory.code_bytes,
            ("MACs", "count"): report.macs,
            ("Steps", "count"): len(report.steps),
            ("Accuracy", "share"): self.accuracy,
            ("Offloaded", "share"): offloaded_share(report),
        }


class TotalChange(Record):
    name: str
    unit: str = Field(description="ms, bytes, count, or share (from 0 to 1).")
    before: float | None
    after: float | None
    change: float | None = Field(description="after - before. Null where the two cannot be compared.")
    note: str


class LayerSide(Record):
    steps: list[int]
    kernel: str
    macs: int
    live_bytes: int = Field(description="The most that are alive during these steps.")
    latency_ms: float | None


class LayerChange(Record):
    """The fewest steps of each build that stand for the same nodes of the source model."""

    name: str
    ops: list[str]
    sources: list[str]
    before: LayerSide | None
    after: LayerSide | None
    latency_change_ms: float | None = Field(description="Null unless both times have the same basis.")


class OptionChange(Record):
    name: str
    before: str
    after: str


class Difference(Record):
    before_basis: Basis | None
    after_basis: Basis | None
    totals: list[TotalChange]
    layers: list[LayerChange]
    options: list[OptionChange] = Field(description="The target, options and hardware values that differ.")


def difference(before: Result, after: Result) -> Difference:
    old_basis, new_basis = (side.run.basis if side.run else None for side in (before, after))
    alike = old_basis == new_basis
    totals = []
    for ((name, unit), old), new in zip(before.totals().items(), after.totals().values(), strict=True):
        change, note = _change(old, new), ""
        if unit == "ms" and change is not None and not alike:
            change, note = None, f"One is {old_basis} and the other {new_basis}."
        totals.append(TotalChange(name=name, unit=unit, before=old, after=new, change=change, note=note))
    old_settings, new_settings = _settings(before.report), _settings(after.report)
    options = [
        OptionChange(name=name, before=old_settings.get(name, ""), after=new_settings.get(name, ""))
        for name in old_settings | new_settings
        if old_settings.get(name) != new_settings.get(name)
    ]
    layers = list(_layers(before, after, alike))
    return Difference(
        before_basis=old_basis, after_basis=new_basis, totals=totals, layers=layers, options=options
    )


def _change(old: float | None, new: float | None) -> float | None:
    return None if old is None or new is None else new - old


def _settings(report: Report) -> dict[str, str]:
    values: dict[str, Any] = {"model": report.model, "target": report.target}
    values |= {name: value for name, value in report.options.items() if name != "hardware"}
    values |= {f"hardware.{name}": value for name, value in report.hardware.items() if name != "summary"}
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def _layers(before: Result, after: Result, alike: bool) -> Iterator[LayerChange]:
    sides = [(side.report, side.live_bytes(), side.step_times()) for side in (before, after)]
    for group in _groups(before.report, after.report):
        old, new = (_side(numbers, *side) for numbers, side in zip(group, sides, strict=True))
        steps = [side[0].steps[at] for numbers, side in zip(group, sides, strict=True) for at in numbers]
        yield LayerChange(
            name=steps[0].name,
            ops=list(dict.fromkeys(step.op for step in steps)),
            sources=list(dict.fromkeys(source for step in steps for source in step.sources)),
            before=old,
            after=new,
            latency_change_ms=_change(old.latency_ms, new.latency_ms) if old and new and alike else None,
        )


def _side(steps: list[int], report: Report, live: list[int], times: list[float] | None) -> LayerSide | None:
    if not steps:
        return None
    return LayerSide(
        steps=steps,
        kernel=", ".join(dict.fromkeys(report.steps[at].kernel for at in steps)),
        macs=sum(report.steps[at].macs for at in steps),
        live_bytes=max(live[at] for at in steps),
        latency_ms=sum(times[at] for at in steps) if times else None,
    )


def _groups(*reports: Report) -> list[list[list[int]]]:
    """For each group, each report's steps. Two builds may fuse differently, so shared sources join steps."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parent
        return name

    for report in reports:
        for step in report.steps:
            for source in step.sources:
                parents[root(source)] = root(step.sources[0])
    groups: dict[str, list[list[int]]] = {}
    for side, report in enumerate(reports):
        for at, step in enumerate(report.steps):
            key = root(step.sources[0] if step.sources else step.name)
            groups.setdefault(key, [[] for _ in reports])[side].append(at)
    return list(groups.values())
