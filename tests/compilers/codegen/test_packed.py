"""The loops of packed products and look-ups, against the interpreter."""

import numpy as np

from edgesmith.ir.encoding import PackedWeights
from tests.support.layers import Layers, check
from tests.support.packed import every_form


def test_each_encoding_and_kind_of_activation_matches_the_interpreter():
    check(*every_form(9), hardware="portable")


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
