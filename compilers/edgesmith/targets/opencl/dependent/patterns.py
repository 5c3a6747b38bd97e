"""Which kernels feed which, in what pattern, and which of a producer's work-groups a consumer's need."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np

from edgesmith.ir import Array, Tensor, ops
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storage
from edgesmith.targets.opencl.context import Buffers
from edgesmith.targets.opencl.kernel import Kernel

Pattern = Literal["element-wise", "windowed", "reducing", "independent"]

_REDUCING = (
    ops.Reduce,
    ops.ArgReduce,
    ops.ArgSort,
    ops.Dense,
    ops.PackedDense,
    ops.MatMul,
    ops.Softmax,
    ops.QuantSoftmax,
    ops.Normalise,
    ops.QuantNormalise,
    ops.Attention,
)


def pattern_of(consumer: Layer, tensor: Tensor) -> Pattern:
    """How a layer reads an input: each element for one result, through a window, or many for each result."""
    op = consumer.head.op
    if tensor not in consumer.head.inputs:
        return "element-wise"
    if isinstance(op, ops.Conv | ops.MaxPool | ops.AveragePool):
        slides = op.window.taps > 1 and max(consumer.output.shape[1:-1]) > 1
        return "windowed" if slides else "reducing"
    return "reducing" if isinstance(op, _REDUCING) else "element-wise"


class Dataflow:
    """What each kernel of a list reads and writes, by storage, so that reshapes and joins hide nothing."""

    def __init__(self, kernels: Sequence[Kernel], buffers: Buffers) -> None:
        self.reads = [set(buffers.of(kernel.inputs.values())) for kernel in kernels]
        self.writes = [set(buffers.of(kernel.outputs.values())) for kernel in kernels]
        self._outer = buffers.outer()
        arrays = (x for kernel in kernels for x in (*kernel.inputs.values(), *kernel.outputs.values()))
        self._uses = Counter(buffers.locate(tensor)[0] for tensor in arrays)
        self.readers: dict[Storage, set[int]] = defaultdict(set)
        for at, reads in enumerate(self.reads):
            for storage in reads:
                self.readers[storage].add(at)
        self.last_reader = {storage: max(readers) for storage, readers in self.readers.items()}

    def is_private(self, storage: Storage) -> bool:
        """One kernel writes it, one reads it, and the host does neither."""
        return self._uses[storage] == 2 and storage not in self._outer and storage in self.last_reader

    def is_dead_after(self, storage: Storage, at: int) -> bool:
        return self.last_reader[storage] == at and storage not in self._outer

    def conflict(self, one: int, other: int) -> bool:
        """Whether their order matters."""
        return bool(
            self.writes[one] & (self.reads[other] | self.writes[other])
            or self.reads[one] & self.writes[other]
        )


class GroupDependences:
    """The dependences between the work-groups of a kernel that writes a tensor and one that reads it."""

    def __init__(self, producer: Kernel, consumer: Kernel, tensor: Tensor) -> None:
        self._consumer, self._tensor = consumer, tensor
        runs = [
            np.stack([access.starts, access.stops, np.full_like(access.starts, group)])
            for group in range(producer.groups)
            for access in producer.accesses(group)
            if access.writes and producer.outputs[access.name] is tensor
        ]
        joined = np.concatenate(runs, axis=1)
        self._starts, stops, self._owners = joined[:, np.argsort(joined[0], kind="stable")]
        # Where work-groups may write the same element, this errs towards more dependences.
        self._reaches = np.maximum.accumulate(stops)

    def of(self, group: int) -> Array:
        """The producer's work-groups that write what this one of the consumer's reads, in order."""
        found = [np.zeros(0, np.int64)]
        for access in self._consumer.accesses(group):
            if self._consumer.inputs.get(access.name) is self._tensor:
                first = np.searchsorted(self._reaches, access.starts, "right")
                found.append(self._owners[expand_ranges(first, np.searchsorted(self._starts, access.stops))])
        return np.unique(np.concatenate(found))


def expand_ranges(starts: Array, stops: Array) -> Array:
    """All the integers of these ranges."""
    lengths = np.maximum(stops - starts, 0)
    return np.asarray(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))
