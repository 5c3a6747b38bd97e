"""The verdict on a quantised build's output."""

import warnings

import numpy as np
import pytest

import edgesmith
from edgesmith.advice.fidelity import fidelity_of
from edgesmith.errors import FidelityWarning
from edgesmith.report.quantisation import AccuracyComparison, OutputError, QuantisationReport
from tests.support.cancelling import save_cancelling
from tests.support.onnx_net import Net
from tests.support.oracles import onnx_runtime

pytestmark = pytest.mark.advised


def snr_against_onnx_runtime(bundle, model, samples):
    rows = np.load(samples)[:, None]
    expected = np.stack([onnx_runtime(model, {"x0": row})["y"] for row in rows])
    noise = np.sum((bundle.run({"x0": rows})["y"] - expected) ** 2)
    return 10 * np.log10(np.sum(expected**2) / max(noise, 1e-12))


def test_a_far_output_warns_and_its_advice_mends_it(tmp_path):
    model, samples = save_cancelling(tmp_path)
    with pytest.warns(FidelityWarning, match='far from the float model.*"y" has an SNR'):
        far = edgesmith.compile(model, quantize="int8", calibration=samples)
    assert far.report.fidelity.verdict == "far" and snr_against_onnx_runtime(far, model, samples) < 14
    (change,) = far.report.advice.changes
    assert change.options == {"quantize": "auto"}
    with warnings.catch_warnings(action="error", category=FidelityWarning):
        near = edgesmith.compile(model, calibration=samples, **change.options)
    assert near.report.fidelity.verdict == "near" and snr_against_onnx_runtime(near, model, samples) > 14


def test_an_offset_does_not_hide_a_regressor_s_error(tmp_path):
    net = Net(tmp_path)
    net.out("Abs", net.op("Add", net.op("MatMul", net.input(1, 8), net.normal(8, 1)), 400.0), outputs=["y"])
    samples = net.normal(32, 1, 8)
    with pytest.warns(FidelityWarning, match="about its mean"):
        far = edgesmith.compile(net.load(), quantize="int8", calibration=samples)
    assert far.report.quantisation.outputs[0].snr_db > 40
    auto = edgesmith.compile(net.load(), quantize="auto", calibration=samples)
    expected = onnx_runtime(net.path, {"x0": samples})["y"]
    assert np.std(auto.run({"x0": samples})["y"] - expected) < 0.06 * np.std(expected)


def counted(samples, agreement, drop=0.0):
    return AccuracyComparison(
        float_accuracy=0.9, int8_accuracy=0.9 - drop, agreement=agreement, samples=samples, method=""
    )


@pytest.mark.parametrize(
    ("last", "snr_db", "agreement", "accuracy", "verdict"),
    [
        ("Softmax", 12, 1.0, None, "near"),
        ("Softmax", 12, 0.5, None, "far"),
        ("Abs", 12, 1.0, None, "far"),
        ("Abs", 17, 1.0, None, "near"),
        ("Abs", 17, None, None, "far"),
        ("Abs", 25, None, None, "near"),
        ("Abs", 21, 0.81, None, "far"),
        ("Abs", 30, None, counted(200, 0.88, drop=-0.01), "near"),
        ("Abs", 8, None, counted(200, 0.99), "near"),
        ("Abs", 30, None, counted(200, 0.7), "far"),
        ("Abs", 30, None, counted(200, 0.85, drop=0.02), "far"),
        ("Abs", 30, None, counted(200, 0.92, drop=0.07), "far"),
        ("Abs", 30, None, counted(6, 5 / 6), "near"),
        ("Abs", 8, None, counted(6, 1.0), "far"),
        ("ArgMax", 0, None, None, "unknown"),
        ("ArgMax", 0, 0.5, None, "far"),
    ],
)
def test_the_verdict_suits_the_kind_of_output(tmp_path, last, snr_db, agreement, accuracy, verdict):
    net = Net(tmp_path)
    net.out(last, net.input(1, 4), outputs=["y"], **({"axis": 1} if last == "ArgMax" else {}))
    outputs = [OutputError(name="y", snr_db=snr_db, agreement=agreement)]
    report = QuantisationReport.model_construct(
        chosen_float=["some"], layers=[], outputs=outputs, accuracy=accuracy
    )
    assert fidelity_of(report, net.load().graph, None).verdict == verdict


def test_a_copy_of_the_calibration_data_is_not_called_held_out(cases, tmp_path):
    model, data = cases / "faults/scaled_mlp.onnx", cases / "faults/wine.npz"
    (tmp_path / "copy.npz").write_bytes(data.read_bytes())
    np.savez(tmp_path / "few.npz", **{name: array[::9] for name, array in np.load(data).items()})
    for name, said in (("copy.npz", "calibrated the model"), ("few.npz", "did not calibrate")):
        bundle = edgesmith.compile(model, quantize="int8", calibration=tmp_path / name, validation=data)
        assert said in bundle.report.quantisation.accuracy.method
