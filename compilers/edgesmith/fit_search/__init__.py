"""Finds the hardware, the precision and the RAM plan with which a model meets a budget."""

from edgesmith.fit_search.parts import MOST_PARTS, Choice, Part, find_parts, with_targets
from edgesmith.fit_search.precisions import FitOptions
from edgesmith.fit_search.report import FitReport, FitRow
from edgesmith.fit_search.search import fit, require_judgeable, search

__all__ = [
    "MOST_PARTS",
    "Choice",
    "FitOptions",
    "FitReport",
    "FitRow",
    "Part",
    "find_parts",
    "fit",
    "require_judgeable",
    "search",
    "with_targets",
]
