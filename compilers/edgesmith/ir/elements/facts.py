"""Linear inequalities between symbolic sizes, decided by Fourier-Motzkin elimination."""

import math
from collections.abc import Iterable

from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size, Symbolic, Variable

# An elimination that would keep more inequalities than this gives up, and proves nothing.
_MOST_INEQUALITIES = 400


class Undecided(Exception):
    """The facts allow both `size` >= 0 and its opposite."""

    def __init__(self, size: Size) -> None:
        self.size = size


def index_below(name: str, count: int) -> Size:
    """Any index of an axis of this size."""
    return sz.of(Variable(f"index {name} of {count}", 0, count - 1))


class Facts:
    """Sizes that are known not to be negative."""

    def __init__(self, sizes: Iterable[Size] = ()) -> None:
        self.sizes = tuple(sizes)
        self._proven: dict[Size, bool] = {}

    def given(self, *sizes: Size) -> "Facts":
        return Facts((*self.sizes, *sizes))

    @property
    def are_possible(self) -> bool:
        return _may_hold(self.sizes)

    def prove(self, size: Size) -> bool:
        """That it is not negative."""
        if sz.low(size) >= 0 or sz.high(size) < 0:
            return sz.low(size) >= 0
        if size not in self._proven:
            self._proven[size] = not _may_hold((*self.sizes, -size - 1))
        return self._proven[size]

    def less(self, a: Size, b: Size) -> bool:
        """Raises Undecided."""
        if self.prove(b - a - 1):
            return True
        if self.prove(a - b):
            return False
        raise Undecided(b - a - 1)

    def divided(self, a: Size, b: Size) -> tuple[Size, Size] | None:
        """The quotient and the remainder, where both are polynomials and `a` is not negative."""
        if not self.prove(a) or not self.prove(b - 1):
            return None
        if self.prove(b - a - 1):
            return 0, a
        lead = Symbolic(b.terms[-1:]) if isinstance(b, Symbolic) else b
        parts = (Symbolic((term,)) for term in sz.terms_of(a) if term[0])
        quotient: Size = sum(sz.exact_quotient(part, lead) or 0 for part in parts)
        if isinstance(b, int):
            quotient += sz.low(a - quotient * b) // b
        rest = a - quotient * b
        return (quotient, rest) if self.prove(rest) and self.prove(b - rest - 1) else None


def _may_hold(sizes: Iterable[Size]) -> bool:
    """False only if no integers satisfy them all. Each product of variables counts as a variable of its own."""
    sums = [dict(sz.terms_of(size)) for size in sizes]
    monomials = sorted({monomial for terms in sums for monomial in terms if monomial})
    for monomial in monomials:
        least, most = Symbolic(((monomial, 1),)).interval
        sums += [{monomial: 1, (): -least}, {monomial: -1, (): most}]
    rows = _tightest(
        [*(terms.get(monomial, 0) for monomial in monomials), terms.get((), 0)] for terms in sums
    )
    for _ in monomials:
        lower, upper = ([row for row in rows if row[0] * sign > 0] for sign in (1, -1))
        if len(lower) * len(upper) > _MOST_INEQUALITIES:
            return True
        joined = [[p * -b[0] + q * a[0] for p, q in zip(a, b, strict=True)] for a in lower for b in upper]
        rows = _tightest(row[1:] for row in (*joined, *rows) if not row[0])
    return all(constant >= 0 for (constant,) in rows)


def _tightest(rows: Iterable[list[int]]) -> list[list[int]]:
    """Rows of factors and then a constant: in lowest terms, and only the strongest of those that are parallel."""
    constants: dict[tuple[int, ...], int] = {}
    for *factors, constant in rows:
        divisor = math.gcd(*factors) or 1
        key, constant = tuple(factor // divisor for factor in factors), constant // divisor
        constants[key] = min(constant, constants.get(key, constant))
    return [[*key, constant] for key, constant in constants.items()]
