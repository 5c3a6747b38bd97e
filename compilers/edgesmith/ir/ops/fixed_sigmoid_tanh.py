"""The 16-bit sigmoid and tanh of TFLite's integer LSTM. As tables they would take 128 KB each."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgesmith.ir.fixedpoint import shift_away
from edgesmith.ir.graph import Node
from edgesmith.ir.ops.elementwise import Elementwise
from edgesmith.ir.ops.rules import require
from edgesmith.ir.tensor import INT32, INT64, Array, DType, Shape, Tensor

ONE = 2**15 - 1  # the nearest value to 1 in Q0.15
THIRD = round(2**15 / 3)
EXP_CENTRE = round(math.exp(-1 / 8) * 2**15)
# Q2.13 constants of the first guess, 48/17 - 32/17 d, at 1/d for d in [0.5, 1).
INTERCEPT, SLOPE = round(48 / 17 * 2**13), -round(32 / 17 * 2**13)
NEWTON_STEPS = 3


@dataclass(frozen=True)
class FixedSquash(Elementwise):
    """An int32 is saturated to 16 bits, of which `integer_bits` are whole. The result is int32, in Q0.15.

    With e = exp(-|x|), sigmoid(|x|) = 1 / (1 + e); with e = exp(-2|x|), tanh(|x|) = 2 / (1 + e) - 1.
    """

    function: Literal["sigmoid", "tanh"]
    integer_bits: int = 3

    @property
    def title(self) -> str:
        return f"Fixed{self.function.capitalize()}"

    @property
    def exponent_bits(self) -> int:
        """Integer bits of exp's argument. Doubling it only moves the binary point."""
        return self.integer_bits + (self.function == "tanh")

    @property
    def quarter(self) -> int:
        return 1 << (13 - self.exponent_bits)

    def exp_factors(self) -> list[tuple[int, int]]:
        """Each bit of the argument that is worth 1/4 or more, with exp(-value of that bit)."""
        bits = range(self.exponent_bits + 2)
        return [(self.quarter << bit, round(math.exp(-(2.0 ** (bit - 2))) * 2**15)) for bit in bits]

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        require(x.dtype == INT32, f"it cannot take {x}")
        require(0 <= self.integer_bits <= 6, f"it cannot take {self.integer_bits} integer bits")
        return x.shape, INT32

    def evaluate(self, node: Node, *values: Array) -> Array:
        x = np.clip(values[0].astype(INT64), -ONE - 1, ONE)
        half = (self._exp(-np.abs(x)) + ONE + 1) >> 1
        guess = INTERCEPT + _times(half, SLOPE)
        for _ in range(NEWTON_STEPS):
            guess = guess + 4 * _times(guess, 2**13 - _times(half, guess))
        if self.function == "tanh":
            return np.asarray(np.sign(x) * np.minimum(4 * (guess - 2**13), ONE))
        upper = np.minimum(2 * guess, ONE)
        return np.where(x == 0, 2**14, np.where(x > 0, upper, ONE - upper))

    def _exp(self, a: Array) -> Array:
        """A quartic about -1/8 gives exp on [-1/4, 0); each higher bit multiplies in a constant."""
        rest = (a & (self.quarter - 1)) - self.quarter
        x = (rest << self.exponent_bits) + 2**12
        square = _times(x, x)
        higher = shift_away(_times(square, square), 2) + _times(square, x)
        series = x + shift_away(_times(higher, THIRD) + square, 1)
        result: Array = np.minimum(EXP_CENTRE + _times(series, EXP_CENTRE), ONE)
        for bit, factor in self.exp_factors():
            result = np.where((rest - a) & bit, _times(result, factor), result)
        return result


def _times(a: Array, b: Array | int) -> Array:
    return np.asarray(np.right_shift(a * b + 2**14, 15))
