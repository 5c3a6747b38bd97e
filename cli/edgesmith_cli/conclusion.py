"""The last lines of `compile` and `run`: the verdict on the output, the limit, and what to change."""

from edgesmith.console import say
from edgesmith.report.models import Report, RunReport


def print_conclusion(report: Report | RunReport) -> None:
    fidelity, advice = report.fidelity, report.advice
    if advice is None:
        return
    say(f"\nWhat limits it: {advice.limit}")
    if fidelity:
        say(f"Warning: {fidelity.message}" if fidelity.verdict == "far" else fidelity.message)
    for change in advice.changes:
        say(f"{change.title}: compile {change.flags}\n  Expect {change.expected} ({change.gain.basis}).")
    if not advice.changes:
        say("No option is expected to gain much.")
