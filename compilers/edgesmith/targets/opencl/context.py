"""The state that all stages of one opencl compile share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.ir import Builder, Graph, Node, State, Tensor, ops
from edgesmith.ir.extents.demand import Box, Extent, whole
from edgesmith.ir.extents.liveness import Liveness
from edgesmith.ir.extents.size import Size, value_at
from edgesmith.ir.ranges import sample_sizes
from edgesmith.ir.regions import entry_of, inline, region
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.passes.results import isolate_results
from edgesmith.schedule.storage import Storage, Storages
from edgesmith.targets.opencl.hardware import OpenClHardware
from edgesmith.targets.opencl.ranges.spans import flat_span
from edgesmith.targets.opencl.report import OpenClFeature
from edgesmith.targets.opencl.spec import OpenClOptions


def _instance(node: Node, body: Graph) -> Graph:
    """A copy of a region that reads the node's own tensors: its inputs, and its outputs as the carried values.

    They are also its states, so that nothing is joined onto them and no result is a view of them.
    """
    arguments = list(node.inputs[1:])
    if isinstance(node.op, ops.While):
        _, scanned, captured = node.op.inputs_of(node.inputs)
        arguments = [*node.op.outputs_of(node.outputs).carried, *map(entry_of, scanned), *captured]
    builder = Builder()
    known = [x if x.size else replace(x, data=np.empty(x.shape, x.dtype)) for x in arguments]
    graph = region(builder.nodes, arguments, inline(builder, body, known))
    given = dict.fromkeys(x for x in known if not x.is_constant)
    states = [State(x, x, np.zeros(0)) for x in given]
    isolated = isolate_results(replace(graph, states=states))
    return without_dead_nodes(replace(isolated, states=states))


class Buffers:
    """Which tensors share bytes. One that the graph does not hold is scratch, and shares with none."""

    def __init__(self, storages: Storages) -> None:
        self.storages = storages
        self._scratch: dict[Tensor, Storage] = {}
        self._inner: dict[Tensor, tuple[Storage, int]] = {}
        self.regions = {
            node: [Buffers(Storages(_instance(node, each))) for each in node.op.regions]
            for node in storages.graph.nodes
            if isinstance(node.op, ops.ControlFlow)
        }
        for inner in (each for regions in self.regions.values() for each in regions):
            self._adopt(inner)

    def _adopt(self, inner: "Buffers") -> None:
        """The tensors that a region is given are ours, and so its views of them lie in our storages."""
        graph = inner.storages.graph
        given = {inner.storages[state.current]: self.locate(state.current) for state in graph.states}
        for tensor in (*graph.producers(), *inner._inner, *inner._scratch):
            storage, offset = inner.locate(tensor)
            storage, start = given.get(storage, (storage, 0))
            self._inner[tensor] = storage, start + offset

    def inner_nodes(self) -> dict[Node, Node]:
        """Those of regions at any depth, in order, each with the graph's own node that holds it."""
        return {
            node: holder
            for holder, regions in self.regions.items()
            for inner in regions
            for node in (*inner.storages.graph.nodes, *inner.inner_nodes())
        }

    def locate(self, tensor: Tensor) -> tuple[Storage, int]:
        """The storage, and the tensor's offset in it in bytes."""
        if tensor in self._inner:
            return self._inner[tensor]
        try:
            storage = self.storages[tensor]
        except KeyError:
            storage = self._scratch.setdefault(tensor, Storage(tensor.name, tensor.nbytes, {tensor: 0}))
        return storage, storage.members[tensor]

    def of(self, tensors: Iterable[Tensor]) -> list[Storage]:
        return list(dict.fromkeys(self.locate(tensor)[0] for tensor in tensors))

    def members(self, storages: Iterable[Storage]) -> dict[Storage, dict[Tensor, int]]:
        """The tensors in each, with their offsets. Those of regions are included."""
        found = {storage: dict(storage.members) for storage in storages}
        for tensor, (storage, offset) in self._inner.items():
            found.get(storage, {})[tensor] = offset
        return found

    def is_scratch(self, storage: Storage) -> bool:
        return next(iter(storage.members)) in self._scratch

    def outer(self) -> set[Storage]:
        """The storages that the host writes or reads."""
        return {*self.storages.kept(), *self.of(self.storages.graph.given)}


class Measured(Mapping[str, Mapping[str, int]]):
    """What tuning found, by key. `used` gathers what a build looks up, which is all that it takes to repeat it."""

    def __init__(self, known: Mapping[str, Mapping[str, int]] | None = None) -> None:
        self._known = known or {}
        self.used: dict[str, dict[str, int]] = {}

    def __getitem__(self, key: str) -> Mapping[str, int]:
        return self.used.setdefault(key, dict(self._known[key]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


@dataclass(frozen=True)
class Context:
    graph: Graph
    hardware: OpenClHardware
    options: OpenClOptions
    buffers: Buffers
    low_memory: bool = False  # no kernel may need scratch, so as to fit a budget
    features: frozenset[OpenClFeature] = frozenset()
    measured: Measured = field(default_factory=Measured, compare=False)
    liveness: Liveness | None = None  # without it, kernels compute whole tensors
    on_panels: frozenset[Node] = frozenset()  # the float products and gathers that the panel kernels take

    def box(self, tensor: Tensor) -> Box:
        """The elements that a run needs."""
        return self.liveness.box(tensor) if self.liveness else whole(tensor)

    def live_rows(self, tensor: Tensor) -> Extent:
        """Those that a run needs, of the tensor as a matrix whose columns are its last axis."""
        return flat_span(self.box(tensor)[:-1], tensor.shape[:-1])

    def least(self, size: Size) -> int:
        """Its value in the shortest run."""
        return value_at(size, sample_sizes(self.liveness.graph.ranges if self.liveness else [], {}, 0))

    def inside(self, node: Node) -> list["Context"]:
        """For each region of one of the graph's nodes."""
        return [
            replace(self, graph=replace(each.storages.graph, states=[]), buffers=each)
            for each in self.buffers.regions[node]
        ]

    def with_inner(self) -> Iterator["Context"]:
        """Itself, and those of its regions at any depth."""
        yield self
        for node in self.buffers.regions:
            for inner in self.inside(node):
                yield from inner.with_inner()

    @property
    def is_scheduled(self) -> bool:
        return self.options.scheduling and self.options.optimize

    @property
    def saves_launches(self) -> bool:
        """Whether kernels take on more work so that there are fewer of them."""
        return self.is_scheduled and self.hardware.kind == "gpu"

    @property
    def has_vectors(self) -> bool:
        """Whether loops are vectorised within a work-item."""
        return self.options.optimize and self.hardware.kind == "cpu"
