"""Runs in batches give what one run of all samples gives."""

import numpy as np
import pytest

import edgesmith
from edgesmith.arrays import write_arrays
from edgesmith.batching import measure_in_batches
from tests.support.onnx_net import Net


@pytest.fixture(scope="module")
def running_sum(tmp_path_factory):
    net = Net(tmp_path_factory.mktemp("sum"))
    x, total = net.input(1, 3), net.input(1, 3)
    net.out("Add", x, total)
    net.out("Add", total, x)
    return edgesmith.compile(net.load(state={"x1": "Add1_0"}))


@pytest.mark.parametrize(("shape", "consecutive"), [((7, 3), False), ((7, 1, 3), True)])
def test_batches_keep_the_axes_and_the_state(running_sum, tmp_path, monkeypatch, shape, consecutive):
    monkeypatch.setattr("edgesmith.metrics.scoring.BATCH_VALUES", 1)
    monkeypatch.setattr("edgesmith.arrays._PIECE_BYTES", 30)
    x = np.arange(21, dtype=np.float32).reshape(shape)
    running_sum.reset()
    result = measure_in_batches(running_sum, {"any name": x}, 1, consecutive=consecutive)
    write_arrays(tmp_path / "out.npz", result.outputs)
    with np.load(tmp_path / "out.npz") as written:
        np.testing.assert_array_equal(written["Add0_0"], x.cumsum(axis=0) if consecutive else x, strict=True)
