"""Every model of the corpus, written in both formats and run by those formats' runtimes."""

from collections import Counter
from dataclasses import replace

import nnef
import numpy as np
import onnx
import pytest

import edgesmith
from edgesmith.formats.save import save
from edgesmith.ir import Graph, Node, Port
from edgesmith.ir.interpreter import Interpreter, trace
from edgesmith.passes import simplify_for_export
from edgesmith.passes.integer.forms import MAX_BIAS
from tests.support.conversion import assert_within_one_step, through_nnef, through_onnx
from tests.support.marks import with_long
from tests.support.nnef_oracles import khronos, tract_nnef, tract_onnx
from tests.support.oracles import assert_matches, litert, onnx_runtime

FLOAT_MODELS = [
    "tflite/vww_float.tflite", "tflite/resnet8_float.tflite", "tflite/anomaly_float.tflite",
    "onnx/mnist_cntk.onnx", "onnx/cifar10_cnn.onnx", "onnx/cifar10_cnn_external/model.onnx",
    "onnx/kws_tf2onnx.onnx", "onnx/micro_kws_float.onnx", "onnx/yunet_n_320.onnx",
    "onnx/ultraface_rfb_320.onnx", "onnx/dtln_lstm.onnx", "onnx/external_two_files/multi_external_files.onnx",
    "nnef/mnist", "nnef/vww_float", "nnef/cts_conv3x3_stride2x2", "nnef/cts_linear",
]  # fmt: skip
MOBILENET_V2 = ["tflite/mobilenet_v2_224_uint8.tflite", "tflite/mobilenet_v2_224_int8.tflite"]
QUANTISED_MODELS = [
    "tflite/kws_int8.tflite", "tflite/vww_int8.tflite", "tflite/resnet8_int8.tflite",
    "tflite/anomaly_int8.tflite", "tflite/mobilenet_v1_025_128_uint8.tflite", *MOBILENET_V2,
    "onnx/cifar10_cnn_qdq.onnx", "onnx/cifar10_cnn_qoperator.onnx", "onnx/micro_kws_qdq.onnx",
    "onnx/micro_kws_qoperator.onnx",
]  # fmt: skip
ORACLES = {"tflite": litert, "onnx": onnx_runtime, "nnef": khronos}


def inputs_for(corpus, name, graph):
    if "yunet" in name:
        # Without a face at each of its three scales, scores are too near 0 for tract's sigmoid.
        photo = np.load(corpus / "data/imagenet_photos_6.npz")["x"][0, :, :, ::-1].astype(np.float32)
        image = photo.repeat(2, axis=0).repeat(2, axis=1)[:320, 64:384].copy()
        image[-112:, :112], image[-45:, -45:] = photo[::2, ::2], photo[::5, ::5]
        return {"input": image.transpose(2, 0, 1)[None].copy()}
    rng = np.random.default_rng(0)
    return {
        port.name: (rng.random(port.source.shape) * (1 if port.source.dtype.kind == "f" else 127)).astype(
            port.source.dtype
        )
        for port in graph.inputs
    }


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_a_float_model_gives_its_own_runtimes_answers(corpus, tmp_path, name):
    path = corpus / "models" / name
    graph = edgesmith.load(path).graph
    inputs = inputs_for(corpus, name, graph)
    expected = ORACLES[name.split("/")[0]](path, inputs)
    for result in through_onnx(graph, inputs, tmp_path) + through_nnef(graph, inputs, tmp_path):
        assert_matches(result, expected)
    by_tract = tract_onnx(tmp_path / "model.onnx", inputs.values())
    assert_matches(dict(zip(expected, by_tract, strict=True)), expected)


def test_a_hybrid_model_is_written_with_float_weights(corpus, tmp_path):
    """LiteRT quantises such a model's activations as it runs, so it is no oracle here."""
    graph = edgesmith.load(corpus / "models/tflite/kws_float_hybrid.tflite").graph
    inputs = inputs_for(corpus, "", graph)
    for result in through_onnx(graph, inputs, tmp_path) + through_nnef(graph, inputs, tmp_path):
        assert_matches(result, Interpreter(graph).run(inputs))


def layers_apart(graph, inputs):
    """A graph of the integer layers side by side, the inputs that each gets in a run, and its results."""
    values = dict(trace(graph, {port.tensor: inputs[port.name] for port in graph.inputs}))
    apart, given, expected = Graph([], [], []), {}, {}
    for at, node in enumerate(graph.nodes):
        if node.output.dtype.kind == "f":
            continue
        own = [x if x.is_constant else replace(x, name=f"x{at}_{n}") for n, x in enumerate(node.inputs)]
        for old, new in zip(node.inputs, own, strict=True):
            if old is not new:
                apart.inputs.append(Port.of(new.name, new))
                given[new.name] = np.ascontiguousarray(values[old])
        apart.nodes.append(Node(node.op, tuple(own), node.output, node.sources))
        apart.outputs.append(Port.of(f"y{at}", node.output))
        expected[f"y{at}"] = values[node.output]
    return apart, given, expected


