"""A kernel is the text of one work-group's job, and a launch runs a range of its work-groups.

The program writes a kernel's signature, and the kernel its body, which sees:

    group    int, from 0 to `groups`; later groups write later rows of the output
    item     int, from 0 to `items`
    shared   `local uchar *`, to `local_bytes` bytes that are aligned to 64

In a model with ranges, a run launches only the `live` groups, and a kernel has no `accesses` to rely on.

A body reaches its arrays only through views, calls no `get_*_id`, and returns early only if it `can_fail`.
So a kernel can be made of others: it `inline`s their bodies with other groups, items and views.

A device may give a group fewer work-items than it has items. So in a body with barriers, each stretch between them
is under ES_ITEMS, which prelude.cl defines, and no private value that depends on `item` outlives its stretch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgesmith.ir import Array, DType, Tensor
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.extents.size import Size
from edgesmith.memory.plan import Control
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.views import View

Views = Mapping[str, View]
# The view, one int, in which a kernel that can fail records a bad index.
STATUS = "status"


@dataclass(frozen=True, eq=False)
class Constant:
    """An array among the weights. It is made only when a bundle is written, since trials need none."""

    size: int
    dtype: DType
    make: Callable[[], Array]

    @classmethod
    def of(cls, data: Array) -> Self:
        return cls(data.size, data.dtype, lambda: data)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class MemoryAccess:
    """Runs of elements, [start, stop), of one of a kernel's arrays."""

    name: str
    writes: bool
    starts: Array
    stops: Array

    @classmethod
    def of(cls, name: str, writes: bool, starts: Array, length: Array | int = 1) -> Self:
        """From runs that may repeat, overlap or adjoin; they are sorted and joined."""
        low, high = (each.ravel() for each in np.broadcast_arrays(starts, starts + length))
        order = np.argsort(low, kind="stable")
        low, high = low[order].astype(np.int64), np.maximum.accumulate(high[order]).astype(np.int64)
        apart = np.ones(len(low) + 1, bool)
        apart[1:-1] = low[1:] > high[:-1]
        return cls(name, writes, low[apart[:-1]], high[apart[1:]])


@dataclass(frozen=True)
class PipeEnd:
    """A kernel that has one also sees `es_pipe`, of uint4 packets."""

    PACKET_BYTES = 16

    writes: bool
    packets: int  # that pass in one run


class Kernel(ABC):
    family: str  # for the report
    groups: int
    items: int
    local_bytes = 0
    has_barrier = False  # if not, its items may also be run one after another, by fewer work-items
    has_sized_barriers = False  # a run's sizes choose between branches that have barriers
    can_fail = False
    takes_half = False  # its float tensors may be stored as float16
    pipe: PipeEnd | None = None
    tuned = False
    macs = 0
    registers = 64  # about how many a work-item needs
    reuse = 1  # about how many MACs it does with each element that it loads
    reason = ""  # for the report
    live: Extent | None = None  # the groups that a run needs, if not all

    def __init__(self, *layers: Layer) -> None:
        """A layer may take several kernels, with scratch tensors, which no graph holds, between them."""
        self.layers = layers
        self.schedule: dict[str, int] = {}
        # By the names of their views. A tensor that is written and read back is among the outputs alone.
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.constants: dict[str, Constant] = {}
        self.sizes: dict[str, Size] = {}  # each is a view of one int, which the host works out for each run

    @property
    def live_groups(self) -> Extent:
        """It is empty if `stop` is not past `first`."""
        return (self.live or Extent(0, self.groups)).within(self.groups)

    @property
    def is_ranged(self) -> bool:
        """Whether the host sets it up anew for each run's sizes."""
        return bool(self.sizes) or self.live not in (None, (0, self.groups))

    def fewest_groups(self, context: Context) -> int:
        """Those of the shortest run."""
        first, stop = self.live_groups
        return max(context.least(stop - first), 0) if self.live else self.groups

    def read(self, name: str, tensor: Tensor) -> None:
        if tensor.is_constant:
            self.constants[name] = Constant.of(tensor.value)
        else:
            self.inputs[name] = tensor

    @abstractmethod
    def body(self, views: Views) -> str: ...

    @abstractmethod
    def accesses(self, group: int) -> list[MemoryAccess]:
        """What a work-group reads, then what it writes. An index that comes from data may be anywhere."""

    def inline(self, views: Views, group: str = "group", item: str = "item", shared: str = "shared") -> str:
        """The body as a block, for use in another kernel."""
        outer = f"const int es_group = {group}, es_item = {item};\n"
        inner = "const int group = es_group, item = es_item;\n"
        if self.local_bytes:
            outer += f"local uchar *const es_shared = {shared};\n"
            inner += "local uchar *const shared = es_shared;\n"
        return f"{{\n{outer}{{\n{inner}{self.body(views)}\n}}\n}}"


class JobKernel(Kernel):
    """Each item does job `group * items + item`, so a kernel that inlines it may give it any job as its item."""

    count: int  # of jobs

    @abstractmethod
    def job_accesses(self, jobs: Array) -> list[MemoryAccess]: ...

    def accesses(self, group: int) -> list[MemoryAccess]:
        return self.job_accesses(np.arange(group * self.items, min((group + 1) * self.items, self.count)))


class RegionCall(Kernel):
    """Holds the place of an If or a While until its neighbours are scheduled. It joins no other kernel."""

    family = "region"
    groups = items = 1
    can_fail = True

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.inputs = {f"x{at}": operand.tensor for at, operand in enumerate(layer.operands)}
        self.outputs = {f"y{at}": y for at, y in enumerate(layer.outputs)}

    def body(self, views: Views) -> str:
        raise AssertionError("its regions' launches take its place")

    def accesses(self, group: int) -> list[MemoryAccess]:
        raise AssertionError("its regions' launches take its place")


@dataclass(frozen=True, eq=False)
class Launch:
    """Launches on one queue run in order. Across queues, the memory plan says which waits for which."""

    kernel: Kernel
    groups: range  # with a step of 1
    queue: int = 0
    relays: bool = False  # where the device allows, the next launch is part of this one
    controls: tuple[Control, ...] = ()  # the loops and branches that start here, outermost first
    in_prologue: bool = False  # a run may leave it out while the invariant inputs stay

    @classmethod
    def whole(cls, kernel: Kernel) -> Self:
        return cls(kernel, range(kernel.groups))
