"""Runs a chain of kernels in bands, so that each reads what the last has just written while it is in cache."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from edgesmith.ir import Array, Tensor
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dependent.patterns import GroupDependences
from edgesmith.targets.opencl.kernel import Kernel, Launch

# All of a chain's tensors are in the arena at once, so a longer one costs RAM.
_LONGEST = 4
# The share of the cache that a kernel's weights may take, since each band reads them anew.
_WEIGHTS_SHARE = 1 / 3
# A band must give each compute unit this many work-groups.
_GROUPS_PER_UNIT = 2


def interleave(kernels: Sequence[Kernel], context: Context) -> list[Launch]:
    chains: list[list[Kernel]] = []
    for kernel in kernels:
        if not (chains and _extends(chains[-1], kernel, context)):
            chains.append([])
        chains[-1].append(kernel)
    return [launch for chain in chains for launch in _in_bands(chain, context)]


def _passed(producer: Kernel, consumer: Kernel) -> list[Tensor]:
    return [tensor for tensor in producer.outputs.values() if tensor in consumer.inputs.values()]


def _extends(chain: list[Kernel], kernel: Kernel, context: Context) -> bool:
    cache, buffers, last = context.hardware.cache_bytes, context.buffers, chain[-1]
    if context.low_memory or context.options.ram or len(chain) == _LONGEST or last.pipe or kernel.pipe:
        return False
    if context.liveness or sum(tensor.nbytes for tensor in _passed(last, kernel)) <= cache:
        return False
    if any(
        sum(x.nbytes for x in each.constants.values()) > _WEIGHTS_SHARE * cache for each in (last, kernel)
    ):
        return False
    if min(last.groups, kernel.groups) < 2 * _GROUPS_PER_UNIT * context.hardware.compute_units:
        return False
    # Work-groups are matched by a tensor's elements, so no bytes may be shared under another name.
    written = buffers.of(kernel.outputs.values())
    for earlier in chain:
        made = buffers.of(earlier.outputs.values())
        if any(storage in written for storage in made + buffers.of(earlier.inputs.values())):
            return False
        aliases = (x for x in kernel.inputs.values() if x not in earlier.outputs.values())
        if any(storage in made for storage in buffers.of(aliases)):
            return False
    return True


def _in_bands(chain: list[Kernel], context: Context) -> Iterator[Launch]:
    if len(chain) == 1:
        yield Launch.whole(chain[0])
        return
    hardware = context.hardware
    # Between a write and its read, the cache must hold one band of every tensor of both kernels.
    passing = max(
        sum(
            x.nbytes
            for x in {*a.inputs.values(), *a.outputs.values(), *b.inputs.values(), *b.outputs.values()}
        )
        for a, b in itertools.pairwise(chain)
    )
    most = min(kernel.groups for kernel in chain) // (_GROUPS_PER_UNIT * hardware.compute_units)
    bands = min(-(-passing // hardware.cache_bytes), most)
    # For each kernel, how many of its groups are done by the end of each band.
    stops = {chain[-1]: np.arange(1, bands + 1) * chain[-1].groups // bands}
    for at in reversed(range(len(chain) - 1)):
        producer = chain[at]
        needed = [
            _prefixes(GroupDependences(producer, consumer, tensor), consumer.groups)[stops[consumer]]
            for consumer in chain[at + 1 :]
            for tensor in _passed(producer, consumer)
        ]
        stops[producer] = np.append(np.max(needed, axis=0)[:-1], producer.groups)
    for band, kernel in itertools.product(range(bands), chain):
        if groups := range(int(stops[kernel][band - 1]) if band else 0, int(stops[kernel][band])):
            yield Launch(kernel, groups)


def _prefixes(needs: GroupDependences, groups: int) -> Array:
    """For each count of the consumer's first groups, how many of the producer's must have run."""
    return np.maximum.accumulate([0, *(needs.of(group).max(initial=-1) + 1 for group in range(groups))])
