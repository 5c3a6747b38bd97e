"""Each folded form of a contraction gives the sums of the reference interpreter."""

import numpy as np
import pytest

from edgesmith.ir import Quant, Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.kernels.contraction import Contraction
from tests.support.layers import Layers, random_inputs


def described(b, y):
    """The contraction, a random input, and the interpreter's sums as [pixel, channel]."""
    model = b.model(y)
    inputs = random_inputs(model)
    (x,), (sums,) = inputs.values(), interpret(model.graph, inputs).values()
    return Contraction.of(model.graph.nodes[0]), x.astype(np.int64), sums.reshape(-1, y.shape[-1])


def windows(contraction, x, offset):
    """[pixel, tap, input channel] of `x + offset`, padded as a kernel must pad it."""
    seen = contraction.window.slide(x + offset, contraction.x.zero_point + offset)
    return np.stack([under.reshape(-1, x.shape[-1]) for _, under in seen], axis=1)


@pytest.mark.parametrize("seed", range(8))
def test_a_folded_bias_and_centred_weights_give_the_true_sums(seed):
    b = Layers(seed, "int8")
    groups, offset, dtype = b.pick(1, 2, 3), b.pick(0, 128), b.pick(np.int8, np.uint8)
    x = b.feed(1, 5, 6, 2 * groups)
    window, low = b.window(x.shape), np.iinfo(dtype).min
    zero_points = b.random.integers(low, low + 256, b.pick(1, 3 * groups))
    values = b.random.integers(low, low + 256, (3 * groups, *window.size, 2))
    weights = b.constant(values, dtype, quant=Quant.of(1, zero_points, 0))
    bias = b.constant(b.random.integers(-999, 999, 3 * groups), np.int32)
    contraction, x, expected = described(b, b.add(ops.Conv(window, groups), x, weights, bias))
    sums = np.einsum("ptd,ctd->pc", windows(contraction, x, offset), contraction.ungrouped(np.int16))
    assert np.array_equal(sums + contraction.folded_bias(offset), expected)
    assert np.array_equal(np.sum(contraction.byte_terms(), axis=0), contraction.centred())


def test_a_matrix_product_reads_as_a_dense_layer_without_a_bias():
    b = Layers(0, "int8")
    weights = b.constant(b.random.integers(-128, 128, (7, 4)), np.int8, quant=Quant.of(1, -9))
    x = b.input("x", (3, 7), np.int8, Quant.of(1, 31))
    contraction, x, expected = described(b, b.add(ops.MatMul(), x, weights))
    assert (contraction.depth, contraction.channels, contraction.window) == (7, 4, Window.of((1, 1)))
    assert np.array_equal(x @ contraction.centred()[:, 0].T + contraction.folded_bias(), expected)


@pytest.mark.parametrize(("zero_point", "terms"), [(0, 1), (1, 2), (-128, 3)])
def test_weights_take_no_more_byte_terms_than_they_need(zero_point, terms):
    b = Layers(0, "int8")
    weights = b.constant([[-128, 127]], np.int8, quant=Quant.of(1, zero_point))
    contraction, _, _ = described(b, b.add(ops.Dense(), b.feed(1, 2), weights, b.constant([0], np.int32)))
    assert len(contraction.byte_terms()) == terms
