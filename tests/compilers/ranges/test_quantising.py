"""Quantising a ranged model: padding enters no range, and integer layers stay right at every size."""

import numpy as np
import pytest

import edgesmith
from edgesmith import api
from edgesmith.ir import ops
from edgesmith.options import CompileOptions
from edgesmith.quantize.running import runner
from tests.support import ranged_nets as nets
from tests.support.onnx_net import Net
from tests.support.oracles import onnx_runtime
from tests.support.recordings import save_sound, tone


def signal_net(folder):
    """With zeros for its input, as in padding, the first layer is far from what it is for any sample."""
    net = Net(folder)
    weights = np.abs(net.normal(8, 4, 1))
    x = net.op("Conv", net.input(1, 4, 2, declared=[1, 4, "time"]), weights, -50 * weights.sum(axis=(1, 2)))
    x = net.op("Relu", net.op("Conv", x, net.normal(8, 8, 3) / 5, pads=[1, 1]))
    x = net.op("MaxPool", x, kernel_shape=[3], pads=[1, 1])
    y = net.out("Conv", x, net.normal(8, 8, 3) / 5, strides=[2], pads=[1, 1], outputs=["frames"])
    net.out("GlobalAveragePool", y, outputs=["mean"])
    net.out("Softmax", net.op("Mul", y, 0.1), axis=2, outputs=["shares"])
    return net


def signals(count, length):
    return (50 + np.random.default_rng(length).uniform(-1, 1, (count, 1, 4, length))).astype(np.float32)


def errors(net, run, given):
    expected, outputs = onnx_runtime(net.model().SerializeToString(), given), run(given)
    return {name: np.linalg.norm(outputs[name] - y) / np.linalg.norm(y) for name, y in expected.items()}


def interpreted(graph):
    return lambda given: {
        name: y[0] for name, y in runner(graph)({k: x[None] for k, x in given.items()}).items()
    }


@pytest.mark.parametrize("precision", ["int8", "int16", pytest.param("auto", marks=pytest.mark.long)])
def test_short_samples_calibrate_for_every_length(tmp_path, precision):
    net, data = (
        signal_net(tmp_path),
        {"x0": signals(24, 12), "x0.shape": np.array([[1, 4, 12], [1, 4, 7]] * 12)},
    )
    data["x0"][1::2, ..., 7:] = 1e6
    graph = api.prepare(net.load(dims={"time": "2..90"}), CompileOptions(quantize=precision), data).graph
    assert not any(node.output.is_float for node in graph.nodes if isinstance(node.op, ops.Conv))
    for length in (2, 11, 90):
        assert max(errors(net, interpreted(graph), {"x0": signals(1, length)[0]}).values()) < 0.08


