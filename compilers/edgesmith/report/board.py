"""Reads what a bundle's self-test printed on the user's own board, as a measured run."""

import re
import statistics
from collections import defaultdict

from edgesmith.errors import DataError
from edgesmith.report.limits import concluded
from edgesmith.report.models import Report, RunReport, StepInfo, StepTime
from edgesmith.report.overheads import split_partitions

# Terminals and loggers put times, tags and colours around each line.
_LINE = re.compile(r"edgesmith (begin|board|hz|run|step|end) ([^\r\n\x1b]*)")
_TICKS = re.compile(r"\d{1,10}")


def read_board_log(text: str, report: Report) -> RunReport:
    """Of several self-tests in one log, the last counts."""
    fields: dict[str, list[str]] = defaultdict(list)
    for key, value in _LINE.findall(text):
        if key == "begin":
            fields.clear()
        fields[key].append(value.strip())
    _check(fields, text.rpartition("edgesmith begin")[2], report)
    (rate, *_), runs = _ticks(fields["hz"]), _ticks(fields["run"])
    steps, groups = _ticks(fields["step"]) if report.steps else [], _step_groups(report)
    if not rate or not statistics.median(runs):
        raise DataError("The log's timer did not advance. Start it before the self-test, or use a finer one.")
    if len(steps) != len(groups):
        raise DataError(f"The log times {len(steps)} of {len(groups)} steps: some of its lines were lost.")
    timed = [
        StepTime(name=step.name, op=step.op, latency_ms=0 if at else 1e3 * ticks / rate, counters={})
        for group, ticks in zip(groups, steps, strict=True)
        for at, step in enumerate(group)
    ]
    run = RunReport(
        target=report.target,
        device=(fields["board"] or ["An unnamed board"])[0][:100],
        latency_ms=1e3 * statistics.median(runs) / rate,
        basis="measured",
        method=f"Imported from the self-test's log: the median of {len(runs)} runs after one to warm up, by the "
        f"board's own timer at {rate:,} Hz. Steps were timed in one more run."
        + " A partition's layers are timed as one."
        * (len(groups) < len(report.steps)),
        counters={},
        samples=1,
        repeat=len(runs),
        steps=split_partitions(report, timed),
    )
    return concluded(report, run)


def _step_groups(report: Report) -> list[list[StepInfo]]:
    """The report's steps that each timed step of the self-test covers. It times a partition as a whole."""
    inner = report.placement.inner_steps if report.placement else set()
    groups: list[list[StepInfo]] = []
    for at, step in enumerate(report.steps):
        if at not in inner:
            groups.append([])
        groups[-1].append(step)
    return groups


def _check(fields: dict[str, list[str]], text: str, report: Report) -> None:
    if not report.self_test_id:
        raise DataError(
            f"This {report.target} bundle has no self-test with hooks. Time it with `edgesmith run`."
        )
    if not fields["begin"]:
        raise DataError(
            'The log has no line "edgesmith begin". Capture all that the self-test prints, as UTF-8.'
        )
    if fields["begin"] != [report.self_test_id]:
        raise DataError(
            f"The log is from another build ({fields['begin'][0][:16]}, not {report.self_test_id}). "
            "Run this bundle's self-test on the board."
        )
    if not fields["end"]:
        raise DataError('The log stops before the line "edgesmith end": the self-test did not finish.')
    if fields["end"][0] != "passed":
        raise DataError("The self-test failed on the board, so its times do not count.")
    if "the device failed a partition" in text:
        raise DataError("The accelerator failed a partition on the board, so the times are not this build's.")
    if not fields["hz"]:
        raise DataError("The log has no times. Define ES_TIMER and ES_TIMER_HZ in the self-test's hooks.")


def _ticks(values: list[str]) -> list[int]:
    if not values or not all(map(_TICKS.fullmatch, values)):
        raise DataError("The log's times are damaged: some are missing or are not whole numbers.")
    return [int(value) for value in values]
