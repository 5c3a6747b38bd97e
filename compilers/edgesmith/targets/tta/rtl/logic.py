"""Combinational building blocks.

Amaranth builds an expression anew wherever it is used, so one that is used twice is first made a `wire`.
"""

import operator
from collections.abc import Callable, Iterable, Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ValueLike

from edgesmith.targets.tta.hardware import MOST_MEMORY

# Holds a count of taps, pixels or rows, which no memory has more of.
COUNT_BITS = MOST_MEMORY.bit_length()


def wire(m: Module, value: ValueLike, depth: int = 0) -> Signal:
    """A signal that follows `value`. It takes the name of the variable that the caller `depth` frames up gives it."""
    signal = Signal(Value.cast(value).shape(), src_loc_at=depth + 1)
    m.d.comb += signal.eq(value)
    return signal


def registered(m: Module, value: Value) -> Signal:
    """The value that it had in the last cycle, stalled or not."""
    signal = Signal(value.shape(), reset_less=True, src_loc_at=1)
    m.d.sync += signal.eq(value)
    return signal


def tree(join: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """Reduces in a balanced tree, whose depth is logarithmic."""
    half = len(values) // 2
    return join(tree(join, values[:half]), tree(join, values[half:])) if half else values[0]


def any_of(values: Iterable[Value]) -> Value:
    return tree(operator.or_, list(values) or [Const(0, 1)])


def one_hot_mux(choices: Iterable[tuple[Value, ValueLike]]) -> Value:
    """The value whose condition holds, or 0 if none does."""
    return any_of(Mux(condition, value, 0) for condition, value in choices)


def words(vector: Value, bits: int, count: int) -> list[Value]:
    """Its first `count` words, with zeros past its end."""
    padded = resized(vector, bits * count)
    return [padded[at * bits : (at + 1) * bits] for at in range(count)]


def resized(value: Value, bits: int) -> Value:
    """Its low bits, or all of them with zeros above."""
    return value[:bits] if len(value) >= bits else Cat(value, Const(0, bits - len(value)))


def byte_at(vector: Value, index: Value) -> Value:
    return vector.bit_select(Cat(Const(0, 3), index), 8)


def rotated(m: Module, ring: Value, by: Value, count: int, bits: int = 8) -> Value:
    """`count` items of a ring of 2^n, from item `by` on. An item has `bits` bits."""
    by, ring = wire(m, by), wire(m, ring)
    for step in reversed(range((len(ring) // bits).bit_length() - 1)):
        # Later steps move by less than 2^step in all, so the items beyond their reach are dropped.
        reach, moved = bits * (count + (1 << step) - 1), Cat(ring[bits << step :], ring[: bits << step])
        ring = wire(m, Mux(by[step], moved[:reach], ring[:reach]))
    return ring[: bits * count]


def saturated(value: Value, bits: int) -> Value:
    """The nearest unsigned number of so many bits."""
    if value.shape().signed:
        return Mux(value[-1], 0, saturated(value[:-1], bits))
    return Mux(value[bits:].any(), 2**bits - 1, value[:bits]) if len(value) > bits else value


def smaller(one: Value, other: ValueLike) -> Value:
    return Mux(one < other, one, other)


def at_end(counter: Value, count: Value) -> Value:
    """Whether a counter from 1 is at the last of `count` values. A count of 0 is one of 1."""
    return counter >= count[: len(counter)]
