"""Turns an input with a ranged axis, and the output that is longer along it, into a state that grows."""

from collections.abc import Sequence

import numpy as np

from edgesmith.errors import OptionError
from edgesmith.ir import ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.builder import ExtentBuilder
from edgesmith.ir.extents.movement import replaced
from edgesmith.ir.extents.size import Size
from edgesmith.ir.graph import Graph, Node, Port, State
from edgesmith.ir.ranges import Range
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import INT32, Tensor


def keep_growing(b: ExtentBuilder, pairs: Sequence[tuple[Port, Port]], outputs: Sequence[Port]) -> None:
    """Adds a state for each pair, and one for each of their ranges. `outputs` are all of the model's."""
    readers = without_dead_nodes(Graph(b.nodes, b.inputs, list(outputs), b.states)).consumers()
    results, lengths, copied = [port.tensor for port in outputs], dict[Range, Size](), []
    for past, present in pairs:
        axis, dimension = _growing_axis(b, past, present)
        x, y, length = past.tensor, present.tensor, b.shape(present.tensor)[axis]
        if lengths.setdefault(dimension, length) != length:
            raise OptionError(
                f'--state keeps several inputs of length "{dimension.name}", but output "{present.name}" '
                "is not as long as the others. Feed them back in your own code."
            )
        is_private = len(readers[x]) == results.count(y) == 1 and x not in results
        if not (cache := is_private and _append_in_place(b, x, y, axis)):
            # A longer one is a full cache, which no run reads.
            with b.source(present.name), b.at_bounds():
                cache, y = x, b.fit(y, x.shape)
            copied.append(past.name)
        b.states.append(State(cache, y, np.broadcast_to(np.zeros((), x.dtype), cache.shape), is_cache=True))
        b.inputs.remove(past)
    for dimension, length in lengths.items():
        assert dimension.tensor
        with b.source(dimension.name):
            b.states.append(State(dimension.tensor, b.tensor_of([length], INT32), np.zeros(1, INT32)))
    if copied:
        others = f" So are {len(copied) - 1} more." if copied[1:] else ""
        b.note(f'"{copied[0]}" is copied in each run, since the model does more than append to it.{others}')


def _growing_axis(b: ExtentBuilder, past: Port, present: Port) -> tuple[int, Range]:
    before, after = b.shape(past.tensor), b.shape(present.tensor)
    axis, *others = past.varying_axes
    dimension = next(each for each in b.ranges if each.name == past.ranges[axis])
    pair = f'--state pairs input "{past.name}" with output "{present.name}"'
    if others:
        names = " and ".join(f'"{name}"' for name in past.ranges if name)
        raise OptionError(f"{pair}, but it has the ranges {names}. Pin all but the one along which it grows.")
    is_alike = (past.tensor.dtype, past.tensor.quant) == (present.tensor.dtype, present.tensor.quant)
    if not is_alike or len(before) != len(after) or replaced(after, axis, before[axis]) != before:
        raise OptionError(f"{pair}, but they must have one type, and one shape apart from axis {axis}.")
    if after[axis] == before[axis] or not dimension.tensor:
        raise OptionError(f'{pair}, but it does not grow along "{dimension.name}". Pin that dimension.')
    if dimension.low or not dimension.high:
        raise OptionError(
            f"{pair}. Such a state starts empty, so give --dim {dimension.name}=0..{max(dimension.high, 1)}."
        )
    return axis, dimension


def _append_in_place(b: ExtentBuilder, past: Tensor, present: Tensor, axis: int) -> Tensor | None:
    """If `present` is `past` with more entries after it, makes it by an Append instead. Gives that one's cache."""
    join = b.origins.get(present)
    if not join or join.op != ops.Concat(axis) or len(join.inputs) != 2 or join.inputs[0] is not past:
        return None
    new, old = join.inputs[1], b.made[present]
    length, count = b.shape(past)[axis], b.shape(new)[axis]
    if (
        new is past
        or new.shape != replaced(past.shape, axis, sz.high(count))
        or set(b.varying_axes(new)) - {axis}
    ):
        return None
    cache = Tensor(past.name, present.shape, past.dtype, past.quant)
    # The concatenation has made both scalars, so they come before it.
    inputs = cache, b.scalar(length), new, b.scalar(count)
    b.nodes[b.nodes.index(old)] = b.made[present] = Node(ops.Append(axis), inputs, present, old.sources)
    return cache
