"""Pairs short kernels that follow each other, so that NVIDIA's GPUs run both in one launch.

Its driver takes about 5 microseconds to queue a launch, which is longer than many kernels run. In a relay, the second
kernel's work-groups come after the first's, and wait until those have all ended. That needs no two groups to run at
once, but it does need them to start in order, as NVIDIA's do. Any other device launches the two kernels in turn.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import CachePolicyKernel
from edgesmith.targets.opencl.hardware import REGISTER_FILE, OpenClHardware
from edgesmith.targets.opencl.kernel import Kernel, Launch

RELAY = Path(__file__).with_name("relay.cl")
# With more MACs than this on each compute unit, a kernel runs for longer than the next takes to queue.
_SHORT_MACS = 300_000


def with_relays(launches: Sequence[Launch], context: Context) -> list[Launch]:
    result = list(launches)
    for at in range(len(result) - 1) if context.hardware.mma and context.saves_launches else ():
        if not (at and result[at - 1].relays) and _can_relay(result[at : at + 2], context):
            result[at] = replace(result[at], relays=True)
    return result


def resident_groups(kernels: Sequence[Kernel], hardware: OpenClHardware) -> int:
    """How many of a relay's work-groups run at once. They get the larger size and more registers of the two kernels."""
    registers = max(x.items for x in kernels) * max(x.registers for x in kernels)
    local_bytes = max(1, *(x.local_bytes for x in kernels))
    return min(REGISTER_FILE // registers, 4 * hardware.local_bytes // local_bytes) * hardware.compute_units


def _can_relay(pair: Sequence[Launch], context: Context) -> bool:
    """Each kernel's work-groups must all fit at once. With ranges, that is in the shortest run."""
    kernels, hardware = [launch.kernel for launch in pair], context.hardware
    # A streaming load may be moved ahead of the wait.
    if any(x.pipe or isinstance(x, CachePolicyKernel) for x in kernels):
        return False
    if any(len(launch.groups) != launch.kernel.groups for launch in pair):
        return False
    groups = {x: x.fewest_groups(context) for x in kernels}
    if not any(groups.values()):  # the host judges them when they run, if one needs the other
        return not set(kernels[0].outputs.values()).isdisjoint(kernels[1].inputs.values())
    is_short = any(x.macs * groups[x] <= _SHORT_MACS * hardware.compute_units * x.groups for x in kernels)
    return is_short and all(0 < count <= resident_groups(kernels, hardware) for count in groups.values())
