"""Every command that reads data takes the same flags."""

import numpy as np
import pytest

from edgesmith.options import DataOptions
from tests.support.onnx_net import Net


@pytest.mark.parametrize("command", ["compile", "run", "evaluate", "explore"])
def test_each_data_option_has_a_flag(cli, command):
    shown = cli(command, "--help").split()
    assert [name for name in DataOptions.model_fields if f"--{name.replace('_', '-')}" not in shown] == []


def test_a_table_calibrates_runs_and_scores_by_its_header(cli, tmp_path):
    net = Net(tmp_path)
    net.out("Sub", net.input(1, 1, name="a"), net.input(1, 1, name="y"))
    net.load()
    table, bundle, out = tmp_path / "rows.csv", tmp_path / "bundle", tmp_path / "out.npz"
    table.write_text("y;a;label\n1,250;1,000;0\n1,000;1,250;1\n")
    assert "--decimal" in cli(
        "compile", net.path, "-o", bundle, "--quantize", "int8", "--calibration", table, status=2
    )
    cli("compile", net.path, "-o", bundle, "--quantize", "int8", "--calibration", table, "--decimal", ",")
    cli("run", bundle, "--input", table, "--decimal", "comma", "--output", out, "--repeat", 1)
    np.testing.assert_allclose(np.load(out)[net.outputs[0]].ravel(), [-0.25, 0.25], atol=0.01)
    assert cli("evaluate", bundle, "--data", table, "--decimal", "comma", "--json")["accuracy"] == 1

    budget = tmp_path / "budget.toml"
    budget.write_text('[cpu]\naccuracy = "100%"\ndata = "rows.csv"\ndata_options = { decimal = "comma" }\n')
    cli("check", net.path, "--budget", budget)
