"""Layouts and per-channel normalisation of inputs that are no pictures."""

import numpy as np
import pytest

import edgesmith
from edgesmith import datasets
from edgesmith.datasets import DataOptions, fit
from edgesmith.errors import DataError
from edgesmith.passes import CANONICAL, run_passes
from tests.support.onnx_net import Net


def convolution(net, x, channels, rank):
    return net.out("Conv", x, net.normal(2, channels, *[1] * (rank - 2)))


# Each: the input's shape, the axis of its channels, and the model's first layer.
MODELS = {
    "conv1d": ((1, 3, 8), 1, lambda net, x: convolution(net, x, 3, 3)),
    "more channels than steps": ((1, 8, 3), 1, lambda net, x: convolution(net, x, 8, 3)),
    "square": ((1, 5, 5), 1, lambda net, x: convolution(net, net.op("Relu", x), 5, 3)),
    "fixed batch": ((3, 2, 4), 1, lambda net, x: convolution(net, x, 2, 3)),
    "keras": ((1, 5, 6), 2, lambda net, x: convolution(net, net.op("Transpose", x, perm=[0, 2, 1]), 6, 3)),
    "keras batch": (
        (2, 5, 6),
        2,
        lambda net, x: convolution(net, net.op("Transpose", x, perm=[0, 2, 1]), 6, 3),
    ),
    "dense on each step": ((1, 5, 7), 2, lambda net, x: net.out("MatMul", x, net.normal(7, 2))),
    "flattened": ((1, 6, 9), 1, lambda net, x: net.out("MatMul", net.op("Flatten", x), net.normal(54, 2))),
    "two bands": ((1, 2, 5, 3), 1, lambda net, x: convolution(net, x, 2, 4)),
    "volume": ((1, 2, 3, 4, 5), 1, lambda net, x: convolution(net, x, 2, 5)),
}


def fitted(net, data, **options):
    graph = run_passes(net.load().graph, CANONICAL)
    inputs = [port.source for port in graph.inputs]
    return fit(data, inputs, DataOptions(**options), None, datasets.Conventions.of_graph(graph))


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("name", MODELS)
def test_data_takes_the_models_layout_and_a_mean_for_each_channel(tmp_path, name, layout):
    shape, axis, first_layer = MODELS[name]
    net = Net(tmp_path)
    first_layer(net, net.input(*shape))
    wanted = net.normal(2 * shape[0], *shape[1:])
    mean = np.arange(shape[axis])
    given = np.moveaxis(np.moveaxis(wanted, axis, -1) + mean, -1, -1 if layout == "nhwc" else 1)
    np.savetxt(tmp_path / "rows.csv", given.reshape(len(given), -1), delimiter=",")
    for data in (given, tmp_path / "rows.csv"):
        samples = fitted(net, data, layout=layout, mean=mean.tolist())
        np.testing.assert_allclose(samples.stacked()["x0"].reshape(wanted.shape), wanted, atol=1e-6)


def test_a_layout_that_cannot_be_applied_is_refused(tmp_path):
    net = Net(tmp_path)
    net.out("Relu", net.input(1, 12))
    with pytest.raises(DataError, match="--layout cannot be applied"):
        fitted(net, net.normal(2, 12), layout="nhwc")


def test_a_grey_image_is_the_same_in_either_layout(tmp_path):
    net = Net(tmp_path)
    convolution(net, net.op("Unsqueeze", net.input(1, 20, 24), [1]), 1, 4)
    images = net.normal(2, 20, 24)
    np.savetxt(tmp_path / "rows.csv", images.reshape(2, -1))
    for data in (images[..., None], tmp_path / "rows.csv"):
        np.testing.assert_array_equal(fitted(net, data, layout="nhwc").stacked()["x0"][:, 0], images)


def test_interleaved_accelerometer_columns(cases, tmp_path):
    arrays, path = np.load(cases / "sensors/imu.npz"), tmp_path / "windows.csv"
    rows = (arrays["x"].transpose(0, 2, 1) + np.array([0, 0, 1])).reshape(len(arrays["y"]), -1)
    np.savetxt(path, np.column_stack([rows, arrays["y"]]), "%.6g", ",")
    options = DataOptions(layout="nhwc", mean=[0, 0, 1], label_column="193")
    model = cases / "sensors/imu.onnx"
    bundle = edgesmith.compile(model, quantize="int8", calibration=path, data_options=options)
    assert bundle.report.quantisation.accuracy.float_accuracy == 1
    assert edgesmith.evaluate(bundle, path, options).accuracy == 1
