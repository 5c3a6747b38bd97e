"""Chooses which pairs of kernels to fuse.

A convolution, a max pool, a split sum or Winograd's output transform is joined to its only reader: a depthwise
convolution, a pool, a reduction over the image or Winograd's input transform.
"""

from collections.abc import Mapping, Sequence

from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.pairs import Pair
from edgesmith.targets.opencl.dependent.patterns import Dataflow
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.family import Schedule

# The greatest distance, in kernels, between two that are fused.
REACH = 8


def pairs_in(kernels: Sequence[Kernel], context: Context) -> dict[tuple[int, int], Pair]:
    """By the indices of producer and consumer, where the producer can be delayed until the consumer runs."""
    flow, found = Dataflow(kernels, context.buffers), {}
    for at, kernel in enumerate(kernels):
        for storage in filter(flow.is_private, flow.writes[at]):
            reader = flow.last_reader[storage]
            near = at < reader <= at + REACH and not any(flow.conflict(at, n) for n in range(at + 1, reader))
            near = near and not (kernel.is_ranged or kernels[reader].is_ranged)
            if near and (pair := Pair.of(kernel, kernels[reader], context)) and pair.ways:
                found[at, reader] = pair
    return found


def fuse(
    kernels: Sequence[Kernel], context: Context, tuned: Mapping[str, Schedule], always: bool
) -> list[Kernel]:
    """A kernel joins one pair at most: that which saves more. With `always`, even one that saves nothing."""
    offers = []
    for places, pair in pairs_in(kernels, context).items():
        cycles, schedule = pair.ways[0]
        saving, measured = pair.cycles_apart - cycles, tuned.get(pair.key)
        if measured and not measured.get("items"):
            saving = min(saving, 0)
        elif measured and any(measured == each for _, each in pair.ways):
            saving, schedule = max(saving, 1), measured
        if saving > 0 or always:
            offers.append((saving, places, pair, schedule, schedule is measured))
    result, taken = dict(enumerate(kernels)), set[int]()
    for _, places, pair, schedule, is_measured in sorted(offers, key=lambda offer: -offer[0]):
        if taken.isdisjoint(places):
            taken.update(places)
            del result[places[0]]
            result[places[1]] = pair.fused(schedule)
            result[places[1]].tuned = is_measured
    return list(result.values())
