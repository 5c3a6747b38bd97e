"""The host's tables of ranges and extents, and the C that works the extents out."""

from collections.abc import Sequence

from edgesmith.codegen.emit import Emitter
from edgesmith.codegen.expr import Variable
from edgesmith.codegen.loops import Loops
from edgesmith.codegen.sizes import size_expression
from edgesmith.ir import Port, Tensor
from edgesmith.ir.extents.demand import Extent, whole
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.ir.extents.size import Size
from edgesmith.ir.tensor import INT32
from edgesmith.runtime.size_interface import SizeInterface
from edgesmith.targets.opencl.kernel import Kernel, Launch
from edgesmith.targets.opencl.ranges.spans import flat_span


class ExtentTable:
    """Each distinct size is one extent, and the lists here hold indices of extents."""

    def __init__(self, liveness: Liveness, launches: Sequence[Launch]) -> None:
        self._liveness, self._indices = liveness, dict[Size, int]()
        graph = liveness.graph
        self.interface = SizeInterface(graph)
        # The interface's, and then its switch.
        self.ranges = [*self.interface.ranges, *(x for x in graph.ranges if x not in self.interface.ranges)]
        # The first byte that a run needs of each port, and the byte after the last.
        self.inputs = [self._bytes(port.tensor, self._true_box(port)) for port in graph.model_inputs]
        self.outputs = [self._bytes(port.tensor, liveness.box(port.tensor)) for port in graph.outputs]
        # Of each launch that has any: its first group, the one after its last, and its kernel's sizes.
        self.launches = [self._of_kernel(launch.kernel) for launch in launches]

    @property
    def count(self) -> int:
        return len(self._indices)

    def statements(self) -> list[str]:
        """C blocks that fill `extents` from `sizes`."""
        places, emitter, blocks = {each.name: at for at, each in enumerate(self.ranges)}, Emitter(), []
        for size, at in self._indices.items():
            loops = Loops()
            value = size_expression(loops, size, lambda name: Variable(INT32, None, f"sizes[{places[name]}]"))
            store = f"extents[{at}] = {emitter.bare(value)};"
            blocks.append(f"{{\n{emitter.text(loops.body)}\n    {store}\n}}" if loops.body else store)
        return blocks

    def _true_box(self, port: Port) -> list[Extent]:
        box = list(whole(port.tensor))
        for at, axis in enumerate(port.permutation or range(len(port.ranges))):
            if port.ranges and (name := port.ranges[axis]):
                box[at] = Extent(0, self._liveness.ranges[name])
        return box

    def _bytes(self, x: Tensor, box: Sequence[Extent]) -> list[int]:
        return self._numbered([end * x.dtype.itemsize for end in flat_span(box, x.shape).within(x.size)])

    def _of_kernel(self, kernel: Kernel) -> list[int]:
        return self._numbered([*kernel.live_groups, *kernel.sizes.values()]) if kernel.is_ranged else []

    def _numbered(self, sizes: Sequence[Size]) -> list[int]:
        return [self._indices.setdefault(size, len(self._indices)) for size in sizes]
