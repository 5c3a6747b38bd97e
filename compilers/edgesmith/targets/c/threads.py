"""What more threads would gain, from the steps of a build on one."""

import math
from collections.abc import Iterator

import numpy as np

from edgesmith.options import CompileOptions
from edgesmith.report.advice import Change, Gain
from edgesmith.report.models import Report, StepInfo
from edgesmith.schedule.block import MachineModel

# Less is not worth another core, and is soon lost in waking it.
_LEAST_SPEED_UP = 1.5


def shared_cycles(cycles: float, rows: int, output_bytes: int, cores: int, machine: MachineModel) -> float:
    """As the scheduler prices a layer whose rows the cores share, if that pays. One row is split by channels."""
    share = math.ceil(rows / cores) / rows if rows > 1 else 1 / cores
    overhead = machine.join_cycles + output_bytes / cores / machine.share_bytes_per_cycle
    return min(cycles, cycles * share + overhead)


def more_threads(
    report: Report, options: CompileOptions, cores: int, machine: MachineModel
) -> Iterator[Change]:
    """Nothing under a budget, which each thread's scratch and code might break."""
    if options.threads > 1 or cores == 1 or options.has_budget or report.memory.regions:
        return
    if after := sum(_step_cycles(report, step, cores, machine) for step in report.steps):
        gain = Gain(time=sum(step.estimated_cycles or 0 for step in report.steps) / after)
        if (gain.time or 0) < _LEAST_SPEED_UP:
            return
        title, caveat = f"Run it on {cores} threads", "if the device has that many free"
        yield Change.of(title, f"with --threads {cores}", gain, caveat, threads=cores)


def _step_cycles(report: Report, step: StepInfo, cores: int, machine: MachineModel) -> float:
    cycles, nodes = step.estimated_cycles or 0, [report.graph.nodes[at] for at in step.nodes]
    if not nodes or any(node.regions for node in nodes):
        return cycles
    y = report.graph.tensors[nodes[-1].output]
    rows = next((size for size in y.shape[:-1] if size > 1), 1)
    if rows == 1 and not step.macs:
        return cycles
    return shared_cycles(cycles, rows, math.prod(y.shape) * np.dtype(y.dtype).itemsize, cores, machine)
