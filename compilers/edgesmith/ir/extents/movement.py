"""Reshapes, slices, pads, joins and broadcasts to true sizes. Each is the static operator where all sizes are fixed."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import ops
from edgesmith.ir.builder import Operand, axis_of
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size, Sizes, Symbolic
from edgesmith.ir.extents.tracker import Tracker, capacity
from edgesmith.ir.ops.rules import broadcast_shapes
from edgesmith.ir.tensor import INT32, Tensor


class Cut(NamedTuple):
    """As Python's `slice`."""

    start: Size | None
    stop: Size | None
    step: int = 1


def are_fixed(*sizes: Size | None) -> bool:
    return not any(isinstance(size, Symbolic) for size in sizes)


def capacities(sizes: Sequence[Size]) -> tuple[int, ...]:
    return tuple(capacity(sz.maximum(size, 0)) if isinstance(size, Symbolic) else size for size in sizes)


def replaced(sizes: Sequence[Size], axis: int, size: Size) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def common(sizes: Sequence[Size]) -> tuple[Size, Size]:
    """The best-known of sizes that must be equal, and the condition that they are."""
    best = min(sizes, key=lambda size: (isinstance(size, Symbolic), sz.high(size)))
    return best, sz.product(sz.equal(best, size) for size in dict.fromkeys(sizes))


def shaped_as(b: Tracker, x: Tensor, sizes: Sequence[Size], fault: str) -> Tensor:
    """`x`, which must have these sizes."""
    fits = sz.product(map(sz.equal, b.shape(x), sizes)) if x.rank == len(sizes) else 0
    return b.with_shape(b.checked(x, fits, fault), sizes)


