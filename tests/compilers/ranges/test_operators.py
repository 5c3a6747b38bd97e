"""Ranged models against ONNX Runtime and LiteRT, at many sizes, in an arena that is full of garbage."""

import itertools

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import ModelError, UnsupportedError
from tests.support import ranged_nets as nets
from tests.support import tflite_builder
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, litert
from tests.support.ranged_nets import CASES


@pytest.fixture(autouse=True)
def poison(monkeypatch):
    nets.poison_arenas(monkeypatch)


@pytest.mark.parametrize("name", CASES)
def test_the_graph_is_right_at_each_size(tmp_path, name):
    build, dims, sizes = CASES[name]
    build(net := Net(tmp_path))
    nets.check_sizes(net, [nets.interpreter_of(net.load(dims=dims))], sizes)


@pytest.mark.long
@pytest.mark.parametrize("options", [{}, {"threads": 3}, {"optimize": False}], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_the_bundle_is_right_at_each_size(tmp_path, name, options):
    build, dims, sizes = CASES[name]
    build(net := Net(tmp_path))
    nets.check_sizes(net, [edgesmith.compile(net.load(dims=dims), **options).run], sizes)


def test_a_signals_windows_follow_its_length(tmp_path):
    net = Net(tmp_path)
    x = net.op(
        "Conv", net.input(1, 4, 2, declared=[1, 4, "time"]), net.normal(8, 4, 5), strides=[2], name="first"
    )
    x = net.op("Add", x, net.op("Conv", x, net.normal(8, 8, 3), pads=[1, 1]))
    net.out("MaxPool", x, kernel_shape=[2], strides=[2], name="pool")
    bundle = edgesmith.compile(net.load(dims={"time": "1..900"}), threads=2)
    nets.check_sizes(net, [bundle.run], [{"time": size} for size in (7, 8, 388, 389, 391, 899, 900)])
    assert not [step.name for step in bundle.report.steps if step.at_bound and step.macs]
    assert bundle.report.ranges[0].low == 7
    assert '"time" starts at 7: below that, the input of node "pool" is too short.' in bundle.report.notes


@pytest.mark.long
def test_a_ranged_batch_and_a_ram_budget(tmp_path):
    for declared, dims, sizes in [
        (["batch", 8, 12, 12], {"batch": "1..5"}, [{"batch": size} for size in (1, 2, 5)]),
        ([1, 8, "height", 12], {"height": "1..40"}, [{"height": size} for size in (1, 2, 17, 39, 40)]),
    ]:
        net = Net(tmp_path)
        x = net.op("Conv", net.input(1, 8, 1, 12, declared=declared), net.normal(64, 8, 3, 3), pads=[1] * 4)
        net.out("Conv", net.op("Relu", x), net.normal(4, 64, 3, 3) / 24, pads=[1] * 4)
        whole = edgesmith.compile(model := net.load(dims=dims), threads=2)
        tight = edgesmith.compile(
            model, ram=whole.report.memory.arena_bytes // 2 if "height" in dims else None
        )
        nets.check_sizes(net, [whole.run, tight.run], sizes)
        assert not [step.name for step in whole.report.steps if step.at_bound and step.macs]


@pytest.mark.long
def test_a_length_behind_a_batch_is_followed(tmp_path):
    net = Net(tmp_path)
    x = net.op(
        "Conv", net.input(1, 8, 2, declared=["batch", 8, "time"]), net.normal(64, 8, 3) / 5, pads=[1, 1]
    )
    x = net.op("Transpose", net.op("Relu", x), perm=[0, 2, 1])
    net.out("Add", x, net.op("MatMul", x, net.normal(64, 64) / 8))
    bundle = edgesmith.compile(net.load(dims={"batch": "1..3", "time": "1..210"}), threads=2)
    sizes = [{"batch": batch, "time": time} for batch, time in [(1, 1), (3, 5), (2, 106), (3, 210)]]
    nets.check_sizes(net, [bundle.run], sizes)
    assert not [step.name for step in bundle.report.steps if step.at_bound and step.macs]


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        ("Resize", ["", [1.0, 1.0, 1.5]], {}),
        ("Resize", ["", [1.0, 1.0, 2.0]], {"coordinate_transformation_mode": "align_corners"}),
        ("MaxPool", [], {"kernel_shape": [2], "outputs": 2}),
        ("AveragePool", [], {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_UPPER"}),
        ("LRN", [], {"size": 3}),
    ],
)
def test_what_cannot_take_a_range_is_refused_by_name(tmp_path, kind, inputs, attributes):
    net = Net(tmp_path)
    net.out(kind, net.input(1, 4, 2, declared=[1, 4, "time"]), *inputs, name="culprit", **attributes)
    with pytest.raises(UnsupportedError, match=r"(?s)cannot take a range along axis.*culprit"):
        net.load(dims={"time": "4..20"})


def test_a_window_that_never_fits_is_refused(tmp_path):
    net = Net(tmp_path)
    net.out("MaxPool", net.input(1, 4, 2, declared=[1, 4, "time"]), kernel_shape=[9], name="pool")
    with pytest.raises(ModelError, match=r'"pool".*(larger than its input|too short)'):
        net.load(dims={"time": "1..8"})


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_tflite_signature_takes_ranges(tmp_path, dtype):
    def network(height, width):
        net, quant = tflite_builder.Net(), (0.05, 3) if dtype == "int8" else None
        x = net.input([1, height, width, 4], dtype, quant, name="image", shapeSignature=[1, -1, -1, 4])
        net.rng = np.random.default_rng(1)
        weights = net.random([8, 3, 3, 4], dtype, quant and (0.002, 0))
        bias = net.constant(np.zeros(8), "int32" if quant else dtype, quant and (0.0001, 0))
        strides = {"stride_w": 2, "stride_h": 2}
        y = net.op("CONV_2D", x, weights, bias, **strides)
        return net.finish(net.op("MAX_POOL_2D", y, filter_width=3, filter_height=2, name="y", **strides))

    model = edgesmith.load(network(1, 1).save(tmp_path), dims={"image:1": "1..9", "image:2": (1, 12)})
    for height, width in itertools.product((1, 4, 7, 9), (2, 5, 12)):
        net = network(height, width)
        assert_matches(nets.interpreter_of(model)(net.feeds), litert(net.to_bytes(), net.feeds))
