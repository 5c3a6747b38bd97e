"""Which tensors share bytes: reshapes, contiguous slices and contiguous concatenations cost no copy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.ir.prologue import prologue_nodes, retained
from edgesmith.schedule.layer import Layer


@dataclass(eq=False)
class Storage:
    """A run of bytes, and the tensors that lie in it, with their offsets."""

    name: str
    size: int
    members: dict[Tensor, int] = field(default_factory=dict)
    is_state: bool = False
    is_joined: bool = False  # several producers each fill a part


class Storages:
    def __init__(self, graph: Graph, alignment: int = 1) -> None:
        """Every tensor starts at a multiple of `alignment` bytes within its storage."""
        self.graph, self.alignment = graph, alignment
        self.prologue = prologue_nodes(graph)
        self.views: set[Node] = set()
        self._of: dict[Tensor, Storage] = {}
        for tensor in graph.given:
            self._own(tensor)
        for state in graph.states:
            self._of[state.current].is_state = True
        for node in graph.nodes:
            if self._view(node) or self._join(node):
                self.views.add(node)
            elif node.op.updates_state:
                self._of[node.output] = self[node.inputs[0]]
                self[node.output].members[node.output] = 0
            else:
                for output in node.outputs:
                    self._own(output)

    def __getitem__(self, tensor: Tensor) -> Storage:
        return self._of[tensor]

    def offset(self, tensor: Tensor) -> int:
        return self._of[tensor].members[tensor]

    def lifetimes(self, layers: Sequence[Layer]) -> dict[Storage, tuple[int, int]]:
        """The first and last layer during which each storage is alive."""
        end = max(len(layers) - 1, 0)
        spans = {self[tensor]: (0, 0) for tensor in self.graph.given}
        for at, layer in enumerate(layers):
            for tensor in (*(operand.tensor for operand in layer.operands), *layer.outputs):
                spans[self[tensor]] = (spans.get(self[tensor], (at, at))[0], at)
        for storage in self.kept():
            spans[storage] = (spans[storage][0], end)
        return spans

    def kept(self) -> set[Storage]:
        """The storages that must outlive the last layer: results, state, sizes, and what a prologue leaves."""
        graph = self.graph
        lasting = (*graph.results, *(state.current for state in graph.states), *retained(graph))
        sizes = (each.tensor for each in graph.ranges if each.tensor)
        return {self[tensor] for tensor in (*lasting, *sizes)}

    def _own(self, tensor: Tensor) -> None:
        self._of[tensor] = Storage(tensor.name, tensor.nbytes, {tensor: 0})

    def _view(self, node: Node) -> bool:
        start = _contiguous_start(node)
        if start is None or node.inputs[0].is_constant or start * node.output.dtype.itemsize % self.alignment:
            return False
        storage = self._of[node.output] = self[node.inputs[0]]
        storage.members[node.output] = self.offset(node.inputs[0]) + start * node.output.dtype.itemsize
        return True

    def _join(self, node: Node) -> bool:
        if not isinstance(node.op, ops.Concat) or math.prod(node.output.shape[: node.op.axis]) != 1:
            return False
        if any(x.is_constant or self[x].is_state or self[x].size != x.nbytes for x in node.inputs):
            return False
        if len({self[x] for x in node.inputs}) != len(node.inputs):
            return False
        if any(x.nbytes % self.alignment for x in node.inputs[:-1]):
            return False
        # The first part's storage grows, so that a chain of concatenations takes linear time.
        output, joined = node.output, self[node.inputs[0]]
        for part in [self[x] for x in node.inputs[1:]]:
            for tensor, offset in part.members.items():
                joined.members[tensor] = joined.size + offset
                self._of[tensor] = joined
            joined.size += part.size
        joined.name, joined.is_joined = output.name, True
        joined.members[output] = 0
        self._of[output] = joined
        return True


def _contiguous_start(node: Node) -> int | None:
    """If the output is one run of the input's elements, the index of the first."""
    op = node.op
    if isinstance(op, ops.Reshape):
        return 0
    if not isinstance(op, ops.Slice):
        return None
    shape = node.inputs[0].shape
    leading = next((axis for axis, count in enumerate(op.shape) if count > 1), len(shape))
    if op.shape[leading + 1 :] != shape[leading + 1 :] or any(step != 1 for step in op.steps):
        return None
    return sum(start * math.prod(shape[axis + 1 :]) for axis, start in enumerate(op.starts))
