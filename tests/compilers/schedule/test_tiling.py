"""Layers tile along the axis that they name: rows of an image, tokens of a sequence or samples of a batch."""

import numpy as np
import pytest

from edgesmith.ir import Span, Window, ops
from edgesmith.schedule.layer import Layer
from tests.support.differential.trials import random_blocks
from tests.support.layers import Layers, check

# The axes before the channels, and which of them tiles.
SEQUENCES = {(9,): 0, (1, 9): 1, (1, 1, 9): 2, (5, 3): 0}
BUILDS = [
    ("float32", {}),
    ("int8", {"threads": 3}),
    ("int8", {"target": "dsp"}),
    ("int8", {"target": "dsp", "loadable": True}),
]


def last_layer(b):
    return Layer((b.nodes[-1],))


@pytest.mark.parametrize(("leading", "axis"), SEQUENCES.items())
def test_a_dense_layer_tiles_along_its_outermost_long_axis(leading, axis):
    b = Layers(0, "int8")
    b.dense(b.feed(*leading, 4), 6)
    layer = last_layer(b)
    assert (layer.axis, layer.rows, layer.operands[0].span) == (axis, leading[axis], Span(axis))


def test_an_operand_is_read_by_rows_only_where_they_are_contiguous():
    b = Layers(0, "float32")
    b.binary("add", b.feed(1, 1, 9, 4), b.feed(9, 1))
    assert [x.span for x in last_layer(b).operands] == [Span(2), Span(0)]
    b.transpose(b.feed(3, 9, 4), (1, 0, 2))
    layer = last_layer(b)
    assert (layer.axis, layer.operands[0].span, layer.operands[0].byte_range(2, 3)) == (0, None, (0, 432))


def test_a_single_vector_and_a_convolution_of_a_batch_do_not_tile():
    b = Layers(0, "int8")
    b.dense(b.feed(1, 1, 4), 6)
    assert (last_layer(b).axis, last_layer(b).rows) == (None, 1)
    b.conv(b.feed(2, 5, 5, 4), 6, Window.of((3, 3)))
    assert (last_layer(b).axis, last_layer(b).rows) == (None, 1)


@pytest.mark.parametrize(("dtype", "options"), BUILDS)
def test_sequences_in_random_tiles_match_the_interpreter(dtype, options):
    b, outputs = Layers(0, dtype), []
    for leading, axis in SEQUENCES.items():
        x = b.feed(*leading, 20)
        y = b.sum(b.dense(b.dense(x, 33), 20), x)
        y = b.slice(b.add(ops.Concat(len(leading)), y, y), {axis: slice(1, None, 2), -1: slice(3, 37)})
        outputs.append(b.dense(y, 5))
    outputs.append(b.transpose(b.feed(1, 3, 9, 20), (0, 2, 1, 3)))
    with random_blocks(0):
        steps = check(b.model(*outputs), **options).report.steps
    reasons = [step.reason for step in steps if "Dense" in step.op or "Transpose" in step.op]
    assert reasons
    assert all("stripes" in reason or "cores" in reason for reason in reasons)


def test_int32_arithmetic_on_the_dsp_tiles():
    b = Layers(0, "int8")
    offsets = b.constant(b.random.integers(-99, 99, (9, 70)), np.int32)
    y = b.binary("add", b.cast(b.input("x", (9, 70), np.int16), np.int32), offsets)
    with random_blocks(0):
        (step,) = check(b.model(y), target="dsp").report.steps
    assert (step.kernel, step.reason[:18]) == ("hvx int32 vectors", "Split into stripes")


@pytest.mark.parametrize("leading", [(64,), (1, 1, 64)])
def test_the_hidden_layer_of_a_sequence_never_exists_whole(leading):
    b = Layers(0, "float32")
    hidden = b.dense(b.feed(*leading, 8), 256)
    check(b.model(b.dense(b.add(ops.Softmax(), hidden), 8)), ram=hidden.nbytes // 4)
