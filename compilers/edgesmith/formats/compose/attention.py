"""The parts of fused attention, at true sizes, on [batch, head, token, depth].

They are written out, so that every target takes them. `passes/attention` finds them again.
"""

import math
from collections.abc import Sequence

from edgesmith.errors import ModelError
from edgesmith.ir import Tensor, ops
from edgesmith.ir.extents import ExtentBuilder, Size, movement
from edgesmith.ir.extents import size as sz
from edgesmith.ir.tensor import INT64


def split_heads(b: ExtentBuilder, x: Tensor, count: int) -> Tensor:
    """From [batch, token, channel]."""
    if x.rank != 3 or count < 1 or x.shape[2] % count:
        raise ModelError(f"it cannot divide {x} into {count} heads")
    b.require_fixed(x, 2)
    return b.transpose(movement.reshape(b, x, (*b.shape(x)[:2], count, x.shape[2] // count)), (0, 2, 1, 3))


def merge_heads(b: ExtentBuilder, x: Tensor) -> Tensor:
    batch, count, tokens, depth = b.shape(x)
    return movement.reshape(b, b.transpose(x, (0, 2, 1, 3)), (batch, tokens, count * depth))


def positions(b: ExtentBuilder, count: Size, trailing: int = 0) -> Tensor:
    """0 to count - 1, with so many axes of size 1 after them."""
    places = b.places(sz.high(count), 0, 1 + trailing, INT64)
    return b.with_shape(places, (count, *[1] * trailing))


def angles(b: ExtentBuilder, table: Tensor, places: Tensor) -> Tensor:
    """The rows of a table of cosines or sines for [batch, token], as [batch, 1, token, pair]. Layers share them."""

    def make() -> Tensor:
        rows = b.add(ops.Gather(0), table, places)
        return movement.reshape(b, rows, (b.shape(rows)[0], 1, *b.shape(rows)[1:]))

    if table.rank != 2 or places.rank != 2:
        raise ModelError(f"it cannot look up the positions {places} in {table}")
    return b.shared(("angles", table, places), make)


def rotate(b: ExtentBuilder, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """Turns as many pairs of each head's first channels as `cos` has entries."""
    half = cos.shape[-1]
    if 2 * half > x.shape[3] or cos.shape != sin.shape:
        raise ModelError(f"its tables {cos} and {sin} do not fit heads of depth {x.shape[3]}")
    cuts = (
        (slice(0, 2 * half, 2), slice(1, 2 * half, 2))
        if interleaved
        else (slice(half), slice(half, 2 * half))
    )
    first, second = (b.slice(x, {3: cut}) for cut in cuts)
    turned = [
        b.binary("sub", b.binary("mul", first, cos), b.binary("mul", second, sin)),
        b.binary("add", b.binary("mul", second, cos), b.binary("mul", first, sin)),
    ]
    if interleaved:
        pairs = b.concat([movement.reshape(b, y, (*b.shape(y), 1)) for y in turned], 4)
        turned = [movement.reshape(b, pairs, (*b.shape(x)[:3], 2 * half))]
    return b.concat([*turned, b.slice(x, {3: slice(2 * half, None)})], 3)


def causal_bias(
    b: ExtentBuilder, offset: Tensor, queries: Size, keys: Size, window: int | None = None
) -> Tensor:
    """Query i sees the keys up to offset + i, and only `window` of them if that is given."""
    own, key = b.binary("add", positions(b, queries, 1), offset), positions(b, keys)
    seen = b.binary("le", key, own)
    if window is not None:
        seen = b.binary("and", seen, b.binary("lt", b.binary("sub", own, window), key))
    return b.select(seen, 0, -math.inf)


def attend(
    b: ExtentBuilder,
    heads: Sequence[Tensor],
    scale: float | None,
    biases: Sequence[Tensor],
    softcap: float = 0,
    sinks: Tensor | None = None,
) -> Tensor:
    """Q, K and V to [batch, query, channel]. `sinks` has a further score for each head, which weighs no value."""
    q, k, v = heads
    if {q.rank, k.rank, v.rank} != {4} or q.shape[1] % k.shape[1] or k.shape[1] != v.shape[1]:
        raise ModelError(f"its queries {q} do not fit its keys {k} and values {v}")
    k, v = (_repeated(b, x, q.shape[1]) for x in (k, v))
    products = b.add(ops.MatMul(), q, b.transpose(k, (0, 1, 3, 2)))
    scores = b.binary("mul", products, scale or q.shape[3] ** -0.5)
    if softcap:
        scores = b.binary("mul", b.unary("tanh", b.binary("div", scores, softcap)), softcap)
    for bias in biases:
        scores = b.binary("add", scores, bias)
    if sinks is None:
        weights = b.add(ops.Softmax(), scores)
    else:
        extra = movement.expand(b, b.reshape(sinks, (-1, 1, 1)), (*b.shape(scores)[:3], 1))
        weights = b.slice(b.add(ops.Softmax(), b.concat([extra, scores], 3)), {3: slice(1, None)})
    return merge_heads(b, b.add(ops.MatMul(), weights, v))


def _repeated(b: ExtentBuilder, x: Tensor, count: int) -> Tensor:
    batch, own, *rest = b.shape(x)
    if own == count:
        return x
    copies = movement.expand(b, movement.reshape(b, x, (batch, own, 1, *rest)), (count // x.shape[1], 1, 1))
    return movement.reshape(b, copies, (batch, count, *rest))
