"""The quantisation of a packed product's activations, in plain operators."""

from typing import NamedTuple

from edgesmith.ir import Builder, Tensor, ops
from edgesmith.ir.ops.packed import Activations


class Steps(NamedTuple):
    """x = scales * (steps - zero points). All are floats: [..., blocks, block], or what broadcasts to that."""

    steps: Tensor
    scales: Tensor
    zero_points: Tensor | None


def in_blocks(b: Builder, x: Tensor, block: int) -> Tensor:
    """[..., depth] as [..., blocks, block], padded with zeros."""
    if missing := -x.shape[-1] % block:
        x = b.add(ops.Pad((0,) * x.rank, (*(0,) * (x.rank - 1), missing), 0), x)
    return b.reshape(x, (*x.shape[:-1], x.shape[-1] // block, block))


def steps_of(
    b: Builder, kind: Activations, block: int, x: Tensor, given: Tensor | None, peak_step: int = 127
) -> Steps:
    """As `PackedDense.rounded` finds them."""
    blocks = in_blocks(b, x, block)
    if given:
        scale, zero = (b.slice(given, {0: slice(at, at + 1)}) for at in range(2))
        steps = b.binary("add", b.unary("round", b.binary("div", blocks, scale)), zero)
        return Steps(b.clamp(steps, -128, 127), scale, zero)
    if kind.is_symmetric:
        peak = b.reduce("max", b.unary("abs", blocks), [-1])
        scaled = b.binary("mul", blocks, b.binary("div", peak_step, _not_zero(b, peak)))
        steps = b.unary("round", scaled) if kind == Activations.BLOCKS else _round_away(b, scaled)
        return Steps(b.clamp(steps, -peak_step, peak_step), b.binary("div", peak, peak_step), None)
    low = b.clamp(b.reduce("min", blocks, [-1]), high=0)
    span = b.binary("sub", b.clamp(b.reduce("max", blocks, [-1]), low=0), low)
    scale = _not_zero(b, b.binary("div", span, 255))
    zero = _round_away(b, b.binary("sub", -128, b.binary("div", low, scale)))
    steps = _round_away(b, b.binary("add", zero, b.binary("mul", blocks, b.binary("div", 1, scale))))
    return Steps(b.clamp(steps, -128, 127), scale, zero)


def _not_zero(b: Builder, x: Tensor) -> Tensor:
    return b.select(b.binary("lt", 0, x), x, 1)


def _round_away(b: Builder, x: Tensor) -> Tensor:
    """The addend is the float below a half, since 0.49999997 + 0.5 rounds to 1."""
    return b.binary(
        "mul", b.unary("sign", x), b.unary("floor", b.binary("add", b.unary("abs", x), 0.49999997))
    )
