"""Finds the heads of Q, K and V in the tensors that hold them, so that as little as possible is transposed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from edgesmith.ir.ops.attention import Heads
from edgesmith.passes.views import Run, View, joined


@dataclass(frozen=True)
class Operand:
    view: View  # [batch, token, channel], or a cache's [batch, head, key, depth]
    heads: Heads
    scale: float

    @property
    def moved(self) -> int:
        """How many elements are copied to make it."""
        return 0 if self.view.is_reshape else math.prod(self.view.shape)


def cheapest_split(
    factors: list[list[tuple[View, float]]], count: int, by_head: bool
) -> list[Operand] | None:
    """Q, K and V, with the `count` matrices divided into samples and heads so that the least is transposed.

    Each factor is given in several forms: a view as [..., token, depth], with the scale that it leaves out.
    With `by_head`, K and V may stay in a cache's layout.
    """
    splits = []
    for heads in (n for n in range(count, 0, -1) if not count % n):
        choices = [
            [x for form in forms for x in _operands(*form, count // heads, heads, at > 0, by_head and at > 0)]
            for at, forms in enumerate(factors)
        ]
        if all(choices):
            splits.append([min(each, key=lambda x: x.moved) for each in choices])
    # A cache says which axis has the heads.
    # The output is likely to be wanted in Q's layout, so that counts twice.
    cached = [split for split in splits if len(split[1].view.axes) == 4]
    return min(cached or splits, key=lambda split: sum(x.moved for x in (split[0], *split)), default=None)


def in_rows(forms: list[View]) -> Operand | None:
    """The cheapest way to read one of these views of [batch, head, token, depth] as [batch, token, channel]."""
    found = (
        x
        for view in forms
        for x in _operands(view, 1, view.shape[0], view.shape[1], may_share=False, by_head=False)
    )
    return min(found, key=lambda x: x.moved, default=None)


def _operands(
    matrices: View, scale: float, batch: int, count: int, may_share: bool, by_head: bool
) -> Iterator[Operand]:
    """The ways to read these matrices: where they are in the base's rows, and from a copy."""
    if not (view := matrices.reshaped((batch, count, *matrices.shape[-2:]))):
        return
    (samples, heads, tokens, depths), depth = view.axes, view.shape[3]
    if may_share and heads and not heads[-1].stride:
        heads = heads[:-1]
    count = math.prod(run.size for run in heads)
    cache = View(view.base, (samples, heads, tokens, depths), view.offset)
    if by_head and cache.is_reshape and view.base.shape[-3:] == cache.shape[1:]:
        yield Operand(cache, Heads.packed(count, depth), scale)
    rows = math.prod(run.size for run in (*samples, *tokens) if run.stride)
    width = view.base.size // rows
    stride = heads[0].stride if heads else depth
    places = sorted((run for run in (*samples, *tokens) if run.stride), key=lambda run: -run.stride)
    is_rows = joined([*places, Run(width, 1)]) == View.of(view.base).flat
    fits = view.offset + (count - 1) * stride + depth <= width
    if is_rows and fits and len(heads) <= 1 and depths == joined([Run(depth, 1)]):
        whole = View(view.base, (samples, tokens, joined([Run(width, 1)])))
        yield Operand(whole, Heads(count, depth, view.offset, stride), scale)
    elif math.prod(run.size for run in view.flat if run.stride) == view.base.size:
        packed = View(view.base, (samples, tokens, joined((*heads, *depths))))
        yield Operand(packed, Heads.packed(count, depth), scale)