def reshape(b: Tracker, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """One size may be -1."""
    old = b.shape(x)
    if are_fixed(*old, *sizes):
        return b.reshape(x, capacities(sizes))
    total = sz.product(old)
    if -1 in sizes:
        known = sz.product(size for size in sizes if size != -1)
        rest = sz.exact_quotient(total, known)
        sizes = replaced(sizes, sizes.index(-1), sz.quotient(total, known) if rest is None else rest)
    if tuple(sizes) == old:
        return x
    fits = sz.equal(total, sz.product(sizes)) * sz.product(sz.at_most(0, size) for size in sizes)
    fault, new = f"it cannot reshape {list(old)} to {list(sizes)}", [sz.maximum(size, 0) for size in sizes]
    room = capacities(new)
    with b.at_bounds():
        x = b.checked(x, fits, fault)
        before, after = _blocks(old, x.shape), _blocks(new, room)
        if not x.size or 0 in room:
            y = b.fit(b.reshape(x, (-1,)), (math.prod(room),))
        elif [true for true, _ in before] == [true for true, _ in after]:
            y = b.fit(b.reshape(x, [held for _, held in before]), [held for _, held in after])
        else:
            flat = b.reshape(x, (-1,))
            y = _spread(b, flat if _is_packed(before) else _packed(b, flat, old, x.shape), new)
        return b.with_shape(b.reshape(y, room), new)


def _blocks(sizes: Sequence[Size], shape: Sequence[int]) -> list[tuple[Size, int]]:
    """The true and the held size of each run of axes. A new run starts at each extent."""
    starts = [0, *(axis for axis, size in enumerate(sizes) if isinstance(size, Symbolic)), len(sizes)]
    return [(sz.product(sizes[a:z]), math.prod(shape[a:z])) for a, z in itertools.pairwise(starts)]


def _is_packed(blocks: Sequence[tuple[Size, int]]) -> bool:
    """Whether all of the padding comes after all of the data."""
    return len(blocks) == 1 or (len(blocks) == 2 and blocks[0][0] == 1)


def _packed(b: Tracker, flat: Tensor, sizes: Sizes, shape: Sequence[int]) -> Tensor:
    """Moves the data of a flattened tensor before its padding."""
    rest, offsets = b.places(flat.size), []
    for axis in reversed(range(len(sizes))):
        length = b.scalar(sizes[axis])
        offsets.append(b.binary("mul", b.binary("rem", rest, length), math.prod(shape[axis + 1 :])))
        rest = b.binary("div", rest, length)
    return b.add(ops.Gather(0), flat, functools.reduce(functools.partial(b.binary, "add"), offsets))


def _spread(b: Tracker, packed: Tensor, sizes: Sequence[Size]) -> Tensor:
    """The inverse of `_packed`."""
    room = capacities(sizes)
    if _is_packed(_blocks(sizes, room)):
        return b.fit(packed, (math.prod(room),))
    offsets = [
        b.binary("mul", b.places(count, axis, len(room)), b.scalar(sz.product(sizes[axis + 1 :])))
        for axis, count in enumerate(room)
    ]
    return _take_nearest(b, packed, 0, functools.reduce(functools.partial(b.binary, "add"), offsets))


def _take_nearest(b: Tracker, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """For indices that leave the axis only where they make padding."""
    return b.add(
        ops.Gather(axis),
        b.cut_off(x, axis) if indices.size > 1 else x,
        b.clamp(indices, 0, x.shape[axis] - 1),
    )


def cut(b: Tracker, x: Tensor, cuts: Mapping[int, Cut]) -> Tensor:
    sizes, y = b.shape(x), x
    static: dict[int, slice] = {}
    with b.at_bounds():
        for given, (start, stop, step) in cuts.items():
            axis = axis_of(x, given)
            if are_fixed(sizes[axis], start, stop):
                static[axis] = slice(start, stop, step)
                sizes = replaced(sizes, axis, len(range(x.shape[axis])[static[axis]]))
                continue
            # A longer step takes the same one element, and could overflow.
            step = min(max(step, -x.shape[axis] - 1), x.shape[axis] + 1)
            first, count = _range(sizes[axis], start, stop, step)
            sizes = replaced(sizes, axis, count)
            if (isinstance(first, int) and step > 0) or not x.size:
                static[axis] = slice(sz.low(first), None, abs(step))
            else:
                strides = b.binary("mul", b.places(capacity(count)), step)
                y = _take_nearest(b, y, axis, b.binary("add", strides, b.scalar(first)))
        return b.with_shape(b.slice(y, static), sizes)


def _range(length: Size, start: Size | None, stop: Size | None, step: int) -> tuple[Size, Size]:
    """The first index that a slice takes, and how many it takes."""
    least, most = (0, length) if step > 0 else (-1, length - 1)

    def index(given: Size | None, default: Size) -> Size:
        return default if given is None else sz.clamp(given + length * sz.less(given, 0), least, most)

    if step < 0:
        first = index(start, most)
        return first, sz.steps_within(first - index(stop, least), -step)
    first = start if isinstance(start, int) and 0 <= start <= sz.high(length) else index(start, least)
    distance = index(stop, most) - first
    # Intervals alone miss that x[-k:] and x[i : i + k] have at most k elements.
    if start is not None and sz.high(start) < 0:
        distance = sz.minimum(distance, -sz.low(start))
    if start is not None and stop is not None and isinstance(span := stop - start, int) and span >= 0:
        distance = sz.minimum(distance, span)
    return first, sz.steps_within(distance, step)


def split(b: Tracker, x: Tensor, axis: int, sizes: Sequence[Size]) -> list[Tensor]:
    ends = list(itertools.accumulate(sizes, initial=0))
    fits = sz.equal(ends[-1], b.shape(x)[axis]) * sz.product(sz.at_most(0, size) for size in sizes)
    x = b.checked(x, fits, f"it cannot split axis {axis} of {x} into {sizes}")
    return [cut(b, x, {axis: Cut(start, stop)}) for start, stop in itertools.pairwise(ends)]


def squeeze(b: Tracker, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Drops these axes, or else all of size 1."""
    sizes = b.shape(x)
    if not axes and any(sz.equal(sizes[axis], 1) != 0 for axis in b.varying_axes(x)):
        raise UnsupportedError("it states no axes, so its result's rank would depend on the data; state them")
    dropped = {axis_of(x, axis) for axis in axes} or {axis for axis, size in enumerate(sizes) if size == 1}
    x = b.checked(
        x,
        sz.product(sz.equal(sizes[axis], 1) for axis in sorted(dropped)),
        f"it cannot drop axes {axes} of {x}",
    )
    return reshape(b, x, [size for axis, size in enumerate(sizes) if axis not in dropped])


def pad(b: Tracker, x: Tensor, axis: int, before: Size, total: Size, fill: Operand) -> Tensor:
    """Along one axis, `total` elements, among which x starts at `before`. That may be negative."""
    sizes = replaced(b.shape(x), axis, total)
    room = capacities(replaced(x.shape, axis, total))
    with b.at_bounds():
        value = fill if isinstance(fill, Tensor) else b.constant(fill, x.dtype, quant=x.quant)
        if not x.size:
            y = b.broadcast(value, room)
        elif isinstance(before, int) and before >= 0 and not isinstance(fill, Tensor):
            y, leads = b.masked(x, fill, [axis]), capacities(replaced((0,) * x.rank, axis, before))
            y = b.fit(b.add(ops.Pad(leads, (0,) * x.rank, fill), y) if before else y, room, fill)
        else:
            shift = b.scalar(sz.clamp(before, -x.shape[axis], room[axis]))
            indices = b.binary("sub", b.places(room[axis]), shift)
            within = b.binary("lt", indices, b.scalar(b.shape(x)[axis]))
            inside = b.binary("and", b.binary("le", 0, indices), within)
            inside = b.reshape(inside, (room[axis], *[1] * (x.rank - 1 - axis)))
            y = b.add(ops.Select(), inside, _take_nearest(b, x, axis, indices), value, quant=x.quant)
        return b.with_shape(y, sizes)


def mirrored(b: Tracker, x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """Pads a ranged axis by its own elements, in NumPy's mode "edge", "reflect" or "symmetric"."""
    size = b.shape(x)[axis]
    if mode == "wrap" or min(before, after) < 0 or not sz.is_known_early(size):
        raise UnsupportedError(
            f'its mode is "{mode}" along an axis whose size depends on the data or on a range'
        )
    b.require_natural(size - {"edge": 1, "reflect": max(before, after) + 1}.get(mode, max(before, after)))
    with b.at_bounds():
        places, last = b.binary("sub", b.places(x.shape[axis] + before + after), before), b.scalar(size - 1)
        if mode == "edge":
            places = b.binary("min", places, last)
        else:
            repeats = int(mode == "symmetric")
            places = b.binary("max", places, b.binary("sub", -repeats, places))
            places = b.binary("min", places, b.binary("sub", b.scalar(2 * (size - 1) + repeats), places))
        return b.with_shape(
            _take_nearest(b, x, axis, places), replaced(b.shape(x), axis, size + before + after)
        )


def concat(b: Tracker, parts: Sequence[Tensor], axis: int) -> Tensor:
    if len({x.rank for x in parts}) > 1:
        raise ModelError(f"it cannot join {', '.join(map(str, parts))}")
    shapes = [b.shape(x) for x in parts]
    lengths = tuple(shape[axis] for shape in shapes)
    shared = [common(sizes) for sizes in zip(*(replaced(shape, axis, 0) for shape in shapes), strict=True)]
    sizes = [size for size, _ in shared]
    with b.at_bounds():
        fitted = [b.fit(x, capacities(replaced(sizes, axis, n))) for x, n in zip(parts, lengths, strict=True)]
        y = b.add(ops.Concat(axis), *fitted)
        if are_fixed(*lengths[:-1]):
            total = sum(lengths[:-1], lengths[-1])
        else:
            indices, total = b.remembered(("join", lengths), lambda: _closing_gaps(b, lengths))
            y = b.add(ops.Gather(axis), y, indices)
        fault = f"it cannot join {', '.join(str(list(shape)) for shape in shapes)} along axis {axis}"
        y = b.checked(y, sz.product(agree for _, agree in shared), fault)
        return b.with_shape(y, replaced(sizes, axis, total))


# A sum of more lengths is one variable, so that what follows from it costs no node for each part.
_MOST_ADDENDS = 4


def _closing_gaps(b: Tracker, lengths: Sizes) -> tuple[Tensor, Size]:
    """For padded parts that stand in a row: the index of each element of their data, and how many there are.

    The index grows by 1 from one element to the next, and by a part's padding too where that part ends.
    """
    room = capacities(lengths)
    true = b.tensor_of(lengths, INT32)
    if len(lengths) == 2 and sz.is_known_early(total := lengths[0] + lengths[1]):
        # One comparison, through which masks can be proven causal.
        places, first = b.places(capacity(total)), b.scalar(lengths[0])
        later = b.binary("add", places, b.binary("sub", room[0], first))
        return b.clamp(b.select(b.binary("lt", places, first), places, later), 0, sum(room) - 1), total
    ends = b.add(ops.CumSum(0), true)
    gaps = b.reshape(b.binary("sub", b.constant(room, INT32), true), (-1, 1))
    steps = b.constant(np.minimum(np.arange(sum(room) + 1), 1).reshape(-1, 1), INT32)
    indices = b.add(ops.CumSum(0), b.reshape(b.add(ops.Scatter("add"), steps, ends, gaps), (-1,)))
    total = sum(lengths[1:], lengths[0])
    if len(lengths) > _MOST_ADDENDS:
        total = b.variable(ends, max(sz.low(total), 0), sz.high(total), len(lengths) - 1)
    return b.clamp(b.fit(indices, (capacity(total),)), 0, sum(room) - 1), total


def broadcast_sizes(*shapes: Sequence[Size]) -> tuple[Sizes, Size]:
    """NumPy's rule, and the condition under which it holds. An extent that is 1 in a run broadcasts in that run."""
    result: list[Size] = []
    fits: Size = 1
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        sizes = [size for size in dict.fromkeys(column) if size != 1] or [1]
        best, _ = common(sizes)
        if isinstance(best, Symbolic):
            best = functools.reduce(lambda a, z: sz.choose(sz.equal(a, 1), z, a), sizes)
        if len(sizes) > 1:
            fits *= sz.product(sz.either(sz.equal(size, best), sz.equal(size, 1)) for size in sizes)
        result.append(best)
    if fits == 0:
        raise ModelError(f"the shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    return tuple(result[::-1]), fits


def stretched(b: Tracker, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """`x`, ready to broadcast against the capacities of sizes that `broadcast_sizes` gave. Call it `at_bounds`."""
    pairs = list(zip(b.shape(x), sizes[len(sizes) - x.rank :], strict=True))
    x = b.fit(x, [1 if own == 1 else capacity(wanted) for own, wanted in pairs])
    for axis, (own, wanted) in enumerate(pairs):
        if isinstance(own, Symbolic) and own != wanted and (is_one := sz.equal(own, 1)) != 0 and x.size:
            x = b.add(ops.Gather(axis), x, b.binary("mul", b.places(x.shape[axis]), b.scalar(1 - is_one)))
    return x


def expand(b: Tracker, x: Tensor, shape: Sequence[Size]) -> Tensor:
    """Broadcasts `x` and a shape against each other."""
    if are_fixed(*b.shape(x), *shape):
        return b.broadcast(x, broadcast_shapes(x.shape, capacities(shape)))
    sizes, fits = broadcast_sizes(b.shape(x), [sz.maximum(size, 0) for size in shape])
    fits *= sz.product(sz.at_most(0, size) for size in shape)
    with b.at_bounds():
        y = b.checked(stretched(b, x, sizes), fits, f"it cannot expand {x} to {list(shape)}")
        return b.with_shape(b.broadcast(y, capacities(sizes)), sizes)


def tile(b: Tracker, x: Tensor, repeats: Sequence[Size]) -> Tensor:
    shape = b.shape(x)
    spaced = reshape(b, x, [part for size in shape for part in (1, size)])
    copies = expand(b, spaced, [part for count in repeats for part in (count, 1)])
    return reshape(b, copies, [count * size for count, size in zip(repeats, shape, strict=True)])
