import json
import socket

import httpx
import numpy as np
import pytest

from tests.support.server import TOKEN, running_server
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


def test_a_server_gives_the_same_figures_and_keeps_a_named_baseline(cli, project, monkeypatch):
    check = ["check", project / "small.onnx", "--budget", project / "budget.toml", "--json"]
    here = cli(*check, status=1)
    with running_server(project / "server") as server:
        check += ["--server", server.url]
        monkeypatch.setenv("EDGESMITH_TOKEN", "wrong")
        assert "401" in cli(*check, status=2)["error"]
        monkeypatch.setenv("EDGESMITH_TOKEN", TOKEN)
        assert cli(*check, "--baseline", "v1", "--label", "v1", status=1)["findings"] == here["findings"]
        # Another model under the same label is not this one's baseline.
        other = save_small_model(project / "other.onnx", (50, 4))
        (project / "other.toml").write_text('[cpu]\nram = "1M"')
        cli("check", other, "--budget", project / "other.toml", "--server", server.url, "--label", "v1")
        verdict = cli(*check, "--baseline", "v1")
        (ram,) = (finding for finding in verdict["findings"] if finding["check"] == "ram regression")
        assert verdict["passed"] and ram["limit"] == ram["value"]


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
