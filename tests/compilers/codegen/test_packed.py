"""The loops of packed products and look-ups, against the interpreter."""

import numpy as np
import pytest

from edgesmith.ir.encoding import PackedWeights
from edgesmith.ir.ops.packed import Activations
from tests.support.layers import Layers, check
from tests.support.packed import random_weights

# Depth, bits, block, zero points, float16 scales
FORMS = [
    (64, 4, 32, None, True),
    (37, 4, 16, "codes", False),
    (21, 8, 21, "floats", True),
    (40, 8, 32, None, True),
    (19, 4, 19, "codes", True),
]


@pytest.mark.parametrize(
    ("target", "options"),
    [("cpu", {}), ("cpu", {"optimize": False}), pytest.param("dsp", {}, marks=pytest.mark.long)],
)
def test_each_encoding_and_kind_of_activation_matches_the_interpreter(target, options):
    b, outputs = Layers(0, "float32"), []
    ids = b.input("ids", (2, 3), np.int64)
    for form, activations in zip(FORMS, Activations, strict=True):
        weights = random_weights(b.random, 9, *form)
        given = [b.constant([0.02, -7])] * (activations == Activations.GIVEN)
        y = b.packed_dense(
            b.feed(1, 3, form[0]), weights, b.constant(b.random.normal(size=9)), activations, given
        )
        outputs += [b.clamp(y, -0.5), b.packed_gather(ids, weights)]
    inputs = {port.name: b.random.normal(size=port.source.shape).astype(np.float32) for port in b.inputs}
    for array in inputs.values():
        array[0, 1] = 0
    check(b.model(*outputs), inputs | {"ids": np.array([[0, 8, -1], [3, -9, 3]])}, target, **options)


def test_every_finite_float16_scale_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    scales = halves[np.isfinite(halves)].reshape(1, -1)
    table = PackedWeights.of(np.full(scales.shape, 129), 8, 1, scales)
    assert table.scales.dtype == np.uint16
    b = Layers(0, "float32")
    model, ids = (
        b.model(b.packed_gather(b.input("ids", (1,), np.int32), table)),
        {"ids": np.zeros(1, np.int32)},
    )
    assert np.array_equal(check(model, ids).run(ids)["out0"], scales)
