"""Symbolic sizes: polynomials in run-time integers, each with an interval.

Being symbolic shows when two extents are the same, and when a size is fixed after all, as n + (300 - n) is. A
condition is a size that is 0 or 1, so a product is a conjunction.
"""

import functools
import hashlib
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from edgesmith.ir.intervals import Interval
from edgesmith.ir.ranges import Range
from edgesmith.ir.tensor import Tensor

Function = Literal["min", "max", "div", "mul", "lt", "eq"]

# A product is not multiplied out into more terms than this, nor to a higher degree.
_MOST_TERMS, _MOST_FACTORS = 32, 8


@dataclass(frozen=True, order=True)
class Variable:
    """`function` of two operands, or else the element `place` of a tensor."""

    key: str
    low: int = field(compare=False)
    high: int = field(compare=False)
    tensor: Tensor | None = field(default=None, compare=False)
    place: int = field(default=0, compare=False)
    function: Function | None = field(default=None, compare=False)
    operands: tuple["Size", ...] = field(default=(), compare=False, repr=False)
    range_name: str | None = field(default=None, compare=False)  # if it is the size of a `Range`
    sums: tuple["LimitedSum", ...] = field(default=(), compare=False, repr=False)  # that it is a term of

    @functools.cached_property
    def range_names(self) -> frozenset[str]:
        own = [] if self.range_name is None else [self.range_name]
        return frozenset(own).union(*map(range_names, self.operands))

    @functools.cached_property
    def is_known_early(self) -> bool:
        return all(map(is_known_early, self.operands)) if self.function else self.range_name is not None


class LimitedSum(NamedTuple):
    """The variables with these keys add up to a value in this interval."""

    keys: tuple[str, ...]
    low: int
    high: int


Monomial = tuple[Variable, ...]


@dataclass(frozen=True)
class Symbolic:
    """A sum of sorted monomials, each with its coefficient. It is never a constant."""

    terms: tuple[tuple[Monomial, int], ...]

    @functools.cached_property
    def interval(self) -> tuple[int, int]:
        spans = {
            monomial: functools.reduce(_times, ((each.low, each.high) for each in monomial), (factor, factor))
            for monomial, factor in self.terms
        }
        found = [_added(spans.values())]
        linear = {
            monomial[0].key: (monomial, factor) for monomial, factor in self.terms if len(monomial) == 1
        }
        for keys, least, most in {each for monomial, _ in linear.values() for each in monomial[0].sums}:
            terms = dict(linear.get(key, ((), 0)) for key in keys)
            factor, *others = set(terms.values())
            if not others and len(terms) == len(keys):
                rest = (span for monomial, span in spans.items() if monomial not in terms)
                found.append(_added([_times((least, most), (factor, factor)), *rest]))
        return max(span[0] for span in found), min(span[1] for span in found)

    @property
    def variable(self) -> Variable | None:
        """If it is just one."""
        (monomial, factor), *others = self.terms
        return monomial[0] if not others and factor == len(monomial) == 1 else None

    def __add__(self, other: "Size") -> "Size":
        return _polynomial([*self.terms, *terms_of(other)])

    def __mul__(self, other: "Size") -> "Size":
        terms = [(tuple(sorted(a + b)), p * q) for a, p in self.terms for b, q in terms_of(other)]
        is_large = len(terms) > _MOST_TERMS or any(len(monomial) > _MOST_FACTORS for monomial, _ in terms)
        if is_large and isinstance(other, Symbolic):
            return _applied("mul", self, other, *_times(self.interval, other.interval))
        return _polynomial(terms)

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"up to {high(self)}"


Size: TypeAlias = int | Symbolic
Sizes = tuple[Size, ...]


def _times(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    corners = [p * q for p in a for q in b]
    return min(corners), max(corners)


def _added(spans: Iterable[tuple[int, int]]) -> tuple[int, int]:
    least, most = map(sum, zip(*spans, strict=True))
    return least, most


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Symbolic) else (((), size),)


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Size:
    factors: Counter[Monomial] = Counter()
    for monomial, factor in terms:
        factors[monomial] += factor
    kept: Mapping[Monomial, int] = {monomial: factor for monomial, factor in factors.items() if factor}
    return Symbolic(tuple(sorted(kept.items()))) if any(kept) else kept.get((), 0)


def of(variable: Variable) -> Size:
    return variable.low if variable.low == variable.high else Symbolic((((variable,), 1),))


def of_ranges(ranges: Sequence[Range]) -> dict[str, Size]:
    """Each one's size, by name."""
    sums = [each for each in ranges if each.parts]
    sizes = {}
    for each in (each for each in ranges if not each.parts):
        limits = tuple(
            LimitedSum(tuple(f"range {part}" for part in x.parts), x.low - x.offset, x.high - x.offset)
            for x in sums
            if each.name in x.parts
        )
        key = f"range {each.name}"
        sizes[each.name] = of(
            Variable(key, each.low, each.high, each.tensor, range_name=each.name, sums=limits)
        )
    for each in sums:
        sizes[each.name] = functools.reduce(operator.add, (sizes[part] for part in each.parts), each.offset)
    return sizes


def value_at(size: Size, ranges: Mapping[str, int]) -> int:
    """For a size that `is_known_early`, and each range's size by name."""

    @functools.cache
    def of_variable(variable: Variable) -> int:
        if not variable.function:
            return ranges[str(variable.range_name)]
        return int(low(_MEANINGS[variable.function](*map(of_size, variable.operands))))

    def of_size(size: Size) -> int:
        return sum(factor * math.prod(map(of_variable, monomial)) for monomial, factor in terms_of(size))

    return of_size(size)


