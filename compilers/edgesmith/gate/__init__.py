"""The CI gate: holds a model's builds to a budget."""

from edgesmith.gate.budget import Budget, Entry, read_budget, read_limits
from edgesmith.gate.figures import Baseline, Figures, read_baseline
from edgesmith.gate.limits import Limits
from edgesmith.gate.local import check, measure_here, name_of
from edgesmith.gate.verdict import Finding, Verdict, hold, judge

__all__ = [
    "Baseline",
    "Budget",
    "Entry",
    "Figures",
    "Finding",
    "Limits",
    "Verdict",
    "check",
    "hold",
    "judge",
    "measure_here",
    "name_of",
    "read_baseline",
    "read_budget",
    "read_limits",
]
