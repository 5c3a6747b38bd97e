"""Small graphs of the operators that select, transform signals, walk trees, keep state and hold regions."""

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.graph import State
from edgesmith.ir.ops.attention import Heads
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.regions import loop
from edgesmith.ir.tensor import Tensor
from tests.support.attention import encoded_attentions, rotaries
from tests.support.layers import Layers
from tests.support.packed import random_weights
from tests.support.region_models import branch
from tests.support.signals import banded, transform


def _positives(b, x):
    """How many of a vector's values are positive."""
    return b.reduce("sum", b.cast(b.binary("lt", 0, x), np.int32), [0], keep=False)


def selections():
    b = Layers(0, "float32")
    x, mask = b.feed(3, 70, 2), b.binary("lt", 0, b.feed(70))
    rows = b.reshape(b.unary("round", b.feed(40)), (-1, 2))
    return b.model(
        *b.add_outputs(ops.NonZero(), b.binary("lt", 0, x)),
        *b.add_outputs(ops.Compress(1), x, mask),
        *b.add_outputs(ops.Unique(), rows),
    )


def suppressions():
    b = Layers(0, "float32")
    boxes, scores, anchors = b.feed(20, 4), b.feed(20, 2), b.unary("abs", b.feed(20, 4))
    limits = b.constant(5, np.int32), b.constant(0.3), b.constant(-0.5)
    given = b.reshape(boxes, (1, 20, 4)), b.reshape(scores, (1, 2, 20))
    detect = ops.DetectBoxes(2, 3, -1, 0.5, (1, 1, 1, 1), 2, per_class=2)
    return b.model(
        *b.add_outputs(ops.NonMaxSuppression(5), *given, *limits),
        *b.add_outputs(ops.SoftSuppression(5), boxes, b.feed(20), *limits, b.constant(0.5)),
        *b.add_outputs(detect, boxes, scores, anchors),
    )


def signals_and_trees():
    b = Layers(0, "float32")
    x = b.feed(9, 3)
    forest = b.add(
        ops.Forest(2),
        x,
        b.constant([[0, 0], [2, 1]], np.int32),
        b.constant([[0, 0, 0], [2, 1, 0], [1, 0, 0]], np.int32),
        b.constant([0.0, 0.5, -0.5]),
        b.constant([[~0, 1], [~1, ~2], [~3, ~4]], np.int32),
        b.constant(b.random.normal(size=(5, 1))),
    )
    tanh = b.add(ops.QuantTanh(), b.cast(b.binary("mul", x, 400), np.int32))
    return b.model(transform(b, 16, "power"), banded(b, (2, 20), 1, 5), forest, tanh, b.add(ops.BitCast(), x))


def rings():
    """The read wraps around the ring's end."""
    b = Layers(0, "float32")
    state, positions = Tensor("ring", (8, 3), b.dtype), Tensor("positions", (1,), np.dtype(np.int32))
    ring = b.add(ops.RingWrite(0, 0), state, positions, b.feed(2, 3))
    b.states += [
        State(state, ring, np.float32(b.random.normal(size=state.shape))),
        State(positions, b.binary("rem", b.binary("add", positions, 2), 8), np.int32([6])),
    ]
    return b.model(b.add(ops.RingRead(0, 0, -1, (2, 2), (3, 1)), ring, positions))


def caches():
    """The first cache has room for only one of its two new entries."""
    b = Layers(0, "float32")
    length = Tensor("length", (1,), np.dtype(np.int32))
    count = b.constant(2, np.int32)
    b.states.append(State(length, b.binary("add", length, count), np.int32([4])))
    kinds = [
        (ops.Append(1), (2, 5, 3), (2, 4, 3)),
        (ops.Append(2, Heads(3, 4, 2, 5)), (2, 3, 7, 4), (2, 3, 17)),
    ]
    for op, shape, new in kinds:
        cache = Tensor(f"cache{op.axis}", shape, b.dtype)
        following = b.add(op, cache, length, b.feed(*new), count)
        b.states.append(State(cache, following, np.float32(b.random.normal(size=shape))))
    return b.model(*(b.unary("neg", state.following) for state in b.states[1:]))


def paddings():
    b = Layers(0, "float32")
    x = b.feed(2, 7, 5)
    count = _positives(b, b.feed(6))
    total = b.add(ops.CountedReduce(ops.Reduce("sum", (0, 1)), (1,)), x, count)
    return b.model(b.add(ops.MaskPadding(1, -1), x, count), b.add(ops.MaskPadding(2), x, count), total)


def packed():
    b = Layers(0, "float32")
    weights, x = random_weights(b.random, 6, 40), b.feed(3, 40)
    rows = b.packed_gather(b.add(ops.ArgReduce("max", 1), b.slice(x, {1: slice(6)})), weights)
    return b.model(rows, b.packed_dense(x, weights), b.packed_dense(x, weights, None, Activations.BLOCKS))


def regions():
    b = Layers(0, "float32")
    x, start = b.feed(3, 5), b.feed(5)

    def step(carried, entries):
        return [b.unary("tanh", b.binary("add", carried[0], entries[0]))], []

    (last,), _ = loop(b, step, 3, [start], [x])
    count = b.add(ops.WithinBound(5), _positives(b, last))
    chosen = branch(
        b, b.binary("lt", 2, count), lambda: [b.unary("exp", last)], lambda: [b.unary("neg", last)]
    )
    return b.model(*chosen, count)


def decoders():
    b = Layers(0, "float32")
    return b.model(next(rotaries(b)), *encoded_attentions(b, b.constant([2, 9], np.int32)))


GRAPHS = selections, suppressions, signals_and_trees, rings, caches, paddings, packed, decoders, regions