def range_names(size: Size) -> frozenset[str]:
    """Of the ranges that it depends on."""
    return frozenset().union(
        *(variable.range_names for monomial, _ in terms_of(size) for variable in monomial)
    )


def is_known_early(size: Size) -> bool:
    """Whether it follows from the sizes of ranges alone, and so is known before a run starts."""
    return all(variable.is_known_early for monomial, _ in terms_of(size) for variable in monomial)


def _applied(function: Function, a: Size, b: Size, least: int, most: int) -> Size:
    texts = [
        str([([each.key for each in monomial], factor) for monomial, factor in terms_of(x)]) for x in (a, b)
    ]
    text = str([function, texts if function in ("div", "lt") else sorted(texts)])
    key = hashlib.sha256(text.encode()).hexdigest()
    return of(Variable(key, least, most, function=function, operands=(a, b)))


def low(size: Size) -> int:
    return size.interval[0] if isinstance(size, Symbolic) else size


def high(size: Size) -> int:
    return size.interval[1] if isinstance(size, Symbolic) else size


def interval_of(sizes: Iterable[Size]) -> Interval:
    return Interval.around(*(end(size) for size in sizes for end in (low, high)))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result *= size
    return result


def _operands(size: Size, function: Function) -> Sizes:
    variable = size.variable if isinstance(size, Symbolic) else None
    return variable.operands if variable and variable.function == function else ()


def never_exceeds(a: Size, b: Size, depth: int = 3) -> bool:
    """Whether a <= b is proven. It looks `depth` levels into minima and maxima."""
    if low(b - a) >= 0:
        return True
    if not depth:
        return False
    sufficient = [*((x, b) for x in _operands(a, "min")), *((a, x) for x in _operands(b, "max"))]
    return any(never_exceeds(*pair, depth - 1) for pair in sufficient)


def minimum(a: Size, b: Size) -> Size:
    if never_exceeds(a, b):
        return a
    return b if never_exceeds(b, a) else _applied("min", a, b, min(low(a), low(b)), min(high(a), high(b)))


def maximum(a: Size, b: Size) -> Size:
    if never_exceeds(b, a):
        return a
    return b if never_exceeds(a, b) else _applied("max", a, b, max(low(a), low(b)), max(high(a), high(b)))


def clamp(size: Size, least: Size, most: Size) -> Size:
    return minimum(maximum(size, least), most)


def less(a: Size, b: Size) -> Size:
    return 0 if never_exceeds(b, a) else 1 if low(b - a) > 0 else _applied("lt", a, b, 0, 1)


def at_most(a: Size, b: Size) -> Size:
    return 1 - less(b, a)


def equal(a: Size, b: Size) -> Size:
    return 1 if a == b else _applied("eq", a, b, 0, 1) if low(a - b) <= 0 <= high(a - b) else 0


def either(a: Size, b: Size) -> Size:
    return maximum(a, b)


def choose(condition: Size, then: Size, otherwise: Size) -> Size:
    chosen = otherwise + condition * (then - otherwise)
    return clamp(chosen, min(low(then), low(otherwise)), max(high(then), high(otherwise)))


def exact_quotient(a: Size, b: Size) -> Size | None:
    """If `b` is one term that divides each of a's, or `a` is a multiple of it."""
    (divisor, scale), *others = terms_of(b)
    if not scale:
        return None
    if others:
        multiple = terms_of(a)[0][1] // scale
        return multiple if multiple * b == a else None
    if any(factor % scale or (factor and Counter(divisor) - Counter(each)) for each, factor in terms_of(a)):
        return None
    return _polynomial(
        (tuple((Counter(each) - Counter(divisor)).elements()), factor // scale)
        for each, factor in terms_of(a)
    )


def quotient(a: Size, b: Size) -> Size:
    """As the IR divides: it truncates, and a divisor of 0 gives 0."""
    if low(b) > 0 and (exact := exact_quotient(a, b)) is not None:
        return exact
    divisors = [n for n in (low(b), -1, 0, 1, high(b)) if low(b) <= n <= high(b)]
    ends = [
        abs(p) // abs(q) * int(math.copysign(1, p * q)) if q else 0
        for p in (low(a), high(a))
        for q in divisors
    ]
    return _applied("div", a, b, min(ends), max(ends))


def steps_within(distance: Size, step: Size) -> Size:
    """How many of 0, step, 2 * step and so on lie below `distance`, for a positive step."""
    distance = maximum(distance, 0)
    if (exact := exact_quotient(distance, step)) is not None and low(step) > 0:
        return exact
    # Adding step - 1 before dividing could overflow.
    whole = quotient(distance, step)
    count = whole + less(whole * step, distance)
    return minimum(count, -(-high(distance) // max(low(step), 1)))


def range_length(start: Size, stop: Size, step: Size) -> Size:
    """As `len(range(start, stop, step))`."""
    return steps_within((1 - 2 * less(step, 0)) * (stop - start), maximum(step, -step))


_MEANINGS: dict[Function, Callable[[Size, Size], Size]] = {
    "min": minimum, "max": maximum, "div": quotient, "mul": operator.mul, "lt": less, "eq": equal,
}  # fmt: skip
