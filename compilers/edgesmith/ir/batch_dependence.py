"""Finds whether a graph keeps two samples apart, by following which of them each element depends on."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.graph import Graph, Node
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.ops.normalise import AlongLastAxis
from edgesmith.ir.ops.pooling import Pool
from edgesmith.ir.tensor import UINT8, Array, Tensor
from edgesmith.ir.unbroadcast import unbroadcast

# A mask broadcasts against its tensor, and has a bit for each sample that the element depends on.
FIRST, SECOND = 1, 2


@dataclass(frozen=True)
class Dependence:
    masks: dict[Tensor, Array]
    mixer: Node | None = None  # the first node that may combine both samples, where `masks` stop

    def keeps_order(self, x: Tensor) -> bool:
        """Whether the tensor holds as much of each sample, and the first sample first."""
        mask = self.masks[x].ravel()
        held = mask[mask > 0]
        return not held.size or bool(held[0] == FIRST and 2 * np.sum(held == FIRST) == held.size)


def trace_samples(graph: Graph, axes: Mapping[Tensor, int]) -> Dependence:
    """`axes` gives the inputs that hold two samples, each with the axis along which they lie."""
    masks = {
        x: np.array([FIRST, SECOND], UINT8).reshape([2 if at == axis else 1 for at in range(x.rank)])
        for x, axis in axes.items()
    }
    for node in graph.nodes:
        if any(x in masks for x in node.inputs):
            mask = _mask(node, [masks.get(x, np.zeros((1,) * x.rank, UINT8)) for x in node.inputs])
            if np.any(mask == FIRST | SECOND):
                return Dependence(masks, node)
            masks[node.output] = unbroadcast(mask.reshape((1,) * (node.output.rank - mask.ndim) + mask.shape))
    return Dependence(masks)


def _mask(node: Node, masks: list[Array]) -> Array:
    op, x, first = node.op, node.inputs[0], masks[0]
    match op:
        case ops.Pad():
            return _moved(replace(node, op=replace(op, value=0)), masks)
        case Movement():
            return _moved(node, masks)
        case ops.Gather() | ops.GatherElements() | ops.Scatter(combine=None) if node.inputs[1].is_constant:
            return _moved(node, masks, indices=1)
        case ops.Gather(axis=axis):
            along, indices = _merged(first, axis), masks[1]
            spread = along.reshape(*along.shape[:axis], *(1,) * indices.ndim, *along.shape[axis + 1 :])
            return _joined(spread, indices.reshape(*indices.shape, *(1,) * (x.rank - axis - 1)))
        case ops.GatherElements(axis=axis):
            part = _merged(first, axis)[tuple(map(slice, node.output.shape))]
            return _joined(part, masks[1])
        case ops.Elementwise():
            return _joined(*(masks[:1] if isinstance(op, ops.Lookup | ops.Interpolate) else masks))
        case ops.MatMul():
            return _joined(_merged(first, -1), _merged(masks[1], -2))
        case ops.Dense() | ops.ArgSort() | AlongLastAxis():
            own = _merged(first, -1)
        case ops.Conv() | Pool():
            own = _merged(first, *range(1, x.rank))
        case ops.Reduce(axes=axes):
            own = _merged(first, *axes)
        case ops.ArgReduce(axis=axis) | ops.CumSum(axis=axis) | ops.Resample(axis=axis):
            own = _merged(first, axis)
        case ops.Couple():
            own = _merged(first, 1, 2)[:, 0]
        case _:
            own = np.bitwise_or.reduce(first, axis=None)
    # Every element may depend on the whole of the other inputs.
    return _joined(own, *(np.bitwise_or.reduce(mask, axis=None) for mask in masks[1:]))


def _moved(node: Node, masks: list[Array], indices: int | None = None) -> Array:
    """The operator moves the masks as it would move the elements."""
    pairs = enumerate(zip(node.inputs, masks, strict=True))
    values = [x.value if at == indices else np.broadcast_to(mask, x.shape) for at, (x, mask) in pairs]
    return node.op.evaluate(node, *values)


def _merged(mask: Array, *axes: int) -> Array:
    return np.asarray(np.bitwise_or.reduce(mask, axis=axes, keepdims=True))


def _joined(*masks: Array) -> Array:
    return np.asarray(functools.reduce(np.bitwise_or, masks))
