"""The table of extents, and the tensors that are made from them: scalars, masks and checks."""

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import ops
from edgesmith.ir.builder import Builder, Operand
from edgesmith.ir.extents.size import (
    Size,
    Sizes,
    Symbolic,
    Variable,
    at_most,
    high,
    is_known_early,
    low,
    maximum,
    of,
    product,
)
from edgesmith.ir.graph import Node
from edgesmith.ir.tensor import BOOL, INT16, INT32, INT64, Array, DType, Tensor, limits

T = TypeVar("T")

# Of an axis whose size depends on the data. A mask of one takes a table of its places.
MAX_BOUND = 2**24


def capacity(size: Size) -> int:
    """The static size of an axis. With an extent it is never 1, since such axes broadcast and vanish in reshapes."""
    return max(high(size), 2) if isinstance(size, Symbolic) else size


class Tracker(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.made: dict[Tensor, Node] = {}
        self.origins: dict[Tensor, Node] = {}  # of the results of rules, as they were asked for
        self.values: dict[Tensor, Array] = {}  # of the tensors that hold sizes, as arrays of `Size`
        self.bound_checks: list[Tensor] = []
        self.naturals: list[tuple[Size, str]] = []  # for `narrowing`
        self.varying_sources: set[str] = set()  # the user's nodes that have made a tensor with extents
        self.follows_extents = True
        self._shapes: dict[Tensor, Sizes] = {}
        self._remembered: dict[Hashable, tuple[Any, int, list[Node]]] = {}
        self._variables = 0

    def shape(self, x: Tensor) -> Sizes:
        """Its true shape."""
        return self._shapes.get(x, x.shape)

    def varying_axes(self, x: Tensor) -> list[int]:
        return [axis for axis, size in enumerate(self._shapes.get(x, ())) if isinstance(size, Symbolic)]

    def varies(self, *tensors: Tensor) -> bool:
        return any(x in self._shapes for x in tensors)

    def variable(self, x: Tensor, least: int, most: int, place: int = 0) -> Size:
        """An element of an integer tensor, which the caller knows to lie in this range."""
        if x.is_constant:
            return int(x.value.flat[place])
        self._variables += 1
        return of(Variable(str(self._variables), least, most, x, place))

    def assume(self, x: Tensor, least: int, most: int) -> None:
        """That a tensor of one integer, such as a loop's counter, keeps to this range."""
        self.values[x] = np.array([self.variable(x, least, most)], object).reshape(x.shape)

    def within(self, size: Size, bound: int | None) -> Size:
        """The same size, in a run that fails if it is over the bound."""
        if bound is None or not isinstance(size, Symbolic) or high(size) <= bound:
            return size

        def make() -> Size:
            self.bound_checks.append(self.add(ops.WithinBound(bound), self.scalar(size, INT64)))
            # A device may go on to the end of a run that has failed.
            return self.variable(self.clamp(self.bound_checks[-1], high=bound), min(low(size), bound), bound)

        return self.remembered(("within", size, bound), make)

    def require_natural(self, size: Size) -> None:
        """For a size that grows with ranges: their sizes at which it is negative are no longer in them."""
        if low(size) < 0:
            self.naturals.append((size, next(iter(self.sources), "")))

    def require_fixed(self, x: Tensor, *axes: int) -> None:
        """Refuses an extent along one of these axes."""
        if any(axis in self.varying_axes(x) for axis in axes):
            raise self.refusal(x)

    def refusal(self, x: Tensor) -> UnsupportedError:
        axes = self.varying_axes(x)
        along = f"ax{'es' if len(axes) > 1 else 'is'} {' and '.join(map(str, axes))}"
        if all(map(is_known_early, self.shape(x))):
            return UnsupportedError(f"it cannot take a range along {along}; pin that dimension")
        return UnsupportedError(f"it cannot take a tensor whose size along {along} depends on the data")

    def with_shape(self, x: Tensor, sizes: Sequence[Size]) -> Tensor:
        """The start of each axis of `x`, with these sizes in place of its own. A negative one fails the run."""
        if self.shape(x) == tuple(sizes):
            return x
        natural = [maximum(size, 0) for size in sizes]
        with self.at_bounds():
            y = self.fit(x, [capacity(size) for size in natural])
            y = self.checked(y, product(at_most(0, size) for size in sizes), "a size is negative")
        return self.label(self._alias(y) if y is x else y, natural)

    def without_extents(self, x: Tensor) -> Tensor:
        """With its padding as if it were data."""
        return self._alias(x) if self.varies(x) else x

    def label(self, new: Tensor, sizes: Sequence[Size]) -> Tensor:
        """For a tensor that nothing else has seen."""
        assert all(
            room >= capacity(size) if isinstance(size, Symbolic) else room == size
            for room, size in zip(new.shape, sizes, strict=True)
        ), f"{new} cannot hold {sizes}"
        if any(isinstance(size, Symbolic) for size in sizes):
            self._shapes[new] = tuple(sizes)
            self.varying_sources.update(self.sources)
        else:
            self._shapes.pop(new, None)
        return new

    def _alias(self, x: Tensor) -> Tensor:
        with self.at_bounds():
            return replace(x) if x.is_constant else self.add(ops.Reshape(x.shape), x)

    def at_bounds(self) -> AbstractContextManager[None]:
        """Inside, operators take whole tensors, padding included, and their results have no extents."""
        return self._following(False)

    @contextmanager
    def _following(self, follows: bool) -> Iterator[None]:
        outer, self.follows_extents = self.follows_extents, follows
        try:
            yield
        finally:
            self.follows_extents = outer

    def remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """Makes it once, and again only if its nodes have since been moved into a region."""
        if key in self._remembered:
            value, count, last = self._remembered[key]
            if self.nodes[max(count - 1, 0) : count] == last:
                return value  # type: ignore[no-any-return]
        with self.at_bounds():
            made = make()
        self._remembered[key] = made, len(self.nodes), self.nodes[-1:]
        return made

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `remembered`, but at true sizes: for what each layer of a model would make again."""

        def at_true_sizes() -> T:
            with self._following(True):
                return make()

        return self.remembered(key, at_true_sizes)

    def fit(self, x: Tensor, shape: Sequence[int], fill: float | None = None) -> Tensor:
        """Cuts or pads the end of each axis. Call it `at_bounds`."""
        fill = x.zero_point if fill is None else fill
        if x.shape == tuple(shape):
            return x
        kept = self.slice(x, {axis: slice(size) for axis, size in enumerate(shape)})
        if not kept.size:
            return self.broadcast(self.constant(fill, x.dtype, quant=x.quant), shape)
        after = tuple(wanted - size for wanted, size in zip(shape, kept.shape, strict=True))
        return self.add(ops.Pad((0,) * x.rank, after, fill), kept) if any(after) else kept

    def scalar(self, size: Size, dtype: DType = INT32) -> Tensor:
        """Its value in a run."""
        if not isinstance(size, Symbolic):
            return self.constant(np.array(size % 2**64, np.uint64).astype(dtype))
        if (variable := size.variable) and variable.tensor:
            x, place = variable.tensor, variable.place
            return self.remembered((size, dtype), lambda: self.cast(self._element(x, place), dtype))
        if dtype != INT64:
            return self.remembered((size, dtype), lambda: self.cast(self.scalar(size, INT64), dtype))
        return self.remembered(size, lambda: self._computed(size))

    def _element(self, x: Tensor, place: int) -> Tensor:
        return (
            self.reshape(self.slice(self.reshape(x, (-1,)), {0: slice(place, place + 1)}), ())
            if x.rank
            else x
        )

    def _computed(self, size: Symbolic) -> Tensor:
        if (variable := size.variable) and variable.function:
            y = self.binary(variable.function, *(self.scalar(x, INT64) for x in variable.operands))
            return self.cast(y, INT64)
        terms = []
        for monomial, factor in size.terms:
            factors = [*map(of, monomial), *([factor] if factor != 1 or not monomial else [])]
            terms.append(self._folded("mul", (self.scalar(each, INT64) for each in factors)))
        return self._folded("add", terms)

    def _folded(self, function: ops.BinaryFunction, operands: Iterable[Tensor]) -> Tensor:
        return functools.reduce(functools.partial(self.binary, function), operands)

    def tensor_of(self, sizes: Size | Sequence[Size], dtype: DType = INT64) -> Tensor:
        """A scalar or a vector whose values stay known as sizes."""
        values = np.array(sizes, object)
        if not any(isinstance(size, Symbolic) for size in values.flat):
            return self.constant(values.astype(INT64).astype(dtype))
        with self.at_bounds():
            parts = [self.reshape(self.scalar(size, dtype), (1,)) for size in values.flat]
            y = self._alias(self.reshape(self.concat(parts, 0), values.shape))
        self.values[y] = values
        return y

    def places(self, count: int, axis: int = 0, rank: int = 1, dtype: DType = INT32) -> Tensor:
        """0 to count - 1 along one axis, shaped to broadcast."""
        if count > MAX_BOUND:
            raise UnsupportedError(
                f"an axis whose size depends on the data may reach {count:,}, and the limit is {MAX_BOUND:,}. "
                "Bound the node that it comes from with --bound NODE=N"
            )
        shape = (count, *[1] * (rank - 1 - axis))
        return self.remembered(
            (shape, dtype), lambda: self.constant(np.arange(count, dtype=dtype).reshape(shape))
        )

    def in_use(self, size: Size, count: int, axis: int, rank: int) -> Tensor:
        """Which of `count` places along an axis lie before `size`."""
        dtype = INT16 if max(count, -low(size), high(size)) <= limits(INT16)[1] else INT32

        def make() -> Tensor:
            return self.binary("lt", self.places(count, axis, rank, dtype), self.scalar(size, dtype))

        return self.remembered(("in use", size, count, rank - axis), make)

    def masked(self, x: Tensor, fill: Operand, axes: Iterable[int] | None = None) -> Tensor:
        """`x`, with its extents, and with `fill` as its padding along these axes; by default along all."""
        return self.filled(x, self.shape(x), fill, axes) if self.varies(x) else x

    def cut_off(self, x: Tensor, axis: int) -> Tensor:
        """For a reader of places that are not known early. The mask tells `liveness` that it needs no padding."""
        is_ranged = is_known_early(self.shape(x)[axis]) and not x.is_constant
        return self.masked(x, x.zero_point, [axis]) if is_ranged else x

    def filled(
        self, x: Tensor, sizes: Sequence[Size], fill: Operand, axes: Iterable[int] | None = None
    ) -> Tensor:
        """As `masked`, for a tensor that is known to have these sizes."""
        chosen = range(x.rank) if axes is None else axes
        varying = [axis for axis in chosen if isinstance(sizes[axis], Symbolic)]
        if not varying or not x.size:
            return x
        with self.at_bounds():
            if not isinstance(fill, Tensor) and all(is_known_early(sizes[at]) for at in varying):
                for at in varying:
                    x = self.add(ops.MaskPadding(at, fill), x, self.scalar(sizes[at]))
                return self.label(x, sizes)
            mask = self._folded("and", [self.in_use(sizes[at], x.shape[at], at, x.rank) for at in varying])
            value = fill if isinstance(fill, Tensor) else self.constant(fill, x.dtype, quant=x.quant)
            return self.label(self.add(ops.Select(), mask, x, value, quant=x.quant), sizes)

    def checked(self, x: Tensor, condition: Size, fault: str) -> Tensor:
        """`x`, in a run that fails as with a bad index unless the condition holds. One that never does is `fault`."""
        if condition == 0:
            raise ModelError(fault)
        if condition == 1 or not x.size:
            return x
        with self.at_bounds():
            index = self.cast(self.unary("not", self.scalar(condition, BOOL)), INT32)
            y = self.add(ops.Gather(0), self.reshape(x, (1, *x.shape)), index)
        return self.label(y, self.shape(x))
