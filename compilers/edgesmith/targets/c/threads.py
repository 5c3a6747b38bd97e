"""What more threads would gain, by the blocks into which the scheduler could split each kernel."""

from collections.abc import Callable, Iterator

from edgesmith.codegen.kernel import Kernel
from edgesmith.options import CompileOptions
from edgesmith.report.advice import Change, Gain
from edgesmith.report.models import Report
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.schedule.builder import splits_by_channels

# Less is not worth another core, and is soon lost in waking it.
_LEAST_SPEED_UP = 1.5
# A shorter run, counted in joins, is too short for the estimate to tell a gain from a loss.
_LEAST_JOINS = 50


def shared_cycles(kernel: Kernel, machine: MachineModel, price: Callable[[Block[Kernel]], float]) -> float:
    """Of a layer on the machine's cores, if sharing it pays."""
    layer, cores = kernel.layer, machine.cores
    whole = price(Block((kernel,), layer.rows))
    if cores == 1:
        return whole
    shared = whole
    if kernel.divides:
        shared = price(Block((kernel,), layer.rows, parts=cores))
    elif kernel.tiles and layer.rows > 1:
        shared = price(Block((kernel,), -(-layer.rows // cores)))
    elif splits_by_channels(layer.head, lambda _: kernel, machine):
        shared = whole / cores + machine.join_cycles
    return min(whole, shared) + machine.call_cycles


def more_threads(
    report: Report, options: CompileOptions, machine: MachineModel, time_on: Callable[[int], float]
) -> Iterator[Change]:
    """Nothing under a budget, which each thread's scratch and code might break."""
    cores = machine.cores
    if options.threads > 1 or cores == 1 or options.has_budget or report.memory.regions:
        return
    if sum(step.estimated_cycles or 0 for step in report.steps) <= _LEAST_JOINS * machine.join_cycles:
        return
    if (speed_up := time_on(1) / (time_on(cores) or 1)) >= _LEAST_SPEED_UP:
        title, caveat = f"Run it on {cores} threads", "if the device has that many free"
        yield Change.of(title, f"with --threads {cores}", Gain(time=speed_up), caveat, threads=cores)
