import json
import socket

import httpx
import numpy as np
import pytest

from tests.support.server import TOKEN
from tests.support.service import save_small_model

BUDGET = """
data = "data.npz"

[cpu]
ram = "1K"
accuracy = "75%"
regression = { ram = 0, accuracy = 0 }

[m4]
target = "cpu"
hardware = "cortex-m4"
flash = "4K"
latency = { ms = 1, hardware = "cortex-m4", basis = "estimated" }
"""


@pytest.fixture
def project(tmp_path):
    """A model that adds (0.5, -1, 2, 0), and four samples of which it gets three right."""
    save_small_model(tmp_path / "small.onnx")
    np.savez(tmp_path / "data.npz", x=9 * np.eye(4, dtype=np.float32), y=[0, 1, 2, 0])
    (tmp_path / "budget.toml").write_text(BUDGET)
    return tmp_path


def missed(verdict):
    return [finding["check"] for finding in verdict["findings"] if not finding["passed"]]


def test_a_check_passes_against_its_saved_baseline_and_misses_a_smaller_one(cli, project):
    check = ["check", project / "small.onnx", "--budget", project / "budget.toml", "--json"]
    baseline = project / "baseline.json"
    assert missed(cli(*check, "--save-baseline", baseline, status=1)) == [
        "ram regression",
        "accuracy regression",
    ]
    verdict = cli(
        *check, "--baseline", baseline, "--junit", project / "out/j.xml", "--markdown", project / "s.md"
    )
    assert (verdict["builds"]["cpu"]["accuracy"], len(verdict["findings"])) == (0.75, 6)
    assert (project / "out/j.xml").read_text().count("<testcase") == 6
    assert "meets all 6 limits" in (project / "s.md").read_text()

    saved = json.loads(baseline.read_text())
    saved["builds"]["cpu"]["ram_bytes"] -= 1
    baseline.write_text(json.dumps(saved))
    assert missed(cli(*check, "--baseline", baseline, status=1)) == ["ram regression"]


def test_a_build_that_does_not_fit_is_a_miss_but_a_damaged_model_is_bad_input(cli, project):
    (project / "budget.toml").write_text("[cpu]\nram = 1\noptions = { ram = 1 }")
    check = ["check", project / "small.onnx", "--budget", project / "budget.toml"]
    assert "No plan fits" in cli(*check, status=1)
    (project / "small.onnx").write_bytes(b"\x08\x07\x3a\xff")
    assert "small.onnx" in cli(*check, status=2)


def test_only_a_passing_check_moves_a_baseline_file(cli, project):
    budget, baseline = project / "budget.toml", project / "baseline.json"
    check = ["check", project / "small.onnx", "--budget", budget, "--save-baseline", baseline, "--json"]
    budget.write_text("[cpu]\nram = 1")
    cli(*check, status=1)
    assert not baseline.exists()
    budget.write_text("[cpu]\nregression = { ram = 0 }")
    assert cli(*check, status=1)["notes"][0].startswith("Seeded")
    seeded = baseline.read_text()
    save_small_model(project / "small.onnx", (50, 4))
    for more in ([], ["--baseline", baseline]):
        assert cli(*check, *more, status=1)["baseline"] == f"small.onnx, {baseline}"
        assert baseline.read_text() == seeded
    budget.write_text('[cpu]\nregression = { ram = "9000%" }')
    assert cli(*check)["notes"][0].startswith("Moved") and baseline.read_text() != seeded


def test_a_baseline_file_serves_only_its_own_model(cli, project):
    budget, baseline = project / "budget.toml", project / "baseline.json"
    budget.write_text("[cpu]\nregression = { ram = 0 }")
    large = save_small_model(project / "large.onnx", (50, 4))
    cli("check", large, "--budget", budget, "--save-baseline", baseline, status=1)
    check = ["check", project / "small.onnx", "--budget", budget]
    assert "another model: large.onnx" in cli(*check, "--baseline", baseline, status=1)
    assert "baseline of large.onnx" in cli(*check, "--save-baseline", baseline, status=2)
    cli(*check, "--baseline", baseline, "--model-name", "large.onnx")
    unnamed = {"format_version": 1, "builds": json.loads(baseline.read_text())["builds"]}
    baseline.write_text(json.dumps(unnamed))
    assert "a model that it does not name" in cli(*check, "--baseline", baseline)


def test_a_budget_takes_import_options(cli, project):
    (project / "budget.toml").write_text('[cpu]\nram = "1K"\noptions = { float32 = true }')
    cli("check", project / "small.onnx", "--budget", project / "budget.toml")


@pytest.mark.parametrize(
    ("status", "exit_status", "cause"), [(413, 2, "too large for a proxy"), (403, 3, "a proxy in front")]
)
def test_a_proxys_refusal_is_named(cli, project, monkeypatch, status, exit_status, cause):
    monkeypatch.setenv("EDGESMITH_TOKEN", TOKEN)
    monkeypatch.setattr(httpx.Client, "request", lambda *_, **__: httpx.Response(status, html="<h1>No</h1>"))
    check = ["check", project / "small.onnx", "--budget", project / "budget.toml"]
    assert cause in cli(*check, "--server", "http://mock.invalid", status=exit_status)


@pytest.mark.parametrize(("status", "body"), [(200, {}), (200, []), (404, {"detail": "No"}), (429, {})])
def test_another_service_or_a_busy_one_is_no_verdict(cli, project, monkeypatch, status, body):
    monkeypatch.setenv("EDGESMITH_TOKEN", TOKEN)
    monkeypatch.setattr("edgesmith_cli.client.ATTEMPTS", 1)
    monkeypatch.setattr(httpx.Client, "request", lambda *_, **__: httpx.Response(status, json=body))
    budget = ["--budget", project / "budget.toml"]
    cli("check", project / "small.onnx", *budget, "--server", "http://mock.invalid", status=3)


def test_an_unreachable_server_has_its_own_status(cli, project, monkeypatch):
    monkeypatch.setenv("EDGESMITH_TOKEN", TOKEN)
    monkeypatch.setattr("edgesmith_cli.client.ATTEMPTS", 2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        said = cli(
            "check", project / "small.onnx", "--budget", project / "budget.toml", "--server", url, status=3
        )
    assert f"{url} cannot be reached" in said