def test_ranges_do_not_depend_on_the_bound(tmp_path):
    net, options = (
        signal_net(tmp_path),
        CompileOptions(quantize="int8", ranges="minmax", bias_correction=False),
    )

    def scales(dims):
        graph = api.prepare(net.load(dims=dims, outputs=["frames"]), options, {"x0": signals(8, 12)}).graph
        return [node.output.q.scale for node in graph.nodes if isinstance(node.op, ops.Conv)]

    assert scales({"time": "2..12"}) == pytest.approx(scales({"time": "2..60"}), rel=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_quantised_bundles_are_the_interpreters(tmp_path, monkeypatch, precision):
    nets.poison_arenas(monkeypatch)
    nets.encoder(text := Net(tmp_path))
    (tmp_path / "signal").mkdir()
    random = np.random.default_rng(0)
    tokens = [nets.feed_at(text, {"tokens": 20}, random) for _ in range(16)]
    texts = {name: np.stack([each[name] for each in tokens]) for name in tokens[0]}
    for net, dims, data, given in [
        (
            signal_net(tmp_path / "signal"),
            {"time": "2..90"},
            {"x0": signals(24, 12)},
            lambda n: {"x0": signals(1, n)[0]},
        ),
        (
            text,
            {"tokens": "2..90"},
            texts,
            lambda n: nets.feed_at(text, {"tokens": n}, np.random.default_rng(n)),
        ),
    ]:
        model = net.load(dims=dims)
        bundle = edgesmith.compile(model, quantize=precision, calibration=data)
        reference = interpreted(api.prepare(model, CompileOptions(quantize=precision), data).graph)
        for length in (2, 19, 19, 90):
            outputs, expected = bundle.run(given(length)), reference(given(length))
            assert all(
                np.abs(y - expected[name]).max() <= 0.02 * np.abs(y).max() for name, y in outputs.items()
            )
            assert max(errors(net, bundle.run, given(length)).values()) < 0.15


def test_a_model_that_comes_quantised_stays_integer(tmp_path):
    net, code = Net(tmp_path), (0.05, np.uint8(120))

    def weights(*shape):
        return net.random.integers(-20, 20, shape).astype(np.int8), 0.01, np.int8(0)

    x = net.op("QuantizeLinear", net.input(1, 4, 2, declared=[1, 4, "time"]), *code)
    x = net.op("QLinearConv", x, *code, *weights(4, 4, 3), *code, pads=[1, 1])
    x = net.op(
        "com.microsoft.QLinearAdd",
        x,
        *code,
        net.op("com.microsoft.QLinearSigmoid", x, *code, *code),
        *code,
        *code,
    )
    x = net.op(
        "QuantizeLinear",
        net.op("MaxPool", net.op("DequantizeLinear", x, *code), kernel_shape=[3], pads=[1, 1]),
        *code,
    )
    y = net.op(
        "Conv",
        net.op("DequantizeLinear", x, *code),
        net.op("DequantizeLinear", *weights(4, 4, 3)),
        pads=[1, 1],
    )
    y = net.op("QuantizeLinear", y, *code)
    net.out("DequantizeLinear", y, *code)
    net.out("DequantizeLinear", net.op("com.microsoft.QLinearGlobalAveragePool", y, *code, *code), *code)
    net.out(
        "DequantizeLinear",
        net.op("com.microsoft.QLinearSoftmax", y, *code, 1 / 256, np.uint8(0), axis=-1, opset=13),
        1 / 256,
        np.uint8(0),
    )
    graph = api.prepare(net.load(dims={"time": "1..300"}), CompileOptions()).graph
    assert not any(
        node.output.is_float for node in graph.nodes if isinstance(node.op, ops.Conv | ops.MaxPool)
    )
    for length in (2, 9, 300):
        given = nets.feed_at(net, {"time": length}, np.random.default_rng(length))
        outputs, expected = interpreted(graph)(given), onnx_runtime(net.model().SerializeToString(), given)
        assert all(
            np.abs(outputs[name] - y).max() <= step
            for (name, y), step in zip(expected.items(), (0.051, 0.051, 0.012), strict=True)
        )


def test_recordings_keep_their_own_lengths(tmp_path):
    net = Net(tmp_path)
    net.out("ReduceMax", net.input(1, 2, declared=[1, "samples"]), axes=[1])
    graph = net.load(dims={"samples": "800..16000"}).graph
    for name, seconds in [("a", 0.25), ("b", 0.5), ("c", 2)]:
        save_sound(tmp_path / "sounds" / f"{name}.wav", tone(400, 16000, seconds), 16000)
    options, conventions = api.DataOptions(sample_rate=16000), api.Conventions.of_graph(graph)
    samples = api.fit(tmp_path / "sounds", [graph.inputs[0].source], options, None, conventions)
    assert [run["x0"].shape[1] for run in samples] == [4000, 8000, 16000, 16000]


@pytest.mark.long
def test_a_camera_and_tuning_take_a_ranged_image(tmp_path):
    net = Net(tmp_path)
    x = net.op(
        "Conv",
        net.input(1, 3, 2, 2, declared=[1, 3, "height", "width"]),
        net.normal(8, 3, 3, 3),
        pads=[1] * 4,
    )
    net.out("Relu", x, outputs=["y"])
    pixels = np.random.default_rng(0).integers(0, 256, (9, 1, 3, 6, 7))
    images = ((pixels - 128) / 64).astype(np.float32)
    options = {"quantize": "int8", "camera": {"mean": 128, "scale": 1 / 64}, "tune": 0.1}
    bundle = edgesmith.compile(
        net.load(dims={"height": "2..9", "width": "2..12"}), calibration={"x0": images}, **options
    )
    for run in (bundle.run, lambda given: bundle.measure(given, 1).outputs):
        assert errors(net, run, {"x0": images[0, ..., :5, :3]})["y"] < 0.05
