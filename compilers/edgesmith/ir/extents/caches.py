"""Turns an input with a ranged axis, and the output that is longer along it, into a state that grows."""

from collections.abc import Mapping, Sequence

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
    """Adds a state for each pair whose input has a range, and one for that range. `outputs` are all of the model's.

    Any other pair stays, but is written in place where its origin is an Append.
    """
    readers = without_dead_nodes(Graph(b.nodes, b.inputs, list(outputs), b.states)).consumers()
    results, lengths, copied = [port.tensor for port in outputs], dict[Range, Size](), []
    for past, present in pairs:
        x, y = past.tensor, present.tensor
        is_private = len(readers[x]) == results.count(y) == 1 and x not in results
        if not past.ranges:
            origin = b.origins.get(y)
            if is_private and origin and isinstance(origin.op, ops.Append) and origin.inputs[0] is x:
                _remake(b, origin)
            continue
        axis, dimension = _growing_axis(b, past, present)
        length = b.shape(y)[axis]
        if lengths.setdefault(dimension, length) != length:
            raise OptionError(
                f'--state keeps several inputs of length "{dimension.name}", but output "{present.name}" '
                "is not as long as the others. Feed them back in your own code."
            )
        if not (cache := is_private and _append_in_place(b, _as_read(x, readers), x, y, axis)):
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


def _as_read(past: Tensor, readers: Mapping[Tensor, Sequence[Node]]) -> Tensor:
    """A float16 model with float32 ports rounds its cache on the way in. It has only put float16 values there."""
    (reader,) = readers[past]
    return (
        reader.output if isinstance(reader.op, ops.RoundFloat) and len(readers[reader.output]) == 1 else past
    )


def _append_in_place(
    b: ExtentBuilder, read: Tensor, past: Tensor, present: Tensor, axis: int
) -> Tensor | None:
    """If `present` is the past as it is `read` and then more, makes it by an Append instead. Gives its cache."""
    join = b.origins.get(present)
    if not join or join.op != ops.Concat(axis) or len(join.inputs) != 2 or join.inputs[0] is not read:
        return None
    new = join.inputs[1]
    length, count = b.shape(past)[axis], b.shape(new)[axis]
    if (
        new is read
        or new.shape != replaced(past.shape, axis, sz.high(count))
        or set(b.varying_axes(new)) - {axis}
    ):
        return None
    cache = Tensor(past.name, present.shape, past.dtype, past.quant)
    # The concatenation has made both scalars, so they come before it.
    _remake(b, Node(ops.Append(axis), (cache, b.scalar(length), new, b.scalar(count)), present))
    return cache


def _remake(b: ExtentBuilder, node: Node) -> None:
    """Puts it in the place of the node that makes its output."""
    old = b.made[node.output]
    b.nodes[b.nodes.index(old)] = b.made[node.output] = Node(node.op, node.inputs, node.output, old.sources)


def as_append(
    b: ExtentBuilder, cache: Tensor, axis: int, start: Tensor, new: Tensor
) -> tuple[Tensor, ...] | None:
    """The inputs of an Append that writes from a place in the data, and fails the run first if that does not fit."""
    room, count = cache.shape[axis], b.shape(new)[axis]
    if b.varies(cache) or replaced(b.shape(new), axis, room) != cache.shape:
        return None

    def length() -> Tensor:
        held = b.cast(b.clamp(b.reshape(start, ()), -1, room), INT32)
        place = b.variable(held, -1, room)
        return b.checked(
            held, sz.at_most(0, place) * sz.at_most(place + count, room), "its update does not fit"
        )

    return cache, b.remembered(("append", start, count, room), length), new, b.scalar(count)
