"""Real models, compiled for the cpu target, against LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import edgesmith
from edgesmith.ir.interpreter import interpret
from tests.support.marks import with_long
from tests.support.oracles import assert_matches, litert
from tests.support.tflite_builder import pack, random_values, unpack

# By model: its data set's file and array, and how the input is made from that.
SAMPLES = {
    "anomaly_float": None,
    "anomaly_int8": None,
    "kws_float_hybrid": ("kws_500", "x", lambda x: (x - 83) * 0.584702909),
    "kws_int8": ("kws_500", "x", lambda x: x),
    "mnist_lstm_int8": ("mnist_500", "x", lambda x: x),
    "mobilenet_v1_025_128_uint8": ("imagenet_photos_6", "x128", lambda x: x),
    "mobilenet_v2_224_int8": ("imagenet_photos_6", "x", lambda x: x[:2]),
    "mobilenet_v2_224_uint8": ("imagenet_photos_6", "x", lambda x: x[:2]),
    "resnet8_float": ("cifar10_200", "x", lambda x: x),
    "resnet8_int8": ("cifar10_200", "x", lambda x: x - 128),
    "vww_float": ("imagenet_photos_6", "x128", lambda x: x[:, :96, :96] / 255),
    "vww_int8": ("imagenet_photos_6", "x128", lambda x: x[:, :96, :96] - 128),
}


def samples(corpus, name, port):
    if SAMPLES[name] is None:
        return random_values(np.random.default_rng(0), (20, *port.shape), port.dtype)
    file, array, prepare = SAMPLES[name]
    x = prepare(np.load(corpus / f"data/{file}.npz")[array][:20].astype(np.int32))
    return x.astype(port.dtype).reshape(-1, *port.shape)


def dequantised_copy(path):
    """LiteRT quantises a hybrid model's activations as it runs, so the oracle gets float weights."""
    model = unpack(path)
    for tensor in model.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.INT8:
            buffer = model.buffers[tensor.buffer]
            (scale,) = tensor.quantization.scale
            buffer.data = (buffer.data.view(np.int8) * scale).astype(np.float32).view(np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return pack(model)


def test_every_model_is_listed(corpus):
    assert {path.stem for path in (corpus / "models/tflite").glob("*.tflite")} == set(SAMPLES)


@pytest.mark.parametrize("name", with_long(SAMPLES, ["mobilenet_v2_224_int8", "mobilenet_v2_224_uint8"]))
def test_the_model_matches(corpus, name):
    path = corpus / f"models/tflite/{name}.tflite"
    model = edgesmith.load(path)
    port = model.graph.inputs[0].source
    x = samples(corpus, name, port)
    expected = litert(dequantised_copy(path) if "hybrid" in name else path, {port.name: x})
    assert bool(model.graph.notes) == ("hybrid" in name)
    assert_matches(interpret(model.graph, {port.name: x[0]}), {key: y[0] for key, y in expected.items()})
    assert_matches(edgesmith.compile(model).run({port.name: x}), expected)


def test_a_cut_gives_the_tensor_that_litert_holds(corpus):
    path = corpus / "models/tflite/resnet8_int8.tflite"
    stored = unpack(path)
    graph = stored.subgraphs[0]
    graph.outputs = [graph.operators[at].outputs[0] for at in (6, 3)]
    names = [graph.tensors[at].name.decode() for at in graph.outputs]
    cut = edgesmith.load(path, outputs=names).graph
    feeds = {cut.inputs[0].name: samples(corpus, "resnet8_int8", cut.inputs[0].source)[0]}
    assert_matches(interpret(cut, feeds), litert(pack(stored), feeds))
