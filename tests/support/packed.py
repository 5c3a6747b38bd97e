"""Seeded packed weights."""

import numpy as np

from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.packed import Activations
from tests.support.layers import Layers


def random_weights(random, rows, depth, bits=4, block=32, zero_points=None, halves=True):
    """`zero_points` is None, "codes" or "floats". Some scales are negative, and products are near 1."""
    shape = rows, -(-depth // block)
    scales = random.normal(size=shape) / (2**bits * np.sqrt(depth) / 4)
    zeros = {
        None: None,
        "codes": random.integers(0, 2**bits, shape),
        "floats": random.uniform(0, 2**bits, shape),
    }
    codes = random.integers(0, 2**bits, (rows, depth))
    return PackedWeights.of(
        codes, bits, block, scales.astype(np.float16) if halves else scales, zeros[zero_points]
    )


# Depth, bits, block, zero points and float16 scales, for each kind of activations.
FORMS = [
    (Activations.FLOAT, (200, 8, 200, "codes", False)),
    (Activations.FLOAT, (64, 4, 32, None, True)),
    (Activations.BLOCKS, (37, 4, 16, "codes", False)),
    (Activations.ROWS, (21, 8, 21, "floats", True)),
    (Activations.ROW_RANGES, (40, 8, 32, None, True)),
    (Activations.GIVEN, (19, 4, 19, "codes", True)),
]


def every_form(channels, rows=3):
    """A model with a product and a look-up in each form, and its inputs, which have a row of zeros."""
    b, outputs = Layers(0, "float32"), []
    ids = b.input("ids", (2, 3), np.int64)
    for activations, form in FORMS:
        weights, bias = random_weights(b.random, channels, *form), b.constant(b.random.normal(size=channels))
        given = [b.constant([0.02, -7])] * (activations == Activations.GIVEN)
        y = b.packed_dense(b.feed(1, rows, form[0]), weights, bias, activations, given)
        outputs += [b.clamp(y, -0.5), b.packed_gather(ids, weights)]
    inputs = {port.name: b.random.normal(size=port.source.shape).astype(np.float32) for port in b.inputs}
    for array in inputs.values():
        array[0, 1] = 0
    return b.model(*outputs), inputs | {"ids": np.array([[0, channels - 1, -1], [3, -channels, 3]])}
