"""A regression model through `evaluate`, `--max-accuracy-drop` and the gate."""

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error

from tests.support.regression import save_regression


@pytest.fixture
def error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return mean_absolute_error(*save_regression(tmp_path))


def test_evaluate_takes_the_metric_that_suits_the_labels_or_the_float_model(cli, error, tmp_path):
    cli("compile", "model.onnx", "-o", "out")
    report = cli("evaluate", "out", "--data", "data.npz", "--json")
    assert (report["accuracy"], report["score"]["metric"]) == (None, "mae")
    assert report["score"]["value"] == pytest.approx(error, rel=1e-3)
    near = ["evaluate", "out", "--data", "x.npy", "--json"]
    assert cli(*near)["score"]["value"] == pytest.approx(1)
    (tmp_path / "model.onnx").rename("moved.onnx")
    assert "--model" in str(cli(*near, status=2))
    assert cli(*near, "--model", "moved.onnx", "--metric", "Relative_Error")["score"]["value"] < 1e-5
    assert "choose from" in str(cli(*near, "--metric", "bleu", status=2))


def test_the_allowed_drop_is_of_the_metric(cli, error):
    def quantised(data, *more):
        flags = ["--quantize", "int8", "--calibration", data, "--max-accuracy-drop", *more]
        return cli("compile", "model.onnx", "-o", "out", *flags, "--json")["quantisation"]

    strict = quantised("data.npz", "1%")
    assert strict["chosen_float"] and strict["accuracy"] is None
    assert strict["score"]["quantised_score"]["value"] <= 1.01 * error
    loose = quantised("x.npy", "1%")
    assert not loose["chosen_float"] and loose["score"]["quantised_score"]["metric"] == "cosine"
    assert quantised("x.npy", "0.01%", "--metric", "relative-error")["chosen_float"]


def test_the_gate_holds_an_error_below_its_limit_and_its_baseline(cli, error, tmp_path):
    def check(metric, limits, *more, status):
        (tmp_path / "budget.toml").write_text(f'[cpu]\ndata = "data.npz"\nmetric = "{metric}"\n{limits}')
        return cli("check", "model.onnx", "--budget", "budget.toml", *more, "--json", status=status)

    check("mae", "accuracy = 2.5", "--save-baseline", "base.json", status=0)
    assert "is above" in check("mae", f"accuracy = {error / 2}", status=1)["findings"][0]["message"]
    assert "output's units" in str(check("mae", 'accuracy = "2%"', status=2))
    held = ('regression = { accuracy = "5%" }', "--baseline", "base.json")
    check("mae", *held, status=0)
    assert "by mae" in check("rmse", *held, status=1)["findings"][0]["message"]
    data = dict(np.load("data.npz"))
    np.savez("data.npz", x=data["x"], y=data["y"] + error)
    check("mae", *held, status=1)


def test_the_gate_takes_nearness_without_labels_and_no_share_for_an_error(cli, error, tmp_path):
    def finding(data, status):
        (tmp_path / "budget.toml").write_text(f'[cpu]\ndata = "{data}"\naccuracy = "99%"')
        return cli("check", "model.onnx", "--budget", "budget.toml", "--json", status=status)["findings"][0]

    assert "1.0000 cosine (counted) is at least 0.9900 cosine" in finding("x.npy", 0)["message"]
    assert 'State metric = "mae"' in finding("data.npz", 1)["message"]
