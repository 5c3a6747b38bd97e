"""Looks back from a tensor, past the nodes that only move or scale it."""

import math

import numpy as np

from edgesmith.ir import Graph, Node, Tensor, ops
from edgesmith.passes.views import View

MOVES = (ops.Reshape, ops.Transpose, ops.Broadcast)


class Moves:
    def __init__(self, graph: Graph) -> None:
        self.producers = graph.producers()

    def traced(self, x: Tensor, through: tuple[type, ...]) -> tuple[View, list[Node]]:
        """As a view of the earliest tensor that it can be, with the nodes between them."""
        view, passed, _ = self._scaled_view(x, through, scaled=False)
        return view, passed

    def _scaled_view(
        self, x: Tensor, through: tuple[type, ...], scaled: bool
    ) -> tuple[View, list[Node], float]:
        node = self.producers.get(x)
        if node and scaled and (found := scaling(node)):
            view, passed, scale = self._scaled_view(found[0], through, scaled)
            return view.broadcast(x.shape), [node, *passed], scale * found[1]
        if node and isinstance(node.op, through):
            view, passed, scale = self._scaled_view(node.inputs[0], through, scaled)
            if moved := view if isinstance(node.op, ops.MaskPadding) else view.after(node.op):
                return moved, [node, *passed], scale
        return View.of(x), [], 1.0

    def matrices(
        self, x: Tensor, lead: tuple[int, ...], swap: bool, scaled: bool, keys: Tensor | None = None
    ) -> list[tuple[View, float]]:
        """A factor as [..., token, depth] with its scale: through slices, up to one, and as it is.

        It is also taken from before a mask of the tokens past `keys`, which attention does not read.
        """
        order = (*range(len(lead)), *(len(lead) + at for at in ((1, 0) if swap else (0, 1))))
        kinds: list[tuple[type, ...]] = [(*MOVES, ops.Slice), MOVES, ()]
        forms = []
        for through in [(*each, ops.MaskPadding) for each in kinds if keys] + kinds:
            view, passed, scale = self._scaled_view(x, through, scaled)
            view = view.broadcast((*lead, *x.shape[-2:])).transposed(order)
            if all(self._spares(node, through, view, keys) for node in passed):
                forms.append((view, scale))
        return forms

    def _spares(self, node: Node, through: tuple[type, ...], matrices: View, keys: Tensor | None) -> bool:
        """Whether a node on the way to these matrices leaves their first `keys` tokens as they are."""
        if not isinstance(node.op, ops.MaskPadding):
            return True
        masked, _ = self.traced(node.output, through)
        return node.inputs[1] is keys and masked.axes[node.op.axis] == matrices.axes[-2]


def number(x: Tensor) -> float | None:
    """The value of a constant whose elements are all alike."""
    return float(x.value.flat[0]) if x.is_constant and x.size and np.all(x.value == x.value.flat[0]) else None


def scaling(node: Node) -> tuple[Tensor, float] | None:
    """(x, factor) if the node multiplies or divides x by a finite number."""
    if node.op not in (ops.Binary("mul"), ops.Binary("div")):
        return None
    divides = node.op == ops.Binary("div")
    x, other = node.inputs[:: -1 if node.inputs[0].is_constant and not divides else 1]
    factor = number(other)
    if not factor or not math.isfinite(factor) or x.size != node.output.size:
        return None
    return x, 1 / factor if divides else factor
