"""Seeded attention layers, float or int8, for testing any target against the interpreter."""

from dataclasses import replace

import numpy as np

from edgesmith.ir import Quant, ops
from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.ops.attention import SCORE_QUANT, Heads


def attend(b, op, q, k, v, *bias):
    """On a `Layers` builder. In int8 the scale is changed, so that random bytes give scores of a few nats."""
    if not b.quantised:
        return b.add(op, q, k, v, *bias)
    scale = b.pick(0.5, 2, 6) / (q.q.scale * k.q.scale * 5500 * op.query.depth**0.5)
    quant = Quant.of(v.q.scale * b.pick(0.4, 1.1), b.pick(0, v.zero_point))
    op = replace(op, scale=scale).in_integers(q, k, v, quant, b.pick(-128, -100))
    return b.add(op, q, k, v, *bias, quant=quant)


def mask(b, *shape):
    """A constant bias that also masks a fifth of the keys, but never the first."""
    values = np.where(b.random.random(shape) < 0.2, -np.inf, b.random.normal(size=shape))
    values[..., 0] = 0
    if not b.quantised:
        return b.constant(values)
    return b.constant(np.clip(values / SCORE_QUANT.scale, -32768, None), np.int16, quant=SCORE_QUANT)


def self_attention(b, batch, tokens, heads, depth, *bias):
    """On one tensor that holds Q, K and V."""
    x = b.feed(batch, tokens, 3 * heads * depth)
    layouts = (Heads.packed(heads, depth, at * heads * depth) for at in range(3))
    return attend(b, ops.Attention(*layouts, depth**-0.5), x, x, x, *bias)


def attentions(b):
    """One of each kind."""
    yield self_attention(b, 1, 37, 2, 64, mask(b, 1, 1, 1, 37))
    yield self_attention(b, 4, 9, 3, 5, mask(b, 2, 3, 9, 9))
    # Each head's Q, K and V side by side, with a deeper V.
    x = b.feed(1, 20, 64)
    yield attend(b, ops.Attention(Heads(2, 8, 0, 32), Heads(2, 8, 8, 32), Heads(2, 16, 16, 32), 0.4), x, x, x)
    # Grouped queries against other tokens, with a computed bias.
    grouped = ops.Attention(Heads.packed(4, 18), Heads.packed(2, 18), Heads.packed(2, 26), 0.3)
    name, shape = f"in{len(b.inputs)}", (1, 1, 11, 70)
    bias = b.input(name, shape, np.int16, SCORE_QUANT) if b.quantised else b.input(name, shape, np.float32)
    yield attend(b, grouped, b.feed(1, 11, 72), b.feed(1, 70, 36), b.feed(1, 70, 52), bias)
    # So many keys that integer weights are wider than a byte; and a single key.
    single = ops.Attention(*[Heads.packed(1, 16)] * 3, 0.25)
    yield attend(b, single, b.feed(1, 3, 16), *[b.feed(1, 330, 16)] * 2, mask(b, 1, 1, 3, 330))
    yield attend(b, single, b.feed(1, 1, 16), *[b.feed(1, 1, 16)] * 2)


def grouped(heads, shared, depth, **options):
    return ops.Attention(
        Heads.packed(heads, depth), *[Heads.packed(shared, depth)] * 2, depth**-0.5, **options
    )


def encoded_attentions(b, sizes):
    """On K and V in each narrow encoding, with a depth that ends in part of a vector."""
    for encoding in (CacheEncoding.FLOAT16, CacheEncoding.INT8):
        encode = ops.EncodeHeads(Heads.packed(2, 20, 3), encoding)
        stored = [Heads(2, 20, 0, encode.stored.depth)] * 2
        op = ops.Attention(Heads.packed(4, 20), *stored, 0.3, causal=True, encoding=encoding)
        yield b.add(op, b.feed(1, 21, 80), *(b.add(encode, b.feed(1, 45, 43)) for _ in "kv"), sizes)


def decoder_attentions(b, sizes):
    """One of each kind that a decoder has."""
    yield attend(
        b, grouped(6, 2, 16, causal=True), b.feed(1, 21, 96), *(b.feed(1, 2, 45, 16) for _ in "kv"), sizes
    )
    # So many keys that they go by blocks, of which the window leaves some out.
    op, x = grouped(8, 1, 8, causal=True, window=110), b.feed(1, 1, 300, 8)
    yield attend(b, op, b.feed(1, 40, 64), x, x, mask(b, 1, 8, 1, 300), sizes)
    # A window, in two samples with a mask, on heads that fill no vector.
    op, x = grouped(2, 2, 5, causal=True, window=7), b.feed(2, 45, 10)
    yield attend(
        b, op, b.feed(2, 21, 10), x, x, mask(b, 1, 2, 21, 45) if b.quantised else b.feed(2, 1, 21, 45), sizes
    )
    yield self_attention(b, 1, 45, 2, 8, mask(b, 1, 1, 1, 45), sizes)
    # Fixed sizes: one query against an encoder's keys, and more queries than keys.
    yield attend(b, grouped(2, 2, 24), b.feed(1, 1, 48), *(b.feed(1, 2, 37, 24) for _ in "kv"))
    yield attend(b, grouped(1, 1, 8, causal=True), b.feed(1, 19, 8), *[b.feed(1, 14, 8)] * 2)


def rotaries(b):
    yield b.add(ops.Rotary(Heads.packed(3, 32, 8), 32), b.feed(1, 5, 120), b.feed(1, 5, 32), b.feed(1, 5, 32))
    yield b.add(ops.Rotary(Heads.packed(2, 24), 16), b.feed(2, 3, 48), b.feed(1, 3, 8), b.feed(1, 3, 8))
    for entries in (18, 36):
        op = ops.Rotary(Heads(2, 40, 1, 44), 36, interleaved=True)
        yield b.add(op, b.feed(1, 4, 88), b.feed(1, 4, entries), b.feed(1, 4, entries))
