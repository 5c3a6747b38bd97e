"""A run's steps against the peak rates of the hardware. Rates are 10^9 multiply-accumulates, or bytes, a second."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from edgesmith.ir import DType
from edgesmith.report.models import Report, RunReport, StepInfo, TensorInfo
from edgesmith.report.record import Basis, Record

# A step whose estimated time is the roof's own passes it by no more than rounding.
_ROUNDING = 1.001


@dataclass(frozen=True)
class PeakRates:
    """What a target knows of the most that its hardware can do."""

    gmacs: float
    gb_per_s: float
    method: str
    # Bytes to and from main memory, by step. Without it, each step's operands are held against `gb_per_s`.
    traffic: Mapping[int, int] | None = None


class Roof(Record):
    gmacs: float
    gb_per_s: float
    basis: Basis
    method: str = Field(description="Where the two rates come from.")


class RooflinePoint(Record):
    step: int
    macs_per_byte: float
    gmacs: float


class RooflineChart(Record):
    roof: Roof | None = Field(description="Null only if there are no points.")
    points: list[RooflinePoint] = Field(description="The steps that multiply, move bytes and have a time.")
    basis: Basis = Field(description="Of the points' times.")
    bytes_of: Literal["main memory traffic", "operands"]


def operands(report: Report, step: StepInfo) -> list[TensorInfo]:
    """The tensors that a step takes from outside itself, and those that it yields."""
    nodes = [report.graph.nodes[at] for at in step.nodes]
    read = {at for node in nodes for at in node.inputs} - {y for node in nodes for y in node.outputs}
    inner = (at for node in nodes for each in node.with_inner() for at in each.inputs)
    read |= {at for at in inner if report.graph.tensors[at].constant}
    return [report.graph.tensors[at] for at in (*read, *(nodes[-1].outputs if nodes else ()))]


def tensor_bytes(tensor: TensorInfo) -> int:
    return math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize


def multiplied_type(report: Report) -> DType:
    """The type of the activations in most of the multiply-accumulates. That of any byte is int8."""
    macs = Counter[str]()
    for node in (each for outer in report.graph.nodes for each in outer.with_inner()):
        if node.macs and not node.regions:
            macs[report.graph.tensors[node.inputs[0]].dtype] += node.macs
    found = np.dtype(max(macs, key=macs.__getitem__, default="float32"))
    return np.dtype("float32" if found.kind == "f" else "int8" if found.itemsize == 1 else "int16")


def roofline(report: Report, run: RunReport, peak: PeakRates | None) -> RooflineChart:
    """Without peak rates, the roof is the best that the run's steps reached."""
    times = {at: step.latency_ms for at, step in enumerate(run.steps[: len(report.steps)]) if step.latency_ms}
    # A step's work and traffic are known only at the bounds.
    if any(run.sizes.get(each.name) != each.high for each in report.ranges):
        times = {}
    traffic = peak.traffic if peak else None
    moved = traffic or {at: sum(map(tensor_bytes, operands(report, report.steps[at]))) for at in times}
    moved = {at: size for at, size in moved.items() if size and at in times}
    points = [
        RooflinePoint(step=at, macs_per_byte=macs / size, gmacs=macs / times[at] / 1e6)
        for at, size in moved.items()
        if (macs := report.steps[at].macs)
    ]
    roof = None
    if points:
        gb_per_s = max(size / times[at] / 1e6 for at, size in moved.items())
        roof = _roof(peak, max(point.gmacs for point in points), gb_per_s, run.basis)
    bytes_of: Literal["main memory traffic", "operands"] = "main memory traffic" if traffic else "operands"
    return RooflineChart(roof=roof, points=points, basis=run.basis, bytes_of=bytes_of)


def _roof(peak: PeakRates | None, gmacs: float, gb_per_s: float, basis: Basis) -> Roof:
    """`gmacs` and `gb_per_s` are the best that the steps reached."""
    if peak is None:
        method = (
            "No peak rates are known for what ran these layers, so the roof is the best rate of arithmetic and "
            "of operands that any of them reached. The true peaks are at least as high."
        )
        return Roof(gmacs=gmacs, gb_per_s=gb_per_s, basis=basis, method=method)
    rates = {"GMAC/s": (peak.gmacs, gmacs), "GB/s": (peak.gb_per_s, gb_per_s)}
    passed = [f"{stated:.3g} {unit}" for unit, (stated, best) in rates.items() if best > stated * _ROUNDING]
    raised = f" A layer passed the {' and '.join(passed)} that this gives, and the roof is raised to it."
    return Roof(
        gmacs=max(peak.gmacs, gmacs),
        gb_per_s=max(peak.gb_per_s, gb_per_s),
        basis="estimated",
        method=peak.method + raised * bool(passed),
    )
