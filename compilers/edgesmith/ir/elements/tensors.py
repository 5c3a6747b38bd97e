"""From a term back to nodes: the tensor that holds its value at every index."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from edgesmith.ir.builder import Builder
from edgesmith.ir.elements.terms import Applied, Element, Term
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size, Sizes, Symbolic
from edgesmith.ir.tensor import FLOAT, DType, Tensor


def linear_form(place: Size, index: Sizes) -> tuple[int, list[int]] | None:
    """The offset, and the step of each index, if nothing else is in it."""
    factors = dict(sz.terms_of(place))
    steps = [factors.pop(at.terms[0][0], 0) if isinstance(at, Symbolic) else 0 for at in index]
    offset = factors.pop((), 0)
    return None if factors else (offset, steps)


def strided(b: Builder, x: Tensor, place: Size, index: Sizes) -> Tensor | None:
    """The elements of the flattened `x` at `place`, with an axis for each index. It has size 1 if that is not used."""
    if not (form := linear_form(place, index)) or min(form[0], *form[1]) < 0 or form[0] >= x.size:
        return None
    offset, steps = form
    counts = [sz.high(at) + 1 if step else 1 for at, step in zip(index, steps, strict=True)]
    used = sorted((axis for axis, step in enumerate(steps) if step), key=lambda axis: -steps[axis])
    strides = list(itertools.pairwise([x.size, *(steps[axis] for axis in used), 1]))
    if any(outer % inner for outer, inner in strides):
        return None
    shape, wanted = [outer // inner for outer, inner in strides], [*(counts[axis] for axis in used), 1]
    starts = map(int, np.unravel_index(offset, shape))
    cuts = [slice(start, start + count) for start, count in zip(starts, wanted, strict=True)]
    if any(cut.stop > size for cut, size in zip(cuts, shape, strict=True)):
        return None
    # A last axis of 1 would leave the copy no vectors.
    rank = len(shape) - (shape[-1] == 1)
    y = b.slice(b.reshape(x, shape[:rank]), dict(enumerate(cuts[:rank])))
    assert y.size == math.prod(counts)
    return b.reshape(b.transpose(b.reshape(y, wanted[:-1]), np.argsort(used).tolist()), counts)


class TermBuilder:
    """Each term is made once. `current` gives the builder's tensor for one that a term names."""

    def __init__(self, b: Builder, current: Callable[[Tensor], Tensor] = lambda x: x) -> None:
        self._b, self._current = b, current
        self._made: dict[tuple[Term, Sizes, DType], Tensor | None] = {}

    def tensor(self, term: Term, index: Sequence[Size], dtype: DType = FLOAT) -> Tensor | None:
        """As `strided`. None if it depends on more than these indices."""
        key = term, tuple(index), dtype
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def _make(self, term: Term, index: Sizes, dtype: DType) -> Tensor | None:
        if isinstance(term, Element):
            return strided(self._b, self._current(term.tensor), term.place, index)
        if isinstance(term, Applied):
            pairs = zip(term.operands, term.types, strict=True)
            operands = [y for x, kind in pairs if (y := self.tensor(x, index, kind))]
            return self._b.add(term.op, *operands) if len(operands) == len(term.operands) else None
        return (
            None
            if isinstance(term, Symbolic)
            else self._b.constant(np.full([1] * len(index), term, dtype), dtype)
        )
