"""Proves that a mask is causal, perhaps within a window, and finds what is left of it for the keys that are seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgesmith.ir import Tensor, ops
from edgesmith.ir.elements import Applied, Element, Facts, Term, TermBuilder, Tracer, index_below
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size

# A key that is filled with this has no weight in a row that has another key, and a row that has none is uniform.
MASKING = -1e4


@dataclass(frozen=True)
class Mask:
    """A part of the bias: `values` times `scale`, or `scale` itself where `values` equals `fills`."""

    values: Tensor  # [batch, head, query, key], of which all but the last may be 1
    scale: float
    fills: bool | None

    def hides(self, term: Term, limit: float = MASKING) -> bool:
        """Whatever the data. What is added to a masking number is taken to be as small as scores are."""
        if isinstance(term, Applied):
            if isinstance(term.op, ops.Select):
                return all(self.hides(x, limit) for x in term.operands[1:])
            return term.op == ops.Binary("add") and any(self.hides(x, limit) for x in term.operands)
        if not isinstance(term, int | float):
            return False
        return (
            term * self.scale <= limit if self.fills is None else term == self.fills and self.scale <= limit
        )


@dataclass(frozen=True)
class Visibility:
    """As `ops.Attention` states it."""

    causal: bool = False
    window: int | None = None
    # False if the mask is finite. In the source, a query whose visible keys are all masked then sees the others too.
    is_exact: bool = True


class MaskProver:
    """For one attention, with these bounds and true sizes of its samples, queries and keys."""

    def __init__(self, tracer: Tracer, bounds: Sequence[int], sizes: Sequence[Size]) -> None:
        self._tracer = tracer
        sample, self._query, self._key = map(index_below, ("sample", "query", "key"), bounds)
        samples, queries, keys = sizes
        self._age = keys - queries + self._query - self._key  # 0 for a query's own key
        later = samples - 1 - sample
        # The products are for masks that are read as one vector of all the samples' keys.
        self._facts = tracer.facts.given(
            queries - 1 - self._query, keys - 1 - self._key, later, later * keys, sample * keys
        )

    def visibility(self, masks: Sequence[Mask]) -> Visibility:
        future = self._facts.given(-self._age - 1)
        if not any(self._hides_all(mask, future) for mask in masks):
            return Visibility()
        window = min(filter(None, map(self._window, masks)), default=None)
        is_exact = any(self._hides_all(mask, future, -math.inf) for mask in masks)
        return Visibility(future.are_possible or window is not None, window, is_exact)

    def by_key(self, mask: Mask, visibility: Visibility, builder: TermBuilder) -> Tensor | None:
        """Values that are the mask's own wherever a key is visible, and have no axis of queries."""
        facts = self._facts.given(self._age) if visibility.causal else self._facts
        facts = facts.given(visibility.window - 1 - self._age) if visibility.window else facts
        terms = {term for _, term in self._cases(mask, facts) or ()}
        sample, head, _, key = self._element(mask).index
        return (
            builder.tensor(terms.pop(), (sample, head, 0, key), mask.values.dtype)
            if len(terms) == 1
            else None
        )

    def _window(self, mask: Mask) -> int | None:
        """A comparison with the age has set the hidden keys apart, so it is among their facts."""
        cases = self._cases(mask, self._facts.given(self._age)) or ()
        limits = {self._age - fact for facts, term in cases if mask.hides(term) for fact in facts.sizes}
        windows = sorted(
            limit for limit in limits if isinstance(limit, int) and 0 < limit <= sz.high(self._age)
        )
        return next((n for n in windows if self._hides_all(mask, self._facts.given(self._age - n))), None)

    def _hides_all(self, mask: Mask, facts: Facts, limit: float = MASKING) -> bool:
        cases = self._cases(mask, facts)
        return cases is not None and all(mask.hides(term, limit) for _, term in cases)

    def _cases(self, mask: Mask, facts: Facts) -> list[tuple[Facts, Term]] | None:
        return self._tracer.cases(self._element(mask), facts)

    def _element(self, mask: Mask) -> Element:
        """A mask with fewer samples repeats, so its index is one of its own."""
        batch, heads, queries, _ = mask.values.shape
        sample, head = index_below("sample", batch), index_below("head", heads)
        return Element(mask.values, (sample, head, self._query if queries > 1 else 0, self._key))
