"""Orders work-groups for reuse, and chooses which arrays are kept in the cache and which are streamed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from edgesmith.ir import Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import Policy
from edgesmith.targets.opencl.dependent.patterns import Flow
from edgesmith.targets.opencl.kernel import Constant, Kernel, Launch

# The shares of the cache from which weights, and activations, displace enough to be worth streaming.
_LARGE_WEIGHTS, _LARGE_ACTIVATION = 1 / 8, 1 / 2
# An array counts as read once if its lines are read no more often than this, on average.
_ONCE = 1.25


def with_policies(launches: Sequence[Launch], context: Context) -> list[Launch]:
    cache, kernels = context.hardware.cache_bytes, [launch.kernel for launch in launches]
    flow, parts = Flow(kernels, context.buffers), Counter(kernels)
    # Weights that all fit stay in the cache from one run to the next.
    crowded = sum(x.nbytes for kernel in parts for x in kernel.constants.values()) > cache
    result, backwards = [], False
    for at, launch in enumerate(launches):
        kernel = launch.kernel
        if parts[kernel] > 1:
            result.append(launch)
            backwards = False
            continue
        # What its producer wrote last is still in the cache, so a consumer starts at that end.
        follows = at > 0 and bool(flow.writes[at - 1] & flow.reads[at])
        held = sum(x.nbytes for x in {*kernel.inputs.values(), *kernel.outputs.values()})
        backwards = follows and not backwards and held > cache / 2 and kernel.groups > 1
        large: dict[str, Tensor | Constant] = {
            name: x for name, x in kernel.constants.items() if crowded and x.nbytes >= _LARGE_WEIGHTS * cache
        }
        for name, x in kernel.inputs.items():
            if x.nbytes >= _LARGE_ACTIVATION * cache and flow.is_dead_after(context.buffers.locate(x)[0], at):
                large[name] = x
        streamed = [name for name, x in large.items() if _streams(kernel, name, x, context)]
        result.append(
            replace(launch, kernel=Policy(kernel, backwards, streamed)) if backwards or streamed else launch
        )
    return result


def _streams(kernel: Kernel, name: str, array: Tensor | Constant, context: Context) -> bool:
    """Judged by the middle work-group. CPUs ignore the hint on ordinary memory."""
    if context.hardware.kind == "cpu" or array.dtype != FLOAT or context.options.float16:
        return False
    per_line = context.hardware.cache_line_bytes // FLOAT.itemsize
    touches = [touch for touch in kernel.touches(kernel.groups // 2) if touch.name == name]
    lines = sum(
        int(((touch.stops - 1) // per_line - touch.starts // per_line + 1).sum()) for touch in touches
    )
    return lines * kernel.groups <= _ONCE * array.size / per_line
