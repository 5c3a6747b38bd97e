"""Runs a model on many TTA machines, to show what a change of hardware buys."""

import logging
from dataclasses import replace
from typing import Any

from edgesmith.api import Source, prepare
from edgesmith.bundle import Bundle
from edgesmith.datasets import Data
from edgesmith.errors import BudgetError, OptionError, UnsupportedError
from edgesmith.options import CompileOptions
from edgesmith.report.tta import SweepPoint, SweepReport
from edgesmith.targets.hybrid.timing import placement_of
from edgesmith.targets.tta.hardware import TtaHardware
from edgesmith.targets.tta.machine import MachineError
from edgesmith.targets.tta.plan.rules import refusal
from edgesmith.targets.tta.sweep import SweepRequest, changed, pareto_front
from edgesmith.targets.tta.target import TtaTarget

log = logging.getLogger(__name__)


def explore(
    model: Source, request: SweepRequest, *, calibration: Data | None = None, **options: Any
) -> SweepReport:
    """Compiles and simulates the model for each machine. The option `hardware` is the one that they vary."""
    # Every machine is given all that it can take, or the slow ones would look fast.
    parsed, target = CompileOptions.parse(options | {"partitioner": "greedy"}), TtaTarget()
    base = target.hardware(parsed.hardware)
    if base.adf is not None:
        raise OptionError("An ADF cannot be varied. Sweep from a preset, or from a JSON or TOML description.")
    _, graph, job, _ = prepare(model, parsed, calibration)
    if all(refusal(node, TtaHardware()) for node in graph.nodes):
        raise UnsupportedError(
            f"No node of {job.model} can run on a TTA. If it is float, add --quantize int8."
        )

    def tried(changes: dict[str, int]) -> SweepPoint:
        description = changed(base, changes)
        memory = base.model_copy(update=changes).data_bytes
        point = SweepPoint(changes=changes, lanes=description["lanes"], memory_bytes=memory)
        own = replace(job, options=parsed.model_copy(update={"hardware": description}))
        try:
            bundle = Bundle(target.compile(graph, own))
        except (MachineError, OptionError, BudgetError) as error:
            return point.model_copy(update={"error": str(error)})
        run = bundle.measure(bundle.seeded_inputs(), 1).report
        figures = {
            "cycles": run.counters["cycles"],
            "stall_cycles": run.counters["stall_cycles"],
            "latency_ms": run.latency_ms,
            "offloaded_share": placement_of(bundle.report).offloaded_share,
        }
        return point.model_copy(update=figures)

    machines, points = request.combinations(), []
    for number, changes in enumerate(machines, 1):
        points.append(point := tried(changes))
        log.info(
            "Machine %d of %d, %s: %s",
            number,
            len(machines),
            changes,
            point.error or f"{point.cycles:,} cycles",
        )
    front = pareto_front(points)
    return SweepReport(
        model=job.model,
        hardware=base.model_dump(mode="json"),
        points=[point.model_copy(update={"on_front": at in front}) for at, point in enumerate(points)],
        front=front,
    )
