"""Which builds a search makes: all that could be the answer, and enough of the others to draw the front."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from edgesmith.api import Source
from edgesmith.datasets import Data
from edgesmith.errors import OptionError, UnsupportedError
from edgesmith.fit_search.parts import FURTHER_CLASSES, Description, Part, find_parts, with_targets
from edgesmith.fit_search.precisions import FitOptions, Precision, Preparer, Scoring
from edgesmith.fit_search.report import FitReport, fit_report, rank
from edgesmith.fit_search.trials import Trials
from edgesmith.gate import Figures, Finding, Limits, hold, read_limits
from edgesmith.report.limits import HOST

# Each takes a quantisation of its own.
MOST_MIXED = 3
# A wider type can be faster than a narrower one, but not by this factor.
HOPELESS = 10


def fit(
    model: Source,
    budget: Limits | Mapping[str, Any] | str | PathLike[str],
    data: Data | None = None,
    *,
    calibration: Data | None = None,
    targets: Sequence[str] = (),
    hardware: Sequence[Description] = (),
    exhaustive: bool = False,
    **options: Any,
) -> FitReport:
    """Searches hardware, precisions and RAM plans for the smallest part on which the model meets the budget.

    The budget is a file, or limits such as `{"ram": "64K", "latency": "20 ms"}`. Accuracy is counted on `data`, which
    also calibrates unless there is `calibration`. The options are those of `load`, and `data_options`.
    `compile(model, row.target, **row.options)` builds a row; a quantised one needs `calibration` too, and a
    mixed one has any other `data` as its `validation`.
    """
    if not isinstance(budget, Limits):
        budget = Limits.parse(dict(budget)) if isinstance(budget, Mapping) else read_limits(budget)
    parts = find_parts(with_targets(targets, hardware))
    return search(model, budget, parts, FitOptions.parse(options), data, calibration, exhaustive)


def require_judgeable(limits: Limits, has_data: bool) -> None:
    if not limits.stated:
        raise OptionError("The budget sets no limit. Give one on latency, RAM, flash or accuracy.")
    if (limits.accuracy is not None or limits.metric) and not has_data:
        raise OptionError("Accuracy is counted on data, and the search has none. Give it labelled samples.")


def search(
    model: Source,
    limits: Limits,
    parts: Sequence[Part],
    options: FitOptions,
    data: Data | None,
    calibration: Data | None,
    exhaustive: bool,
) -> FitReport:
    """`parts` are in order of size."""
    data, calibration = (
        (calibration if data is None else data),
        (data if calibration is None else calibration),
    )
    require_judgeable(limits, data is not None)
    scoring = None if data is None else Scoring(data, options.data_options, limits.metric)
    preparer = Preparer(model, options, calibration, scoring)
    precisions, notes = preparer.uniform()
    trials = Trials(parts, limits, scoring)
    if exhaustive:
        for part in parts:
            _try_in_full(trials, part, precisions, whole_curve=True)
    else:
        _ascend(trials, parts, precisions, limits)
    notes += _try_mixed(trials, parts, precisions, preparer, limits)
    if trials.rows:
        _try_in_full(trials, parts[min(trials.rows, key=rank).part], precisions, whole_curve=False)
    if not trials.rows:
        reasons = " ".join(map(str, trials.skipped[:3]))
        raise UnsupportedError(f"None of the hardware can take the model. {reasons}")
    if counted := precisions[-1].evaluation:
        reused = ", which also calibrated the quantised builds" * (
            data is calibration and len(precisions) > 1
        )
        notes += [
            f"Accuracy was counted on {counted.samples:,} samples{reused}: once for each precision, on this "
            "machine. Integer results are the same on every target but nnapi, which is counted by itself. Float "
            "results can differ in their last bits.",
            *counted.notes,
        ]
    if any(row.is_mixed for row in trials.rows):
        notes.append("A mixed row's layers were chosen on those samples, so check its accuracy on others.")
    return fit_report(precisions[0].prepared.model.name, limits, trials.rows, trials.skipped, notes)


def _try_in_full(trials: Trials, part: Part, precisions: Sequence[Precision], whole_curve: bool) -> None:
    for precision in precisions:
        trials.nearest(part, precision)
        trials.vary_ram(part, precision, whole_curve)


def _ascend(trials: Trials, parts: Sequence[Part], precisions: Sequence[Precision], limits: Limits) -> None:
    """Until a part is enough, tries every precision that is accurate enough. Then goes on more thinly."""
    misses = {each: miss for each in precisions if (miss := _accuracy_miss(each, limits))}
    is_reachable = len(misses) < len(precisions)
    if not is_reachable:
        # The nearest build then has the best accuracy, and meets the other limits.
        best = max(precision.merit for precision in precisions)
        misses = {each: miss for each, miss in misses.items() if each.merit < best}
    usable = [each for each in precisions if each not in misses]
    gaining = [each for at, each in enumerate(usable) if all(each.merit > x.merit for x in usable[:at])]

    enough: Part | None = None
    for part in parts:
        smaller, is_hopeless = enough, False
        for precision in precisions:
            if smaller and not part.is_named and part.size.level > smaller.size.level + FURTHER_CLASSES:
                trials.skip(part, precision, f"A far smaller part is enough: {smaller}.")
            elif precision in misses:
                trials.skip(part, precision, f"It is not accurate enough: {misses[precision].message}")
            elif smaller and precision not in gaining:
                trials.skip(part, precision, "A smaller part is enough, and a narrower type is as accurate.")
            elif is_hopeless:
                trials.skip(part, precision, f"A narrower type takes over {HOPELESS} times the time allowed.")
            elif row := trials.nearest(part, precision):
                is_hopeless = any(map(_is_hopeless, row.misses))
                if not row.caution and all(x.check == "accuracy" and not is_reachable for x in row.misses):
                    enough = enough or part


def _is_hopeless(miss: Finding) -> bool:
    return miss.check == "latency" and (miss.value or 0) > HOPELESS * (miss.limit or 0)


def _try_mixed(
    trials: Trials, parts: Sequence[Part], precisions: Sequence[Precision], preparer: Preparer, limits: Limits
) -> list[str]:
    """Where int8 misses only the accuracy, up to the smallest part that fits without mixing. Returns notes."""
    narrowest, widest = precisions[0], precisions[-1]
    score = widest.evaluation.score if widest.evaluation else None
    if not (score and limits.accuracy is not None and narrowest.name == "int8"):
        return []
    if _accuracy_miss(widest, limits) or not _accuracy_miss(narrowest, limits):
        return []
    last = min((row.part for row in trials.rows if row.meets), default=len(parts))
    tried = 0
    for part in parts[: last + 1]:
        bound = trials.nearest(part, narrowest)
        if bound is None or any(miss.check != "accuracy" for miss in bound.misses):
            continue
        if tried == MOST_MIXED:
            return [f"Mixed precision is chosen anew for each part, and was not tried from {part} on."]
        tried += 1
        if (row := trials.nearest(part, preparer.mixed(part, score, limits.accuracy))) and row.meets:
            break
    return []


def _accuracy_miss(precision: Precision, limits: Limits) -> Finding | None:
    if limits.accuracy is None or not (counted := precision.evaluation):
        return None
    figures = Figures(target=HOST).scored(counted.accuracy, counted.samples, counted.score, counted.notes)
    (finding,) = (each for each in hold(precision.name, limits, figures) if each.check == "accuracy")
    if finding.value is None:
        raise OptionError(finding.message)
    return None if finding.passed else finding
