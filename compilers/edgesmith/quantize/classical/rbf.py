"""A weighted sum of RBF kernels in integers: exact squared distances, a polynomial for 2^-t, and the sums."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from edgesmith.ir import Array, Builder, Node, Op, Tensor, ops
from edgesmith.ir.tensor import INT16, INT32
from edgesmith.quantize.classical.products import MOST_16, MOST_32, FixedLayer, WeightedSums

# Kernel values are multiples of 1 / ONE. The polynomial works on twice that, which must not round past int16.
ONE = MOST_16 - 1
FRACTION_BITS = 15
# From 2^-17 down, a kernel value rounds to zero.
LAST_OCTAVE = 17
# A bound on a kernel value's error, in its steps; a test holds the polynomial to it.
KERNEL_ERROR = 3
# Past it, the rounding of the coefficients alone could overflow a sum.
MAX_VECTORS = 2**16
_GRAM_ROWS = 256


@dataclass(frozen=True)
class RadialSum:
    """`node` is a Dense on exp(-|x - s|^2), for each row s of `vectors`, with this bias."""

    node: Node
    x: Tensor
    vectors: Array
    bias: Array


def find_radial_sum(node: Node, producers: Mapping[Tensor, Node]) -> RadialSum | None:
    """Recognises exp(Dense(x, 2 s, -|s|^2) - sum of x * x), or its expm1, as the input of a Dense."""

    def inputs_of(tensor: Tensor, op: Op) -> tuple[Tensor, ...]:
        maker = producers.get(tensor)
        return maker.inputs if maker and maker.op == op else ()

    less_one = inputs_of(node.inputs[0], ops.Unary("expm1"))
    exponent = less_one or inputs_of(node.inputs[0], ops.Unary("exp"))
    sides = exponent and inputs_of(exponent[0], ops.Binary("sub"))
    product = sides and inputs_of(sides[0], ops.Dense())
    squares = sides and inputs_of(sides[1], ops.Reduce("sum", (1,)))
    if not product or not squares:
        return None
    x, weights, bias = product
    if x.rank != 2 or inputs_of(squares[0], ops.Binary("mul")) != (x, x):
        return None
    if not (weights.is_constant and bias.is_constant and bias.size <= MAX_VECTORS):
        return None
    vectors = weights.value.astype(np.float64) / 2
    is_distance = np.allclose(bias.value, -np.sum(vectors**2, axis=1), rtol=1e-5, atol=1e-12)
    ones = node.inputs[1].value.sum(axis=1, dtype=np.float64) if less_one else 0
    return RadialSum(node, x, vectors, node.inputs[2].value - ones) if is_distance else None


class FixedRadialSum(FixedLayer):
    title = "RBF"

    def __init__(self, found: RadialSum, extent: float) -> None:
        """`extent` is the greatest size of a calibrated input feature."""
        self.node, self.x = found.node, found.x
        extents = np.abs(found.vectors).max(axis=0)
        farthest = float(extents.max())
        # The first reach loses nothing, since all kernel values are zero there. The second keeps the steps
        # fine where gamma is small.
        reach = min(farthest + math.sqrt(LAST_OCTAVE * math.log(2)), 2 * max(farthest, extent)) or 1
        diagonal = float(np.linalg.norm(reach + extents))
        finest = max(diagonal / (math.sqrt(MOST_32) - math.sqrt(len(extents))), 2 * reach / (MOST_16 - 1))
        # With this step, exp(-|x - s|^2) is 2^(-distance / 2^octave_bits) for the integer distance.
        self.octave_bits = min(math.floor(math.log2(math.log(2) / finest**2)), 30)
        step = math.sqrt(math.log(2) / 2**self.octave_bits)
        self.centre, self.steps, self.limit = np.zeros(1), np.full(1, step), round(reach / step)
        self.vectors = np.rint(found.vectors / step)
        weights = self.node.inputs[1].value.astype(np.float64)
        bounds = _greatest_sums(self.vectors * step, weights) + KERNEL_ERROR / ONE * np.abs(weights).sum(
            axis=1
        )
        self.sums = WeightedSums(weights / ONE, found.bias, bounds, ONE)

    def compute(self, b: Builder, x: Tensor) -> Tensor:
        samples, features = x.shape
        square = b.add(
            ops.MatMul(), b.reshape(x, (samples, 1, features)), b.reshape(x, (samples, features, 1))
        )
        own_squares = b.constant(np.sum(self.vectors**2, axis=1), INT32)
        rest = b.add(ops.Dense(), x, b.constant(-2 * self.vectors, INT16), own_squares)
        distances = b.binary("add", rest, b.reshape(square, (samples, 1)))
        return self.sums.build(b, halving(b, distances, self.octave_bits))


def halving(b: Builder, x: Tensor, bits: int) -> Tensor:
    """ONE * 2^(-x / 2^bits) as int16, for an int32 x that is not negative. It needs no table and no branch."""
    x = b.clamp(x, high=min(LAST_OCTAVE << bits, MOST_32))
    octaves, fraction = b.binary("shr", x, bits), b.binary("and", x, 2**bits - 1)
    fraction = b.binary("shr" if bits > FRACTION_BITS else "shl", fraction, abs(bits - FRACTION_BITS))
    series = Chebyshev.interpolate(lambda t: 2 * ONE * 2.0**-t, 4, domain=[0, 1])
    highest, *others = np.rint(series.convert(kind=Polynomial).coef[::-1]).tolist()
    value = b.constant(highest, INT32)
    for coefficient in others:
        value = b.binary("add", b.binary("shr", b.binary("mul", fraction, value), FRACTION_BITS), coefficient)
    return b.cast(b.binary("shr", b.binary("add", b.binary("shr", value, octaves), 1), 1), INT16)


def _greatest_sums(vectors: Array, weights: Array) -> Array:
    """No x takes a row's sum of kernels past the root of w'Kw (Cauchy-Schwarz in the kernel's feature space).

    That is far less than the sum of |w|, and the difference buys bits for the weights.
    """
    squares, forms = np.sum(vectors**2, axis=1), np.zeros(len(weights))
    for start in range(0, len(vectors), _GRAM_ROWS):
        rows = slice(start, start + _GRAM_ROWS)
        kernels = np.exp(2 * vectors[rows] @ vectors.T - squares[rows, None] - squares)
        forms += np.sum(weights[:, rows] * (weights @ kernels.T), axis=1)
    return np.asarray(np.sqrt(np.maximum(forms, 0)))
