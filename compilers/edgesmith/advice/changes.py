"""Gathers the changes that a build could take, and ranks them by their estimated gains."""

import logging
from collections.abc import Iterator
from itertools import starmap

from edgesmith.advice import precision, stand_ins
from edgesmith.advice.pricing import estimate_ms
from edgesmith.errors import OptionError
from edgesmith.ir import Graph
from edgesmith.options import CompileOptions
from edgesmith.report.advice import Advice, Change, Gain
from edgesmith.report.limits import estimated_step_ms, ram_bytes, what_limits
from edgesmith.report.models import Report
from edgesmith.targets.base import Hardware, Target

log = logging.getLogger(__name__)

MOST_CHANGES = 2
# The least factors that are worth a new build, and the most time that may be given for memory.
LEAST_SPEED_UP, LEAST_SHRINKING, MOST_SLOWDOWN = 1.15, 1.4, 1.15
# Memory must shrink by this power of a speed-up to rank beside it.
_MEMORY_POWER = 4


def with_advice(
    report: Report, graph: Graph, options: CompileOptions, target: Target[Hardware], in_int8: precision.Draft
) -> Report:
    notes, found = report.notes, []
    if report.fidelity and report.fidelity.verdict == "far":
        # Any other change would only make a wrong answer faster.
        found = [precision.restoring(report, options)]
    else:
        try:
            found = _ranked(report, graph, options, target, in_int8)
        except Exception as error:  # the bundle is sound, whatever a cost model makes of a build that is not
            log.debug("The gains could not be estimated", exc_info=True)
            notes = [*notes, f"No change is advised, since estimating the gains failed: {error!r}."]
    changes = [_with_control(change, options) for change in found if _is_allowed(change, options)]
    advice = Advice(limit=what_limits(report), changes=changes[:MOST_CHANGES])
    return report.model_copy(update={"advice": advice, "notes": notes})


def _ranked(
    report: Report, graph: Graph, options: CompileOptions, target: Target[Hardware], in_int8: precision.Draft
) -> list[Change]:
    if not options.optimize:
        return [_optimising(report, graph, options, target)]
    found = [
        *precision.narrowing(report, graph, options, target, in_int8),
        *_ram_plans(report, options),
        *target.changes(graph, options, report),
    ]
    return sorted(filter(_is_worthwhile, found), key=_worth, reverse=True)


def _with_control(change: Change, options: CompileOptions) -> Change:
    """The studio labels a control with the title of its option."""

    def control(name: str, value: object) -> str:
        title = type(options).model_fields[name].title or name.replace("_", " ").capitalize()
        return f"{title}: {'on' if value is True else value or 'none'}"

    return change.model_copy(update={"control": ", ".join(starmap(control, change.options.items()))})


def _is_allowed(change: Change, options: CompileOptions) -> bool:
    """Whether it is a change at all, and the target's options model takes it beside the other options."""
    try:
        return options.parse(dict(options) | change.options) != options
    except OptionError:
        return False


def _shrinking(gain: Gain) -> float:
    return max(gain.ram or 1, gain.flash or 1)


def _is_worthwhile(change: Change) -> bool:
    speed_up = change.gain.time or 1
    is_smaller = _shrinking(change.gain) >= LEAST_SHRINKING
    return speed_up >= LEAST_SPEED_UP or (is_smaller and speed_up * MOST_SLOWDOWN >= 1)


def _worth(change: Change) -> float:
    return float((change.gain.time or 1) * _shrinking(change.gain) ** (1 / _MEMORY_POWER))


def _optimising(report: Report, graph: Graph, options: CompileOptions, target: Target[Hardware]) -> Change:
    loads = stand_ins.merged(stand_ins.workloads(graph), options.pins)
    times, ms = (
        estimated_step_ms(report),
        estimate_ms(loads, options.model_copy(update={"optimize": True}), target),
    )
    gain = Gain(time=sum(times) / ms if times and ms else None)
    caveat = "" if str(gain) else "tuned kernels in place of plain loops"
    return Change.of("Optimise it", "without -O0", gain, caveat, optimize=True)


def _ram_plans(report: Report, options: CompileOptions) -> Iterator[Change]:
    """Other points of the trade-off: a faster one under a budget, and else a much smaller one that is as fast."""
    memory, points = report.memory, report.trade_off
    now = next((point for point in points if point.chosen), None)
    # The points leave out an accelerator's own memories, and say nothing of named regions.
    if now is None or memory.regions or ram_bytes(report) > memory.arena_bytes:
        return
    if options.flash:  # another plan has other code
        return
    bound = 1 if options.ram else now.relative_time
    quick = [point for point in points if point.relative_time <= bound * 1.05]
    best = min(quick, key=lambda point: point.arena_bytes, default=now)
    if best is now or not (best.arena_bytes and best.relative_time):
        return
    size = best.arena_bytes
    gain = Gain(time=now.relative_time / best.relative_time, ram=now.arena_bytes / size)
    title = "Allow more RAM" if size > now.arena_bytes else "Split the largest layers"
    yield Change.of(title, f"with --ram {size}", gain, ram=size)
