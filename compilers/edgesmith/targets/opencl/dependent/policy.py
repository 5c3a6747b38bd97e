"""Orders work-groups for reuse, and chooses which arrays are kept in the cache and which are streamed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from edgesmith.ir import Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.derived import CachePolicyKernel
from edgesmith.targets.opencl.dependent.patterns import Dataflow
from edgesmith.targets.opencl.kernel import Constant, Kernel, Launch, RegionCall

# Streaming loads are a little slower, so an array is streamed only if it takes this share of the cache, and if
# its kernel has activations of that share to protect.
_LARGE = 1 / 8
# An array counts as read once if its lines are read no more often than this, on average.
_ONCE = 1.25


def with_policies(launches: Sequence[Launch], context: Context) -> list[Launch]:
    cache, kernels = context.hardware.cache_bytes, [launch.kernel for launch in launches]
    flow, parts = Dataflow(kernels, context.buffers), Counter(kernels)
    result, backwards = [], False
    for at, launch in enumerate(launches):
        kernel = launch.kernel
        if parts[kernel] > 1 or isinstance(kernel, RegionCall) or kernel.is_ranged:
            result.append(launch)
            backwards = False
            continue
        # What its producer wrote last is still in the cache, so a consumer starts at that end.
        follows = at > 0 and bool(flow.writes[at - 1] & flow.reads[at])
        held = sum(x.nbytes for x in {*kernel.inputs.values(), *kernel.outputs.values()})
        backwards = follows and not backwards and held > cache / 2 and kernel.groups > 1
        streamed = []
        if held >= _LARGE * cache and held + sum(x.nbytes for x in kernel.constants.values()) > cache:
            spent: dict[str, Tensor | Constant] = dict(kernel.constants)
            spent |= {
                name: x
                for name, x in kernel.inputs.items()
                if flow.is_dead_after(context.buffers.locate(x)[0], at)
            }
            streamed = [name for name, x in spent.items() if _streams(kernel, name, x, context)]
        result.append(
            replace(launch, kernel=CachePolicyKernel(kernel, backwards, streamed))
            if backwards or streamed
            else launch
        )
    return result


def _streams(kernel: Kernel, name: str, array: Tensor | Constant, context: Context) -> bool:
    """Whether the array is large and read about once, estimated from the middle work-group's accesses."""
    if array.dtype != FLOAT or context.options.float16:
        return False
    if array.nbytes < _LARGE * context.hardware.cache_bytes:
        return False
    per_line = context.hardware.cache_line_bytes // FLOAT.itemsize
    accesses = [access for access in kernel.accesses(kernel.groups // 2) if access.name == name]
    lines = sum(
        int(((access.stops - 1) // per_line - access.starts // per_line + 1).sum()) for access in accesses
    )
    return lines * kernel.groups <= _ONCE * array.size / per_line
