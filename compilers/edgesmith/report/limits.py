"""A build's headline figures, and a sentence on what limits it."""

from collections import Counter

from edgesmith.report.advice import Advice
from edgesmith.report.models import Report, RunReport, StepInfo, StepTime
from edgesmith.report.overheads import PARTITION, overheads
from edgesmith.report.sections import BuildSection

HOST = "cpu"
# Below this share of the time or the work, a cause is not called the limit.
_LARGE = 0.4
# The end of a longer name says most.
_LONGEST_NAME = 60
_OPERATORS_NAMED = 3


def ram_bytes(report: Report) -> int:
    """The arena, and what the build uses of an accelerator's own memories."""
    return report.memory.arena_bytes + sum(each.device_ram_bytes() for each in report.sections(BuildSection))


def flash_bytes(report: Report) -> int:
    size = report.memory.code_bytes + report.memory.weights_bytes
    if report.placement and report.placement.device_code_bytes is None:
        # This report counts the host's code alone, but the device's program is in flash too.
        size += sum(each.device_program_bytes() for each in report.sections(BuildSection))
    return size


def offloaded_share(report: Report) -> float | None:
    """The share of the multiply-accumulates that is off the CPU; that of the nodes, in a model that has none."""
    if report.target == HOST:
        return None
    weights = [part.macs if report.macs else len(part.nodes) for part in report.partitions]
    taken = sum(
        weight for part, weight in zip(report.partitions, weights, strict=True) if part.device != HOST
    )
    return taken / (sum(weights) or 1)


def host_steps(report: Report) -> list[int]:
    """The indices of the steps that the CPU runs."""
    hosted = {node for part in report.partitions if part.device == HOST for node in part.nodes}
    return [at for at, step in enumerate(report.steps) if hosted.intersection(step.nodes)]


def estimated_step_ms(report: Report) -> list[float]:
    """By the target's cost model. Empty if it has none."""
    if report.placement:
        return report.placement.step_ms
    clock_mhz = report.hardware.get("clock_mhz")
    cycles = [step.estimated_cycles or 0 for step in report.steps]
    return [each / (clock_mhz * 1e3) for each in cycles] if clock_mhz and any(cycles) else []


def concluded(report: Report, run: RunReport) -> RunReport:
    """The run with its build's verdict and changes, and with the limit that its own times show."""
    advice = Advice(limit=what_limits(report, run), changes=report.advice.changes if report.advice else [])
    return run.model_copy(update={"fidelity": report.fidelity, "advice": advice})


def what_limits(report: Report, run: RunReport | None = None) -> str:
    """One sentence on the bottleneck: by a run's times, or else estimated ones, or else multiply-accumulates."""
    if run and len(run.steps) >= len(report.steps) and any(step.latency_ms for step in run.steps):
        costs, measure = [step.latency_ms for step in run.steps], "time"
    elif any(estimated := estimated_step_ms(report)):
        costs, measure = estimated, "estimated time"
    else:
        costs, measure = [float(step.macs) for step in report.steps], "multiply-accumulates"
    if not sum(costs):
        return "It does no multiply-accumulates; a run will show where the time goes."
    total = sum(costs)
    shares = [cost / total for cost in costs]
    count = len(report.steps)
    return (
        _own_choice(report)
        or _host_work(report, shares, measure)
        or _overhead(report, run, 1 - sum(shares[:count]))
        or _memory_bound(run, shares)
        or _largest(report, shares[:count], measure)
    )


def _own_choice(report: Report) -> str | None:
    """An option that costs more than any one layer does."""
    if not report.options.get("optimize", True):
        return "It is the unoptimised baseline, in which every layer is a plain scalar loop."
    slowdown = next((point.relative_time for point in report.trade_off if point.chosen), 1)
    if slowdown * (1 - _LARGE) < 1 or not (report.options.get("ram") or report.memory.regions):
        return None
    return f"Fitting the RAM makes it take {slowdown:.1f} times as long as the fastest plan (estimated)."


def _name(step: StepInfo | StepTime) -> str:
    """TFLite joins the names of the nodes that it fused with semicolons."""
    name = step.name.partition(";")[0]
    return f'"{name}"' if len(name) <= _LONGEST_NAME else f'"…{name[-_LONGEST_NAME:]}"'


def _operator(op: str) -> str:
    """A step names every operator that it fuses."""
    first, *others = op.split(" + ")
    return op if len(others) < _OPERATORS_NAMED else f"{first} (fused with {len(others)} more)"


def _overhead(report: Report, run: RunReport | None, share: float) -> str | None:
    if share < _LARGE:
        return None
    rows = overheads(report, run)
    if rows[0].op == PARTITION:
        return f"{share:.0%} of the time is in {report.target} partitions, each of which the board timed as a whole."
    kinds = "Launches and transfers" if len({row.op for row in rows}) > 1 else "Launches"
    return f"{kinds} take {share:.0%} of the time, whatever the layers do."


def _host_work(report: Report, shares: list[float], measure: str) -> str | None:
    if report.target == HOST:
        return None
    steps = host_steps(report)
    share = sum(shares[at] for at in steps)
    if share < _LARGE:
        return None
    step = report.steps[max(steps, key=shares.__getitem__)]
    placed = report.placement.nodes if report.placement else []
    reason = next((node.reason for node in placed if node.node in step.nodes), step.reason)
    # Any further sentence is advice, which the report gives apart.
    because = f": {reason.partition('. ')[0].rstrip('.')}" if reason else ""
    return f"{share:.0%} of the {measure} stays on the CPU, most of all {_operator(step.op)} {_name(step)}{because}."


def _memory_bound(run: RunReport | None, shares: list[float]) -> str | None:
    if run is None or len(run.steps) != len(shares):
        return None
    bound = [at for at, step in enumerate(run.steps) if step.roofline and step.roofline.bound == "memory"]
    share = sum(shares[at] for at in bound)
    if share < _LARGE:
        return None
    step = run.steps[max(bound, key=shares.__getitem__)]
    return (
        f"Memory traffic bounds {share:.0%} of the time, most of all in {_operator(step.op)} {_name(step)}."
    )


def _largest(report: Report, shares: list[float], measure: str) -> str:
    top = max(range(len(shares)), key=shares.__getitem__)
    step = report.steps[top]
    by_operator: Counter[str] = Counter()
    for each, share in zip(report.steps, shares, strict=True):
        by_operator[each.op] += share  # type: ignore[assignment]
    op, total = by_operator.most_common(1)[0]
    count = sum(each.op == op for each in report.steps)
    if shares[top] >= _LARGE or count == 1:
        return (
            f"{_operator(step.op)} {_name(step)} takes {shares[top]:.0%} of the {measure}{_as_loops(step)}."
        )
    return (
        f"{count} {_operator(op)} steps take {total:.0%} of the {measure}; "
        f"the largest single step is {_name(step)}, with {shares[top]:.0%}."
    )


def _as_loops(step: StepInfo) -> str:
    """A step's reason ends with why its product has no tuned kernel."""
    if not (step.macs and step.kernel.startswith("loops")):
        return ""
    why = step.reason.rstrip(".").rpartition(". ")[2]
    return ", as plain loops" + f" ({why})" * (" takes " in why)
