"""The CI gate: holds a model's builds to a budget."""

from edgesmith.gate.budget import Budget, Entry, read_budget
from edgesmith.gate.figures import Baseline, Figures, read_baseline
from edgesmith.gate.local import check, measure_here, name_of
from edgesmith.gate.verdict import Verdict, judge

__all__ = [
    "Baseline",
    "Budget",
    "Entry",
    "Figures",
    "Verdict",
    "check",
    "judge",
    "measure_here",
    "name_of",
    "read_baseline",
    "read_budget",
]
