"""The metric that calibration labels suit is reported unasked. scikit-learn gives the float model's."""

import numpy as np
import pytest
from sklearn.metrics import jaccard_score, mean_absolute_error, roc_auc_score

from edgesmith.options import CompileOptions
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.quantize import quantise
from edgesmith.report.score import shown
from tests.support.onnx_net import Net


def quantised(net, data):
    return quantise(run_passes(net.load().graph, CANONICAL), data, CompileOptions(quantize="int8"))


def check(net, data, metric, wanted):
    compared = quantised(net, data)[1].score
    assert (compared.float_score.metric, compared.float_score.value) == (metric, pytest.approx(wanted, 1e-4))
    assert compared.quantised_score.value == pytest.approx(wanted, 0.1)


@pytest.mark.parametrize("decimals", [0, 3])
def test_a_tables_numbers_are_a_regressions_targets(tmp_path, decimals):
    net = Net(tmp_path)
    weights, x = net.normal(4, 1) * 10, net.normal(30, 4)
    net.out("MatMul", net.input(1, 4), weights)
    y = np.abs(x @ weights).round(decimals)
    np.savetxt(tmp_path / "t.csv", np.c_[x, y], "%.7g", ",", header="a,b,c,d,label", comments="")
    check(net, tmp_path / "t.csv", "mae", mean_absolute_error(y, x @ weights))


def test_a_few_masks_give_the_mean_iou_and_unsuitable_ones_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr("edgesmith.quantize.accuracy._MASKS", (4, 4))
    net = Net(tmp_path)
    weights, x = net.normal(3, 3, 1, 1), net.normal(6, 3, 8, 8)
    net.out("Conv", net.input(1, 3, 8, 8), weights)
    given = np.einsum("oi,nihw->nohw", weights[:, :, 0, 0], x).argmax(1)
    y = np.where(x[:, 0] > 1, 0, given)
    check(net, {"x": x, "y": y}, "miou", jaccard_score(y[:4].ravel(), given[:4].ravel(), average="macro"))
    graph, report = quantised(net, {"x": x, "y": y + 5})
    assert report.score is None and any("has 3 classes" in note for note in graph.notes)


def test_an_autoencoders_anomalies_give_the_auc(tmp_path):
    net, y = Net(tmp_path), np.arange(30) % 2
    weights, x = net.normal(6, 6), net.normal(30, 6) * np.float32(1 + y[:, None])
    net.out("MatMul", net.input(1, 6), weights)
    check(net, {"x": x, "y": y}, "auc", roc_auc_score(y, np.square(x @ weights - x).mean(1)))


def test_a_cosine_shows_how_far_it_is_from_one():
    values = (1, 0.999995, 0.99912345, 0.98, -0.5)
    assert [shown("cosine", x) for x in values] == ["1.0000", "0.999995", "0.999123", "0.9800", "-0.5000"]
