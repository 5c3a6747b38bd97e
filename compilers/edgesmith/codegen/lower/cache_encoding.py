"""Writes and reads the entries of a float16 or int8 cache."""

import functools
import math
import operator
from collections.abc import Callable

from edgesmith.codegen.expr import Expr, apply, call, clamp, number, select
from edgesmith.codegen.lower.layer_loops import LayerLoops, lower_head
from edgesmith.codegen.lower.packed import from_half
from edgesmith.ir import Node, ops
from edgesmith.ir.cache_encoding import GREATEST_CODE, GREATEST_HALF, CacheEncoding
from edgesmith.ir.tensor import FLOAT, INT8, INT32, UINT8, UINT16

# The elements of one entry, by their place in it.
Entry = Callable[[Expr], Expr]


def decoded(loops: LayerLoops, encoding: CacheEncoding, entry: Entry, depth: int, channel: Expr) -> Expr:
    if encoding is CacheEncoding.FLOAT16:
        bits = loops.let(entry(channel).to(INT32), "bits")
        return select((bits & number(0x7FFF)) < 0x7C00, from_half(loops, bits), math.nan)
    if encoding is CacheEncoding.INT8:
        parts = (apply("shl", entry(number(depth + at)).to(UINT8).to(INT32), 8 * at) for at in range(4))
        scale = call("from_signed_bits", FLOAT, functools.reduce(operator.or_, parts))
        return entry(channel).to(FLOAT) * scale
    return entry(channel)


@lower_head.register
def _encode_heads(op: ops.EncodeHeads, node: Node, loops: LayerLoops) -> None:
    x, heads = loops.input(node, 0), op.heads
    with loops.each_output(skip=[2]) as (sample, token, _), loops.loop(0, heads.count, True) as head:

        def read(channel: Expr) -> Expr:
            return x[[sample, token, head * heads.stride + heads.start + channel]]

        def write(place: Expr, value: Expr) -> None:
            loops.write([sample, token, head * op.stored.depth + place], value)

        if op.encoding is CacheEncoding.INT8:
            _scaled_bytes(loops, heads.depth, read, write)
            return
        with loops.loop(0, heads.depth, parallel=True) as channel:
            value = loops.let(read(channel))
            write(channel, _to_half(loops, value) if op.encoding is CacheEncoding.FLOAT16 else value)


def _scaled_bytes(loops: LayerLoops, depth: int, read: Entry, write: Callable[[Expr, Expr], None]) -> None:
    peak = loops.mutable(number(0, FLOAT), "peak")
    with loops.loop(0, depth) as channel:
        loops.assign(peak, apply("max", peak, apply("abs", read(channel))))
    scale = loops.let(peak / GREATEST_CODE, "scale")
    with loops.loop(0, depth, parallel=True) as channel:
        code = call("steps_even", INT32, read(channel) / scale)
        write(channel, clamp(code, -GREATEST_CODE, GREATEST_CODE).to(INT8))
    for at in range(4):
        write(number(depth + at), apply("shr", call("signed_bits", INT32, scale), 8 * at).to(INT8))


def _to_half(loops: LayerLoops, x: Expr) -> Expr:
    """Ties go to even. A sum with one half leaves a subnormal float16's bits in the last places."""
    size = loops.let(apply("min", apply("abs", x), GREATEST_HALF), "size")
    bits = loops.let(call("signed_bits", INT32, size), "bits")
    normal = apply("shr", bits - ((112 << 23) - 0xFFF) + (apply("shr", bits, 13) & number(1)), 13)
    subnormal = call("signed_bits", INT32, size + 0.5) - 0x3F000000
    half = select(size < 2.0**-14, subnormal, select(apply("eq", x, x), normal, 0x7E00))
    return (half | (apply("shr", call("signed_bits", INT32, x), 16) & number(0x8000))).to(UINT16)
