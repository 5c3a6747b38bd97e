"""A lone score becomes a class by the model's graph, whatever values the samples give it."""

import json

import numpy as np
import pytest

import edgesmith
from edgesmith import datasets
from edgesmith.errors import DataError
from edgesmith.options import DataOptions
from tests.support.onnx_net import Net

# The logits are the inputs. Those of class 1 lie below 0.5, where they would pass for low probabilities.
DATA = {"x": np.array([[-0.4], [-0.2], [0.1], [0.2], [0.4]], np.float32), "y": np.array([0, 0, 1, 1, 1])}


def sigmoid(net, x):
    return net.op("Sigmoid", x)


ENDINGS = {
    "logit": (0, lambda net, x: x),
    "temperature": (0, lambda net, x: net.op("Div", x, 2.0)),
    "tanh": (0, lambda net, x: net.op("Tanh", x)),
    "after a sigmoid": (0, lambda net, x: net.op("Gemm", sigmoid(net, x), [[2.0]], [-1.0])),
    "centred": (0, lambda net, x: net.op("Sub", sigmoid(net, x), 0.5)),
    "sigmoid": (0.5, lambda net, x: net.op("Squeeze", sigmoid(net, x), [1])),
    "hard sigmoid": (0.5, lambda net, x: net.op("HardSigmoid", x)),
    "complement": (0.5, lambda net, x: net.op("Sub", 1.0, sigmoid(net, net.op("Neg", x)))),
    "spelt out": (
        0.5,
        lambda net, x: net.op("Div", 1.0, net.op("Add", 1.0, net.op("Exp", net.op("Neg", x)))),
    ),
    "by tanh": (0.5, lambda net, x: net.op("Add", net.op("Mul", net.op("Tanh", x), 0.5), 0.5)),
    "mean of two": (0.5, lambda net, x: net.op("Mean", sigmoid(net, x), net.op("HardSigmoid", x))),
    "one of a softmax": (
        0.5,
        lambda net, x: net.op("Gather", net.op("Softmax", net.op("Mul", x, [-1.0, 1.0])), [1], axis=1),
    ),
    "log-probability": (None, lambda net, x: net.op("Log", sigmoid(net, x))),
}


def model(folder, ending):
    net = Net(folder)
    net.out("Identity", ENDINGS[ending][1](net, net.op("Gemm", net.input(1, 1), [[1.0]], [0.0])))
    return net.load()


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_graph_gives_the_threshold(tmp_path, ending):
    assert datasets.score_threshold(model(tmp_path, ending).graph) == ENDINGS[ending][0]


@pytest.mark.parametrize("quantize", [None, "int8", "int16"])
@pytest.mark.parametrize("ending", ["logit", "sigmoid"])
def test_a_bundle_is_judged_alike_with_and_without_a_recorded_threshold(tmp_path, ending, quantize):
    options = {"quantize": quantize, "calibration": DATA} if quantize else {}
    bundle = edgesmith.compile(model(tmp_path, ending), **options)
    assert edgesmith.evaluate(bundle, DATA).accuracy == 1
    if quantize:
        counted = bundle.report.quantisation.accuracy
        assert (counted.float_accuracy, counted.int8_accuracy) == (1, 1)

    bundle.save(tmp_path / "old")
    path = tmp_path / "old/report.json"
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "score_threshold"})
    )
    assert edgesmith.evaluate(edgesmith.Bundle.load(tmp_path / "old"), DATA).accuracy == 1


def test_samples_of_one_class_do_not_make_a_logit_a_probability(tmp_path):
    positive = {name: array[2:] for name, array in DATA.items()}
    bundle = edgesmith.compile(model(tmp_path, "logit"), quantize="int8", calibration=positive)
    assert edgesmith.evaluate(bundle, positive).accuracy == 1


def test_a_quantised_output_is_judged_by_its_real_value(tmp_path):
    net = Net(tmp_path)
    net.out("QuantizeLinear", net.op("Gemm", net.input(1, 1), [[1.0]], [0.0]), 0.01, np.int8(-60))
    assert edgesmith.evaluate(edgesmith.compile(net.load()), DATA).accuracy == 1


def test_a_score_of_unknown_kind_needs_a_threshold(tmp_path):
    bundle = edgesmith.compile(model(tmp_path, "log-probability"))
    with pytest.raises(DataError, match="--threshold"):
        edgesmith.evaluate(bundle, DATA)
    assert edgesmith.evaluate(bundle, DATA, DataOptions(threshold=np.log(0.5))).accuracy == 1
