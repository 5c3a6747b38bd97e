"""Transformers and decoders become integer from their first layer to their last, and stay accurate."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import edgesmith
from edgesmith import api
from edgesmith.ir import ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.tensor import INT8, INT16
from edgesmith.quantize.running import decode, encode
from edgesmith.targets.options import parse_options
from edgesmith.targets.survey import survey
from tests.support.classifiers import snr
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime

TOKENS, WIDTH, SAMPLES = 12, 32, 8


def dense(n, x, inputs=WIDTH, outputs=WIDTH, outlier=1):
    weights = n.normal(inputs, outputs) / inputs**0.5
    weights[:, 0] *= outlier
    return n.op("Add", n.op("MatMul", x, weights), n.normal(outputs) / 8)


def norm(n, x):
    return n.op("LayerNormalization", x, 1 + n.normal(WIDTH) / 8, n.normal(WIDTH) / 8)


def attention(n, x, mask):
    q, k, v = (
        n.op("Transpose", n.op("Reshape", dense(n, x), [1, TOKENS, 2, WIDTH // 2]), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = n.op("Add", n.op("Mul", n.op("MatMul", q, k), 0.25), mask)
    heads = n.op("Transpose", n.op("MatMul", n.op("Softmax", scores), v), perm=[0, 2, 1, 3])
    return dense(n, n.op("Reshape", heads, [1, TOKENS, WIDTH]))


def perceptron(n, x, outlier):
    return dense(n, n.op("Gelu", dense(n, x, outputs=64)), inputs=64, outlier=outlier)


def encoder(n, norm_first):
    """Its stream has one channel 40 times as large as the others, as a trained one's has."""
    tokens = n.random.integers(0, 50, (SAMPLES, 1, TOKENS))
    seen = (np.arange(TOKENS) < n.random.integers(6, TOKENS, (SAMPLES, 1, 1, 1, 1))).astype(np.float32)
    x = n.op("Add", n.op("Gather", n.normal(50, WIDTH), n.input(value=tokens[0])), n.normal(TOKENS, WIDTH))
    mask = n.op("Mul", n.op("Sub", 1.0, n.input(value=seen[0])), -3.4e38)
    for branch in (lambda y: perceptron(n, y, 40), lambda y: attention(n, y, mask)):
        x = n.op("Add", x, branch(norm(n, x))) if norm_first else norm(n, n.op("Add", x, branch(x)))
    x = norm(n, n.op("ReduceMean", x, [1], keepdims=0))
    weights = n.normal(WIDTH, 10)
    weights[0] = 0
    n.out("MatMul", x, weights)
    return {"x0": tokens, "x1": seen}


def decoder(n):
    def conv(x, inputs, **attributes):
        return n.op("Conv", x, n.normal(8, inputs, 3, 3) / (3 * inputs**0.5), pads=[1] * 4, **attributes)

    def doubled(x, mode):
        return n.op("Resize", x, "", np.float32([1, 1, 2, 2]), mode=mode)

    skip = n.op("HardSwish", conv(n.input(1, 3, 8, 8), 3))
    deep = conv(skip, 8, strides=[2, 2])
    joined = n.op("Concat", skip, *(doubled(deep, mode) for mode in ("nearest", "linear", "cubic")), axis=1)
    n.out("Identity", doubled(conv(joined, 32), "linear"))
    return {"x0": n.normal(SAMPLES, 1, 3, 8, 8)}


NETWORKS = {
    "norm first": lambda n: encoder(n, True),
    "norm last": lambda n: encoder(n, False),
    "decoder": decoder,
}


def built(name, folder):
    net = Net(folder, opset=20)
    data = NETWORKS[name](net)
    return net.load(), data, onnx_runtime(net.path, data)


def quantised(model, data, **options):
    return api.prepare(model, parse_options("cpu", {"quantize": "int8"} | options), data).graph


def results(graph, data):
    (y,) = graph.outputs
    feeds = ({port.name: encode(port, data[port.name][at]) for port in graph.inputs} for at in range(SAMPLES))
    return {y.name: np.stack([decode(y, interpret(graph, feed)[y.name]) for feed in feeds])}


def decibels(expected, actual):
    return snr(*expected.values(), *actual.values())


@pytest.mark.parametrize(
    ("options", "least"), [({}, 25), ({"ranges": "minmax"}, 25), ({"quantize": "int16"}, 33)], ids=str
)
@pytest.mark.parametrize("name", NETWORKS)
def test_only_a_mask_is_float(name, options, least, tmp_path):
    model, data, expected = built(name, tmp_path)
    graph = quantised(model, data, **options)
    assert all(node.output.size == TOKENS for node in graph.nodes if node.output.is_float)
    assert decibels(expected, results(graph, data)) > least


@pytest.mark.parametrize(("outlier", "dtype"), [(1, INT8), (40, INT16)])
def test_a_stream_is_int16_only_where_int8_costs_too_much(outlier, dtype, tmp_path):
    net = Net(tmp_path)
    x = net.input(1, 50, WIDTH)
    total = net.op("Add", dense(net, x), dense(net, x, outlier=outlier))
    net.out("Identity", dense(net, norm(net, total)))
    graph = quantised(net.load(), net.random.uniform(-1, 1, (SAMPLES, 1, 50, WIDTH)).astype(np.float32))
    assert [node.output.dtype for node in graph.nodes if isinstance(node.op, ops.QuantAdd)] == [dtype]


