"""Finds whether a graph keeps the entries of an axis apart, by tracing which entry each element depends on.

Each tensor gets a mask: an integer array that broadcasts against it. The mask holds the number of the entry,
from 1, that each element depends on, or 0 for none. It has size 1 on the axes along which it does not vary,
so tracing a long axis costs little. Padding and constants that are joined to an entry count as part of it.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.graph import Graph, Node
from edgesmith.ir.ops.custom import Store
from edgesmith.ir.ops.normalise import AlongLastAxis
from edgesmith.ir.ops.pooling import Pool
from edgesmith.ir.ops.terms import Counter, Read, ordered
from edgesmith.ir.tensor import Array, Shape, Tensor
from edgesmith.ir.unbroadcast import unbroadcast


class _MixedError(Exception):
    """An element depends on two entries."""


@dataclass
class Dependence:
    masks: dict[Tensor, Array] = field(default_factory=dict)
    mixer: Node | None = None  # the first node that may combine two entries; tracing stops there
    shifter: Node | None = (
        None  # the first node that keeps only the padding beside the entries, as a delay does
    )
    cost: int = 0  # how many mask elements were computed

    def keeps_order(self, x: Tensor, entries: int) -> bool:
        """Whether the tensor holds as many elements of each entry, and each first appears in its turn."""
        mask = self.masks[x].ravel()
        held = mask[mask > 0]
        counts = np.bincount(held, minlength=entries + 1)[1:]
        return bool(
            np.all(counts == counts[0]) and np.all(np.diff(np.maximum.accumulate(held), prepend=0) <= 1)
        )


def trace_entries(graph: Graph, axes: Mapping[Tensor, int]) -> Dependence:
    """`axes` gives the inputs that hold the entries, each with the axis along which they lie."""
    found = Dependence()
    for x, axis in axes.items():
        numbers = np.arange(1, x.shape[axis] + 1, dtype=np.int32)
        found.masks[x] = numbers.reshape([-1 if at == axis else 1 for at in range(x.rank)])
    for node in graph.nodes:
        try:
            _trace(node, found)
        except _MixedError:
            return replace(found, mixer=node)
    return found


def _trace(node: Node, found: Dependence) -> None:
    if not any(x in found.masks for x in node.inputs):
        return
    masks = [found.masks.get(x, _independent(x)) for x in node.inputs]
    if isinstance(node.op, ops.While):
        results = _looped(node.op, masks)
    elif isinstance(node.op, ops.If):
        branches = (_through(each, masks[1:]) for each in node.op.regions)
        results = [_joined(*pair, masks[0].reshape(())) for pair in zip(*branches, strict=True)]
    else:
        results = [_mask(node, masks)] * len(node.outputs)
    found.cost += max(mask.size for mask in results)
    if not any(mask.any() for mask in results) and any(mask.any() for mask in masks):
        found.shifter = found.shifter or node
    for y, mask in zip(node.outputs, results, strict=True):
        found.masks[y] = unbroadcast(mask.reshape((1,) * (y.rank - mask.ndim) + mask.shape))


def _independent(x: Tensor) -> Array:
    return np.zeros((1,) * x.rank, np.int32)


def _through(region: Graph, masks: Sequence[Array]) -> list[Array]:
    found = Dependence(dict(zip(region.given, masks, strict=True)))
    for node in region.nodes:
        _trace(node, found)
    return [found.masks.get(y, _independent(y)) for y in region.results]


def _looped(op: ops.While, masks: list[Array]) -> list[Array]:
    """Steps until the carried masks settle. A loop that scans the entries is taken to combine them."""
    carried, scanned, captured = op.inputs_of(masks)
    others = [*(np.asarray(_merged(mask, 0)[0]) for mask in scanned), *captured]
    while True:
        following, stacked = op.outputs_of(_through(op.body, [*carried, *others]))
        merged = [_joined(*pair) for pair in zip(carried, following, strict=True)]
        if all(np.all(new == old) for new, old in zip(merged, carried, strict=True)):
            break
        carried = merged
    ending = [merged[0].reshape(())] if op.conditional else []
    return [_joined(mask, *ending) for mask in (*merged, *stacked)]


def _mask(node: Node, masks: list[Array]) -> Array:
    op, x, first = node.op, node.inputs[0], masks[0]
    varies = np.array(first.shape, np.intp) > 1
    match op:
        case ops.Reshape(shape=shape):
            return _reshaped(first, x.shape, shape)
        case ops.Transpose():
            return op.evaluate(node, first)
        case ops.Broadcast():
            return first
        case ops.Slice(starts=starts, shape=shape):
            narrowed = replace(op, starts=tuple(varies * starts), shape=tuple(np.where(varies, shape, 1)))
            return narrowed.evaluate(node, first)
        case ops.Pad(before=before, after=after):
            return ops.Pad(tuple(varies * before), tuple(varies * after)).evaluate(node, first)
        case ops.Concat(axis=axis):
            return _concatenated(masks, [each.shape[axis] for each in node.inputs], axis)
        case ops.Gather(axis=axis) if node.inputs[1].is_constant and varies[axis]:
            return op.evaluate(node, first, node.inputs[1].value)
        case ops.GatherElements() | ops.Scatter(combine=None) if node.inputs[1].is_constant:
            values = [np.broadcast_to(mask, t.shape) for t, mask in zip(node.inputs, masks, strict=True)]
            return op.evaluate(node, values[0], node.inputs[1].value, *values[2:])
        case ops.Gather(axis=axis):
            along, indices = _merged(first, axis), masks[1]
            spread = along.reshape((*along.shape[:axis], *(1,) * indices.ndim, *along.shape[axis + 1 :]))
            return _joined(spread, indices.reshape((*indices.shape, *(1,) * (x.rank - axis - 1))))
        case ops.GatherElements(axis=axis):
            part = _merged(first, axis)[tuple(map(slice, node.output.shape))]
            return _joined(part, masks[1])
        case ops.Custom(loops=loops):
            return _joined(*(_stored(store, masks, node.output.shape) for store in loops.stores))
        case ops.Elementwise():
            return _joined(*(masks[:1] if isinstance(op, ops.Lookup | ops.Interpolate) else masks))
        case ops.Rotary():
            return _joined(*(_merged(mask, -1) for mask in masks))
        case ops.MatMul():
            return _joined(_merged(first, -1), _merged(masks[1], -2))
        case ops.PackedGather():
            own = first[..., None]
        case ops.Dense() | ops.PackedDense() | ops.Forest() | ops.ArgSort() | AlongLastAxis():
            own = _merged(first, -1)
        case ops.Conv() | Pool():
            own = _merged(first, *range(1, x.rank))
        case ops.Reduce(axes=axes):
            own = _merged(first, *axes)
        case ops.ArgReduce(axis=axis) | ops.CumSum(axis=axis) | ops.Resample(axis=axis):
            own = _merged(first, axis)
        case ops.Banded(axis=axis):
            own = _merged(first, axis)
        case ops.Fourier():
            own = _merged(first, 1, 2)
        case ops.Couple():
            own = _merged(first, 1, 2)[:, 0]
        case _:
            own = _merged(first.ravel(), 0).reshape(())
    # Every element may depend on the whole of the other inputs.
    return _joined(own, *(_merged(mask.ravel(), 0).reshape(()) for mask in masks[1:]))


def _reshaped(mask: Array, old: Shape, new: Shape) -> Array:
    """Expands the mask only within the runs of axes that the reshape merges or splits where it varies."""
    old_ends, new_ends = np.cumprod(old, dtype=np.int64), np.cumprod(new, dtype=np.int64)
    # A run of old axes becomes a run of new ones wherever both shapes have passed as many elements.
    run_ends = np.intersect1d(old_ends, new_ends)
    old_runs, new_runs = np.searchsorted(run_ends, old_ends), np.searchsorted(run_ends, new_ends)
    varying = {run for run, size in zip(old_runs, mask.shape, strict=True) if size > 1}
    expanded = [size if run in varying else 1 for run, size in zip(old_runs, old, strict=True)]
    result = [size if run in varying else 1 for run, size in zip(new_runs, new, strict=True)]
    return np.broadcast_to(mask, expanded).reshape(result)


def _stored(store: Store, masks: list[Array], shape: Shape) -> Array:
    """For a custom operator. Entries stay apart on an axis that it reads and writes by the same loop counter."""
    found = [np.zeros((1,) * len(shape), np.int32)]
    for read in (term for term in ordered(store.roots) if isinstance(term, Read)):
        mask = masks[read.position]
        # By input axis: the output axis with the same counter.
        kept = {
            axis: store.index.index(index)
            for axis, index in enumerate(read.index)
            if isinstance(index, Counter) and index in store.index and read.index.index(index) == axis
            if 1 < mask.shape[axis] == shape[store.index.index(index)]
        }
        mask = _merged(mask, *(axis for axis in range(mask.ndim) if axis not in kept))
        sizes = {to: mask.shape[axis] for axis, to in kept.items()}
        mask = mask.transpose(sorted(range(mask.ndim), key=lambda axis: kept.get(axis, -1)))
        found.append(mask.reshape([sizes.get(axis, 1) for axis in range(len(shape))]))
    return _joined(*found)


def _concatenated(masks: list[Array], lengths: list[int], axis: int) -> Array:
    filled = [mask for mask in masks if mask.any()] or masks
    if filled[0].shape[axis] == 1 and all(np.array_equal(mask, filled[0]) for mask in filled):
        return filled[0]
    common = np.max([mask.shape for mask in masks], axis=0)
    shapes = ((*common[:axis], length, *common[axis + 1 :]) for length in lengths)
    return np.concatenate(list(map(np.broadcast_to, masks, shapes)), axis)


def _merged(mask: Array, *axes: int) -> Array:
    """The mask of a result that depends on all elements along these axes."""
    if all(mask.shape[axis] == 1 for axis in axes):
        return mask
    return _checked(np.asarray(mask.max(axis=axes, keepdims=True)), mask)


def _joined(*masks: Array) -> Array:
    """The mask of an element-wise result."""
    filled = [mask for mask in masks if mask.any()] or [masks[0]]
    if len(filled) == 1:
        return filled[0]
    return _checked(np.asarray(functools.reduce(np.maximum, filled)), *filled)


def _checked(result: Array, *masks: Array) -> Array:
    if any(np.any((mask != result) & (mask > 0)) for mask in masks):
        raise _MixedError
    return result
