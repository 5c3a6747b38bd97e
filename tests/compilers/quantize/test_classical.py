"""The 16-bit form of support vector machines and linear models, against scikit-learn."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from edgesmith.ir import Builder, Port
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.passes import CANONICAL, DEPLOY, run_passes
from edgesmith.quantize import quantise
from edgesmith.quantize.classical import rbf
from tests.support.pipelines import fitted, overlapping, wine


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def fixed(model, data=None, **options):
    graph = run_passes(model.load().graph, CANONICAL)
    data = data or {"x": model.training[::3]}
    graph, report = quantise(graph, data, CompileOptions(quantize="int8", **options))
    return run_passes(graph, DEPLOY), report


@pytest.mark.parametrize(
    ("data", "steps", "is_all_integer"),
    [
        (overlapping, [StandardScaler(), SVC()], True),
        (wine, [SVC()], True),
        (wine, [StandardScaler(), SVC(gamma=1e-3, C=100)], True),
        (wine, [StandardScaler(), PCA(5), SVC()], True),
        (wine, [StandardScaler(), SVC(kernel="linear")], True),
        (wine, [StandardScaler(), SGDClassifier(random_state=0)], True),
        (wine, [StandardScaler(), SVC(kernel="poly")], False),
        (wine, [StandardScaler(), SVC(kernel="sigmoid")], False),
    ],
    ids=["rbf", "unscaled", "flat", "pca", "linear", "sgd", "poly", "sigmoid"],
)
def test_labels_agree(path, data, steps, is_all_integer):
    model = fitted(path, data(), *steps)
    graph, report = fixed(model)
    assert np.mean(model.interpreted(graph)[0] == model.estimator.predict(model.x)) >= 0.99
    assert graph.inputs[0].tensor.dtype == np.int16
    assert report.int8_macs and (report.float_macs == 0) == is_all_integer


def test_missing_values_and_inputs_far_outside_the_calibration(path):
    x, _ = wine()
    x[::7, 5] = np.nan
    x[1::4] *= np.random.default_rng(0).choice([-1e6, 1, 1, 1, 1, 1, 3, 1e3], x[1::4].shape)
    model = fitted(path, (x, wine()[0][:, 6]), SimpleImputer(), StandardScaler(), SVR(gamma=0.5))
    graph, report = fixed(model)
    assert not report.float_macs
    np.testing.assert_allclose(
        model.interpreted(graph)[0].ravel(), model.estimator.predict(model.x), atol=2e-3
    )


def test_a_machine_that_16_bits_cannot_hold_stays_float(path):
    x, y = overlapping()
    model = fitted(path, (x, np.where(y > 1, 1, -1)), StandardScaler(), SVC(gamma=1e-5, C=1e5))
    data = {"x": model.x[:40], "y": model.y[:40]}
    graph, report = fixed(model, data)
    assert (report.int8_macs, report.chosen_float) == (0, ["SVMc"])
    assert any("stays float" in note for note in graph.notes)
    assert report.accuracy.int8_accuracy == model.estimator.score(*data.values())
    assert not fixed(model, data, max_accuracy_drop=0.9)[1].float_macs
    assert not fixed(model, data, max_accuracy_drop=0.9, keep_float=["SVMc"])[1].int8_macs


@pytest.mark.parametrize("bits", [0, 9, 15, 21, 30])
def test_the_integer_exponential(bits):
    spread = np.linspace(0, min(20 << bits, 2**31 - 1), 100_000)
    x = np.concatenate([spread, np.arange(1000), [2**31 - 1]]).astype(np.int32)
    builder = Builder()
    y = rbf.halving(builder, builder.input("x", x.shape, x.dtype), bits)
    actual = interpret(builder.finish([Port.of("y", y)]), {"x": x})["y"]
    assert np.abs(actual - rbf.ONE * np.exp2(-x / 2**bits)).max() <= rbf.KERNEL_ERROR
