"""Seeded packed weights."""

import numpy as np

from edgesmith.ir.encoding import PackedWeights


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