@pytest.mark.long
@pytest.mark.parametrize("name", NETWORKS)
def test_any_node_can_be_kept_float(name, tmp_path):
    model, data, expected = built(name, tmp_path)
    for node in api.prepare(model, parse_options("cpu", {})).graph.nodes:
        graph = quantised(model, data, keep_float=[node.name], bias_correction=False)
        assert decibels(expected, results(graph, data)) > 15, node


@pytest.mark.parametrize("target", ["cpu", "dsp"])
def test_a_bundle_equals_the_interpreter(target, tmp_path):
    model, data, _ = built("norm last", tmp_path)
    bundle = edgesmith.compile(model, target, quantize="int8", calibration=data)
    assert_matches(bundle.run(data), results(quantised(model, data), data))


@pytest.mark.parametrize("name", ["norm last", "decoder"])
def test_nnapi_takes_norms_and_resizes_in_float(name, tmp_path):
    model, data, expected = built(name, tmp_path)
    graph = quantised(model, data)
    refused = [
        graph.nodes[each.node]
        for each in survey(graph, "nnapi").nodes
        if each.kind not in (None, "offloaded", "cost")
    ]
    assert {node.op.title for node in refused} <= {"Gather"}
    bundle = edgesmith.compile(model, "nnapi", quantize="int8", calibration=data)
    assert decibels(expected, bundle.run(data)) > 22


def test_the_result_does_not_depend_on_blas_threads(cases):
    model, graphs = edgesmith.load(cases / "modern/vit.onnx"), []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            graphs.append(quantised(model, cases / "modern/images_96.npz"))
    assert [node.op for node in graphs[0].nodes] == [node.op for node in graphs[1].nodes]


@pytest.mark.parametrize(("name", "least"), [("mobilenet_v3", 23), ("convnext", 34), ("vit", 30)])
def test_a_modern_network_is_all_integer(cases, name, least):
    options = parse_options("cpu", {"quantize": "int8"})
    prepared = api.prepare(cases / f"modern/{name}.onnx", options, cases / "modern/images_96.npz")
    assert [node for node in prepared.graph.nodes if node.output.is_float] == []
    assert prepared.quantisation.outputs[0].snr_db > least


def test_outliers_in_a_perceptron_neither_coarsen_its_other_channels_nor_are_clipped(tmp_path):
    net = Net(tmp_path, opset=20)
    x = net.input(1, 50, WIDTH)
    hidden = net.op("Gelu", dense(net, x, outputs=128, outlier=200))
    weights = net.normal(128, WIDTH) / 11
    weights[0] /= 200
    net.out("MatMul", hidden, weights)
    seen, unseen = ({"x0": np.float32(net.random.uniform(-1, 1, (SAMPLES, 1, 50, WIDTH)))} for _ in range(2))
    graph = quantised(net.load(), seen)
    assert sorted(node.output.shape[-1] for node in graph.nodes if node.macs) == [1, WIDTH, WIDTH, 128]
    assert decibels(onnx_runtime(net.path, unseen), results(graph, unseen)) > 30


def test_a_last_norm_with_an_outlier_channel_keeps_the_others_fine(tmp_path):
    net = Net(tmp_path, opset=20)
    gains = np.float32([0.002] + [1] * 255)
    net.out("LayerNormalization", net.input(1, 16, 256), gains, 0 * gains)
    x = np.float32(net.random.uniform(-1, 1, (2, SAMPLES, 1, 16, 256)))
    x[..., :2, 0] = 30, -30
    graph, unseen = quantised(net.load(), x[0]), {"x0": x[1]}
    assert graph.outputs[0].tensor.dtype == INT8
    assert decibels(onnx_runtime(net.path, unseen), results(graph, unseen)) > 38


def test_patches_keep_their_quiet_channels_on_the_way_to_the_stream(tmp_path):
    net = Net(tmp_path, opset=20)
    filters = net.normal(WIDTH, 3, 4, 4) / 7
    filters[0] *= 50
    patches = net.op(
        "Reshape", net.op("Conv", net.input(1, 3, 16, 16), filters, strides=[4, 4]), [1, WIDTH, 16]
    )
    tokens = net.op("Concat", net.normal(1, 1, WIDTH), net.op("Transpose", patches, perm=[0, 2, 1]), axis=1)
    weights = net.normal(WIDTH, WIDTH)
    weights[0] = 0
    net.out("MatMul", norm(net, net.op("Add", tokens, net.normal(17, WIDTH) / 8)), weights)
    seen, unseen = ({"x0": np.float32(net.random.uniform(-1, 1, (SAMPLES, 1, 3, 16, 16)))} for _ in range(2))
    graph = quantised(net.load(), seen)
    assert decibels(onnx_runtime(net.path, unseen), results(graph, unseen)) > 20
