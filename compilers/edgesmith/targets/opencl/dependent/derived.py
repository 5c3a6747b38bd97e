"""Kernels that wrap others: to reverse work-groups, to stream loads, or to share one launch."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path

from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.tensor import FLOAT
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.kernel import Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.views import View, cl_type

STREAMING = Path(__file__).with_name("streaming.cl")


def add_arrays(outer: Kernel, inner: Kernel, prefix: str, without: str = "") -> None:
    """Give one kernel the arrays of another, under longer names."""
    outer.inputs |= {prefix + name: x for name, x in inner.inputs.items() if name != without}
    outer.outputs |= {prefix + name: x for name, x in inner.outputs.items() if name != without}
    outer.constants |= {prefix + name: x for name, x in inner.constants.items()}
    outer.sizes |= {prefix + name: x for name, x in inner.sizes.items()}


def own_views(views: Views, prefix: str) -> dict[str, View]:
    return {name.removeprefix(prefix): view for name, view in views.items() if name.startswith(prefix)}


def own_accesses(outer: Kernel, accesses: Iterable[MemoryAccess], prefix: str) -> list[MemoryAccess]:
    arrays = {*outer.inputs, *outer.outputs, *outer.constants}
    return [
        replace(access, name=prefix + access.name) for access in accesses if prefix + access.name in arrays
    ]


@dataclass(frozen=True)
class StreamedView(View):
    """Its loads tell the cache that the line will not be wanted again."""

    def load(self, index: str, width: int = 1) -> str:
        if self.dtype != FLOAT or width not in (1, 4) or not self._is_aligned(width):
            return super().load(index, width)
        kind = cl_type(FLOAT, width)
        return f"es_stream_{kind}((global const {kind} *)({self.address(index)}))"


class Wrapper(Kernel):
    """Does the work of `inner`, with its geometry and arrays, and that of any `more` layers."""

    def __init__(self, inner: Kernel, *more: Layer) -> None:
        super().__init__(*dict.fromkeys((*more, *inner.layers)))
        self.inner, self.reuse, self.registers = inner, inner.reuse, inner.registers
        self.family, self.reason, self.schedule = inner.family, inner.reason, inner.schedule
        self.groups, self.items, self.local_bytes = inner.groups, inner.items, inner.local_bytes
        self.has_barrier, self.can_fail, self.takes_half = inner.has_barrier, inner.can_fail, inner.takes_half
        self.tuned, self.macs, self.pipe, self.live = inner.tuned, inner.macs, inner.pipe, inner.live
        self.has_sized_barriers = inner.has_sized_barriers
        add_arrays(self, inner, "")


class CachePolicyKernel(Wrapper):
    """The same work, with the last work-group first if `backwards`, and with some arrays streamed."""

    def __init__(self, inner: Kernel, backwards: bool, streamed: Collection[str]) -> None:
        super().__init__(inner)
        self.backwards, self.streamed = backwards, frozenset(streamed)

    def body(self, views: Views) -> str:
        own = dict(views)
        for name in self.streamed:
            own[name] = StreamedView(*(getattr(views[name], field.name) for field in fields(View)))
        return (
            self.inner.inline(own, f"{self.groups - 1} - group") if self.backwards else self.inner.body(own)
        )

    def accesses(self, group: int) -> list[MemoryAccess]:
        return self.inner.accesses(self.groups - 1 - group if self.backwards else group)


class HorizontalFusion(Kernel):
    """Two kernels that do not depend on each other: the first's work-groups, and then the second's."""

    family = "side by side"

    def __init__(self, first: Kernel, second: Kernel) -> None:
        super().__init__(*dict.fromkeys((*first.layers, *second.layers)))
        self.first, self.second = first, second
        self.groups, self.items = first.groups + second.groups, max(first.items, second.items)
        self.local_bytes, self.macs = max(first.local_bytes, second.local_bytes), first.macs + second.macs
        self.has_barrier = first.has_barrier or second.has_barrier
        self.registers, self.tuned = max(first.registers, second.registers), first.tuned and second.tuned
        self.takes_half = first.takes_half and second.takes_half
        self.reason = f"Its {first.family} and {second.family} kernels are independent, and share a launch."
        add_arrays(self, first, "a_")
        add_arrays(self, second, "b_")
        if first.is_ranged or second.is_ranged:
            one, other = first.live_groups, second.live_groups
            count, more = (sz.maximum(stop - start, 0) for start, stop in (one, other))
            self.live, self.has_sized_barriers = Extent(0, count + more), self.has_barrier
            self.sizes |= {"n_first": one.first, "n_count": count, "n_second": other.first}

    @staticmethod
    def takes(first: Kernel, second: Kernel) -> bool:
        """All of a work-group's items must reach each barrier."""
        items = max(first.items, second.items)
        return all(
            not (x.can_fail or x.pipe) and (x.items == items or not x.has_barrier) for x in (first, second)
        )

    def body(self, views: Views) -> str:
        def branch(kernel: Kernel, prefix: str, group: str) -> str:
            guard = f"ES_ITEMS({self.items}) " * (self.has_barrier and not kernel.has_barrier)
            guard += f"if (item < {kernel.items}) " * (kernel.items < self.items)
            return f"{{\n{guard}{kernel.inline(own_views(views, prefix), group)}\n}}"

        count, starts = str(self.first.groups), ["", ""]
        if self.live:
            count = views["n_count"].load("0")
            starts = [f"{views[name].load('0')} + " for name in ("n_first", "n_second")]
        first = branch(self.first, "a_", f"{starts[0]}group")
        second = branch(self.second, "b_", f"{starts[1]}group - {count}")
        return f"if (group < {count}) {first} else {second}"

    def accesses(self, group: int) -> list[MemoryAccess]:
        if group < self.first.groups:
            return own_accesses(self, self.first.accesses(group), "a_")
        return own_accesses(self, self.second.accesses(group - self.first.groups), "b_")


class Alternatives(HorizontalFusion):
    """Two forms of one layer, of which each run's sizes give groups to one."""

    def __init__(self, first: Kernel, second: Kernel) -> None:
        super().__init__(first, second)
        self.family, self.reason, self.macs, self.reuse = first.family, "", max(first.macs, second.macs), 1
