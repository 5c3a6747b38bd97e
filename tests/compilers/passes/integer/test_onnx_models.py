"""The corpus's quantised ONNX models, against ONNX Runtime."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import edgesmith
from edgesmith.ir import Graph, Port
from edgesmith.ir.tensor import INT8, UINT8
from edgesmith.passes import prepare
from tests.support.marks import with_long
from tests.support.oracles import onnx_runtime

MODELS = ["cifar10_cnn_qdq", "cifar10_cnn_qoperator", "micro_kws_qdq", "micro_kws_qoperator"]


def sample_for(corpus, port):
    if port.source.rank == 2:
        return np.random.default_rng(0).uniform(0, 26, port.source.shape).astype(np.float32)
    pixels = np.load(corpus / "data/cifar10_200.npz")["x"][:1] / 255
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2).astype(np.float32)


def oracle_bytes(path, inputs):
    """Every 8-bit activation by name, as int8. The quantised input comes first."""
    model = onnx.load(path)
    outputs = [output.name for output in model.graph.output]
    names = [name for node in model.graph.node for name in node.output if name not in outputs]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = onnx_runtime(model.SerializeToString(), inputs)
    signed = {name: (x ^ 128).view(INT8) if x.dtype == UINT8 else x for name, x in values.items()}
    return {name: x for name, x in signed.items() if x.dtype == INT8}


def held(tensor, oracle):
    """The oracle's value in the tensor's layout: ONNX's convolutions and pools are channels-first."""
    value = oracle[tensor.name]
    if value.ndim == 4 and value.shape != tensor.shape:
        value = value.transpose(0, 2, 3, 1)
    return value.reshape(tensor.shape)


def cut_into_layers(graph, known):
    """Each `known` tensor becomes an output, and its readers get an input in its place."""
    cut = [graph.inputs[0].tensor, *(node.output for node in graph.nodes if node.output.name in known)]
    fresh = {x: replace(x) for x in cut}
    nodes = [replace(node, inputs=tuple(fresh.get(x, x) for x in node.inputs)) for node in graph.nodes]
    read = {x for node in nodes for x in node.inputs}
    inputs = [Port.of(f"input{at}", x) for at, x in enumerate(fresh.values()) if x in read]
    return Graph(nodes, inputs, [Port.of(x.name, x) for x in cut[1:]])


@pytest.mark.parametrize("name", with_long(MODELS, ["cifar10_cnn_qdq", "cifar10_cnn_qoperator"]))
def test_every_layer_is_int8_and_within_a_step_of_onnx_runtime(corpus, name):
    path = corpus / f"models/onnx/{name}.onnx"
    graph = prepare(edgesmith.load(path).graph)
    layers = [node for node in graph.nodes if node.macs]
    assert {x.dtype for node in layers for x in (*node.inputs[:2], node.output)} == {INT8}
    assert all(port.tensor.dtype == INT8 for port in graph.inputs + graph.outputs)
    (port,) = graph.inputs
    oracle = oracle_bytes(path, {port.name: sample_for(corpus, port)})
    assert all(node.output.name in oracle for node in layers)
    apart = cut_into_layers(graph, oracle)
    oracle[port.tensor.name] = next(iter(oracle.values()))
    bundle = edgesmith.compile(edgesmith.Model(name, "onnx", apart))
    results = bundle.run({port.name: held(port.tensor, oracle) for port in apart.inputs})
    for output in apart.outputs:
        steps = results[output.name].astype(int) - held(output.tensor, oracle)
        assert np.abs(steps).max() <= 1, output.name
