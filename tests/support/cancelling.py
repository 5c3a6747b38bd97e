"""A regressor that int8 ruins: its output is the small difference of two large layers."""

import numpy as np

from tests.support.onnx_net import Net


def save_cancelling(folder, gap=0.01):
    """Writes model.onnx and x.npy. The layers' weights differ by `gap`, so a large one makes int8 enough."""
    net = Net(folder)
    x, weights = net.input(1, 16), net.normal(16, 8)
    first, second = (net.op("MatMul", x, w) for w in (weights, weights + gap * net.normal(16, 8)))
    net.out("Sub", net.op("Abs", first), net.op("Abs", second), outputs=["y"])
    net.load()
    np.save(folder / "x.npy", net.normal(64, 16))
    return net.path, folder / "x.npy"
