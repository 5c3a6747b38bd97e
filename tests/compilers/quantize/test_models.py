"""Real models, quantised and compiled."""

import json

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import OptionError
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.quantize import quantise
from edgesmith.quantize.running import decode, encode
from edgesmith_cli.main import main
from tests.support.classifiers import CLASSIFIERS, classifier, quantised_by_onnx_runtime, scores, shifted, snr
from tests.support.marks import with_long
from tests.support.oracles import onnx_runtime


@pytest.mark.parametrize("name", with_long(CLASSIFIERS, ["cifar10_cnn"]))
def test_int8_loses_at_most_a_point_and_is_nearer_to_float_than_onnx_runtimes(corpus, name, tmp_path):
    model, x, labels = classifier(corpus, name)
    inputs, count = {model.graph.inputs[0].name: shifted(x)}, len(labels)
    bundle = edgesmith.compile(model, quantize="int8", calibration=x[:50])
    peer = scores(onnx_runtime(quantised_by_onnx_runtime(model, x[:50], tmp_path), inputs))
    expected, ours = scores(onnx_runtime(tmp_path / "float.onnx", inputs)), scores(bundle.run(inputs))
    classes = expected.argmax(axis=1)
    lost, peer_lost = (
        np.sum(classes[:count] == labels) - np.sum(each[:count].argmax(axis=1) == labels)
        for each in (ours, peer)
    )
    changed, peer_changed = (np.sum(each.argmax(axis=1) != classes) for each in (ours, peer))
    assert lost <= count // 100
    # Each is asserted where it holds over many draws; docs/results/models.md has them. On cifar10_cnn, ONNX
    # Runtime's top-1 is above the float model's and ours. On MNIST, it changes slightly fewer classes.
    if name == "mnist_cntk":
        assert lost <= peer_lost
    else:
        assert changed < peer_changed
    assert snr(expected, ours) > snr(expected, peer)
    assert bundle.report.quantisation.float_macs == 0
    assert {port.held.dtype for port in bundle.report.inputs + bundle.report.outputs} == {"int8"}


@pytest.mark.parametrize("name", ["mnist_cntk", pytest.param("resnet8_float", marks=pytest.mark.long)])
def test_int16_is_exact_against_the_interpreter_and_nearer_to_float_than_int8(corpus, name):
    model, x, _ = classifier(corpus, name)
    options = CompileOptions(quantize="int16")
    graph, report = quantise(run_passes(model.graph, CANONICAL), x[:20], options)
    (port,), (result,) = graph.inputs, graph.outputs
    expected = [
        decode(result, interpret(graph, {port.name: encode(port, each)})[result.name]) for each in x[20:24]
    ]
    bundle = edgesmith.compile(model, quantize="int16", calibration=x[:20])
    assert np.array_equal(bundle.run({port.name: x[20:24]})[result.name], np.stack(expected))
    assert {port.held.dtype for port in bundle.report.inputs + bundle.report.outputs} == {"int16"}
    narrow = quantise(run_passes(model.graph, CANONICAL), x[:20], CompileOptions(quantize="int8"))[1]
    assert (report.dtype, report.float_macs) == ("int16", 0)
    assert report.outputs[0].snr_db > narrow.outputs[0].snr_db + 6


def test_the_reports_accuracy_is_what_evaluate_counts(corpus, tmp_path, capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([*map(str, arguments), "--json"])
        assert ending.value.code == 0
        return json.loads(capsys.readouterr().out)

    data, folder = corpus / "data/mnist_500.npz", tmp_path / "bundle"
    flags = ["--quantize", "int8", "--calibration", data, "--scale", "1/255", "--camera", "nhwc"]
    report = call("compile", corpus / "models/onnx/mnist_cntk.onnx", "-o", folder, *flags)
    accuracy = report["quantisation"]["accuracy"]
    assert accuracy["float_accuracy"] == 493 / 500  # as ONNX Runtime counts
    assert call("evaluate", folder, "--data", data)["accuracy"] == accuracy["int8_accuracy"]
    assert (report["inputs"][0]["held"]["dtype"], report["inputs"][0]["held"]["shape"]) == (
        "uint8",
        [1, 28, 28, 1],
    )

    arrays = np.load(data)
    np.savetxt(tmp_path / "digits.csv", arrays["x"][:3].reshape(3, -1), "%d", ",")
    call("run", folder, "--input", tmp_path / "digits.csv", "--scale", "1/255", "-o", tmp_path / "out.npz")
    assert scores(np.load(tmp_path / "out.npz")).argmax(axis=1).tolist() == arrays["y"][:3].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int8"}, "add --calibration"),
        ({"calibration": "data.npz"}, "add --quantize int8"),
        ({"keep_float": ["conv"]}, "no effect without --quantize"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        edgesmith.compile("model.onnx", **options)