@pytest.mark.parametrize("name", with_long(QUANTISED_MODELS, MOBILENET_V2))
def test_each_quantised_layer_is_within_one_step(corpus, tmp_path, name):
    graph = simplify_for_export(edgesmith.load(corpus / "models" / name).graph)
    apart, given, expected = layers_apart(graph, inputs_for(corpus, name, graph))
    assert apart.macs == graph.macs
    for result in through_onnx(apart, given, tmp_path) + through_nnef(apart, given, tmp_path):
        assert_within_one_step(result, expected)


@pytest.mark.parametrize("suffix", [".onnx", ".nnef"])
@pytest.mark.parametrize("name", QUANTISED_MODELS)
def test_a_quantised_model_is_read_back_with_integer_layers(corpus, tmp_path, name, suffix):
    model = edgesmith.load(corpus / "models" / name)
    save(model, tmp_path / f"model{suffix}")
    graph = simplify_for_export(edgesmith.load(tmp_path / f"model{suffix}").graph)
    layers = [node for node in graph.nodes if node.macs]
    sources = [node for node in simplify_for_export(model.graph).nodes if node.macs]
    assert graph.macs == model.graph.macs
    # A bias of more than half an accumulator's range keeps its layer in float.
    for node, source in zip(layers, sources, strict=True):
        assert node.output.dtype.itemsize == 1 or np.abs(source.inputs[2].value).max() >= MAX_BIAS, node


def cifar(data):
    scaled = (data / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return scaled.transpose(0, 3, 1, 2).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "data", "prepare"),
    [
        ("tflite/kws_int8.tflite", "kws_500", np.asarray),
        ("tflite/resnet8_int8.tflite", "cifar10_200", lambda x: (x.astype(int) - 128).astype(np.int8)),
        pytest.param("tflite/mnist_lstm_int8.tflite", "mnist_500", np.asarray, marks=pytest.mark.long),
        ("onnx/cifar10_cnn_qdq.onnx", "cifar10_200", cifar),
        ("onnx/cifar10_cnn_qoperator.onnx", "cifar10_200", cifar),
    ],
)
def test_a_quantised_model_keeps_its_accuracy(corpus, tmp_path, name, data, prepare):
    model, samples = edgesmith.load(corpus / "models" / name), np.load(corpus / f"data/{data}.npz")
    x, labels = prepare(samples["x"][:200])[:, None], samples["y"][:200]
    save(model, tmp_path / "model.onnx")
    save(model, tmp_path / "model.nnef")
    given = [x, *(np.stack([state.initial] * len(x)) for state in model.graph.states)]
    names = [value.name for value in onnx.load(tmp_path / "model.onnx").graph.input]

    def accuracy(results):
        return np.mean(next(iter(results)).reshape(len(x), -1).argmax(axis=1) == labels)

    source = accuracy(ORACLES[name.split("/")[0]](corpus / "models" / name, {names[0]: x}).values())
    by_onnx_runtime = onnx_runtime(tmp_path / "model.onnx", dict(zip(names, given, strict=True)))
    by_tract = tract_nnef(
        tmp_path / "model.nnef", [array.astype(np.float32) for array in given], stacked=True
    )
    assert accuracy(by_onnx_runtime.values()) >= source - 0.0101
    assert accuracy(by_tract) >= source - 0.0101


def test_the_graphs_are_what_a_person_would_write(corpus, tmp_path):
    model = edgesmith.load(corpus / "models/tflite/resnet8_float.tflite")
    save(model, tmp_path / "model.onnx")
    save(model, tmp_path / "model.nnef")
    in_onnx = Counter(node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node)
    in_nnef = Counter(op.name for op in nnef.load_graph(str(tmp_path / "model.nnef")).operations)
    counts = [1, 9, 7, 3, 1, 1, 1, 1]
    assert in_onnx == dict(
        zip(
            ["Transpose", "Conv", "Relu", "Add", "AveragePool", "Reshape", "Gemm", "Softmax"],
            counts,
            strict=True,
        )
    )
    assert in_nnef == {"external": 1, "variable": 20} | dict(
        zip(
            ["transpose", "conv", "relu", "add", "avg_pool", "reshape", "linear", "softmax"],
            counts,
            strict=True,
        )
    )


def test_khronos_runs_what_we_write(corpus, tmp_path):
    path = corpus / "models/onnx/cifar10_cnn.onnx"
    model = edgesmith.load(path)
    save(model, tmp_path / "model.nnef")
    inputs = inputs_for(corpus, "", model.graph)
    (got,), (want,) = khronos(tmp_path / "model.nnef", inputs).values(), onnx_runtime(path, inputs).values()
    assert_matches({"y": got}, {"y": want})


def test_state_becomes_an_input_and_an_output(corpus, tmp_path):
    path = corpus / "models/onnx/dtln_lstm.onnx"
    plain = edgesmith.load(path).graph
    following = plain.outputs[1].name
    notes = save(edgesmith.load(path, state={"input_3": following}), tmp_path / "model.onnx")
    assert notes == [f'State is now input "input_3": start it at 0, then feed it output "{following}".']
    inputs = inputs_for(corpus, "", plain)
    assert_matches(onnx_runtime(tmp_path / "model.onnx", inputs), onnx_runtime(path, inputs))
