"""Real models, compiled for the cpu target, against ONNX Runtime."""

import numpy as np
import pytest
from PIL import Image

import edgesmith
from edgesmith.ir.interpreter import Interpreter, interpret
from tests.support.large_models import light_model, minilm
from tests.support.oracles import assert_matches, onnx_runtime


def photo(corpus, height, width):
    image = Image.fromarray(np.load(corpus / "data/imagenet_photos_6.npz")["x"][0]).resize((width, height))
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None]


def seeded(graph):
    random = np.random.default_rng(0)
    return {port.name: random.random(port.source.shape, np.float32) for port in graph.inputs}


@pytest.mark.parametrize(
    "name",
    [
        "mnist_cntk", "cifar10_cnn", "cifar10_cnn_external/model", "kws_tf2onnx", "micro_kws_float",
        "dtln_lstm", "external_two_files/multi_external_files",
    ],
)  # fmt: skip
def test_float_models(corpus, name):
    path = corpus / f"models/onnx/{name}.onnx"
    model = edgesmith.load(path)
    inputs = seeded(model.graph)
    assert_matches(edgesmith.compile(model, target="cpu").run(inputs), onnx_runtime(path, inputs))


@pytest.mark.long
def test_face_detectors(corpus):
    images = {
        "yunet_n_320": photo(corpus, 320, 320)[:, ::-1].copy(),
        "ultraface_rfb_320": (photo(corpus, 240, 320) - 127) / 128,
    }
    for name, image in images.items():
        path, inputs = corpus / f"models/onnx/{name}.onnx", {"input": image}
        assert_matches(edgesmith.compile(path, target="cpu").run(inputs), onnx_runtime(path, inputs))


@pytest.mark.parametrize(
    "name", ["cifar10_cnn_qdq", "cifar10_cnn_qoperator", "micro_kws_qdq", "micro_kws_qoperator"]
)
def test_quantised_models_as_imported(corpus, name):
    """Their integer forms are compared layer by layer where the passes are tested."""
    path = corpus / f"models/onnx/{name}.onnx"
    graph = edgesmith.load(path).graph
    inputs = seeded(graph)
    step = graph.producers()[graph.outputs[0].tensor].inputs[0].q.scale
    (actual,), (expected,) = interpret(graph, inputs).values(), onnx_runtime(path, inputs).values()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1.001 * step)


def test_an_lstm_keeps_its_state_between_runs(corpus):
    path = corpus / "models/onnx/dtln_lstm.onnx"
    mask, following = (port.name for port in edgesmith.load(path).graph.outputs)
    interpreter = Interpreter(edgesmith.load(path, state={"input_3": following}).graph)
    state = np.zeros((1, 2, 128, 2), np.float32)
    for frame in np.random.default_rng(0).random((3, 1, 1, 257), np.float32):
        expected = onnx_runtime(path, {"input_2": frame, "input_3": state})
        state = expected.pop(following)
        assert_matches({mask: interpreter.run({"input_2": frame})[mask]}, expected)


@pytest.mark.long
@pytest.mark.parametrize("name", ["squeezenet", "shufflenet"])
def test_light_models(tmp_path, name):
    path, inputs = light_model(name, tmp_path)
    assert_matches(edgesmith.compile(path, target="cpu").run(inputs), onnx_runtime(path, inputs))


def test_a_transformer_encoder():
    path, inputs = minilm()
    model = edgesmith.load(path, dims={"sequence_length": 128})
    assert_matches(edgesmith.compile(model, target="cpu").run(inputs), onnx_runtime(path, inputs))
