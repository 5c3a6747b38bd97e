import json
import shlex

import numpy as np
import onnxruntime
import pytest

import edgesmith
from edgesmith.fit_search.report import fit_report
from tests.support.cancelling import save_cancelling

NETWORK = """
weights seed 1
input x: float32[1, 16, 16, 1]
output y = x |> conv(8, 3) |> relu |> conv(3, 3) |> global_avg_pool
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A classifier, and samples of which ONNX Runtime gets three in four right."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.nnl").write_text(NETWORK)
    edgesmith.convert("net.nnl", "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    (port,) = session.get_inputs()
    x = np.random.default_rng(0).normal(size=(8, *port.shape)).astype(np.float32)
    y = np.array([session.run(None, {port.name: each})[0].argmax() for each in x])
    y[:2] = (y[:2] + 1) % 3
    np.savez("data.npz", x=x[:, 0], y=y)
    np.savez("input.npz", x=x[0])
    return tmp_path


def test_the_smallest_part_comes_first_and_its_command_gives_its_figures(cli, project):
    # The slow core is too slow, and the fast one is larger than need be.
    for name, clock in (("slow", 1), ("fast", 900)):
        (project / f"{name}.toml").write_text(f'name = "{name}"\nbase = "cortex-m4"\nclock_mhz = {clock}')
    (project / "budget.toml").write_text('latency = "5 ms"\nram = 1\naccuracy = "60%"')
    hardware = [word for each in ("fast.toml", "cortex-m4", "slow.toml") for word in ("--hardware", each)]
    found = cli(
        "fit", "net.onnx", "--data", "data.npz", "--budget", "budget.toml", "--ram", "2K", *hardware, "--json"
    )

    rows = found["rows"]
    first = rows[0]
    assert (found["fits"], first["hardware"]) == (True, "cortex-m4")
    meets = [row["latency_ms"] <= 5 and row["ram_bytes"] <= 2048 and row["accuracy"] >= 0.6 for row in rows]
    assert [row["meets"] for row in rows] == meets == sorted(meets, reverse=True)
    assert {row["hardware"] for row in rows if row["meets"]} == {"cortex-m4", "fast"}
    assert {row["accuracy"] for row in rows if row["precision"] == "float"} == {0.75}
    assert len({row["ram_bytes"] for row in rows if row["precision"] == "float"}) > 1
    costs = np.array([[r["latency_ms"], r["ram_bytes"], r["flash_bytes"], -r["accuracy"]] for r in rows])
    beaten = [((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any() for own in costs]
    assert sorted(found["front"]) == [at for at, is_beaten in enumerate(beaten) if not is_beaten]

    cli(*shlex.split(first["command"])[1:])
    memory = json.loads((project / "bundle/report.json").read_text())["memory"]
    run = cli("run", "bundle", "--input", "input.npz", "--output", "output.npz", "--json")
    assert (memory["arena_bytes"], memory["code_bytes"] + memory["weights_bytes"], run["latency_ms"], run["basis"]) == (
        first["ram_bytes"], first["flash_bytes"], first["latency_ms"], first["basis"],
    )  # fmt: skip
    assert cli("evaluate", "bundle", "--data", "data.npz", "--json")["accuracy"] == first["accuracy"]


def test_when_nothing_fits_it_names_the_nearest_and_its_miss(cli, project):
    search = ["fit", "net.onnx", "--hardware", "cortex-m4"]
    printed = cli(*search, "--ram", "100", "--latency", "1s", status=1)
    assert "The nearest is cpu cortex-m4, in float, which misses RAM." in printed
    assert "(counted) is above 100 bytes" in printed and "edgesmith compile net.onnx" in printed

    np.savez("amounts.npz", x=np.load("data.npz")["x"], y=np.full((8, 3), 0.5, np.float32))
    for flags, cause in (
        ([], "sets no limit"),
        (["--latency", "soon"], "not a time"),
        (["--accuracy", "90%"], "labelled samples"),
        (["--accuracy", "90%", "--data", "amounts.npz"], 'State metric = "mae"'),
        (["--ram", "1K", "--hardware", "z80"], 'has hardware "z80"'),
    ):
        assert cause in cli(*search, *flags, status=2)


def test_where_int8_misses_only_the_accuracy_it_mixes_precisions(cases):
    model, data = cases / "faults/scaled_mlp.onnx", cases / "faults/wine.npz"
    found = edgesmith.fit(model, {"metric": "cosine", "accuracy": 0.999995}, data, hardware=["cortex-m4"])
    assert {row.precision: row.meets for row in found.rows} == {
        "int8": False, "mixed": True, "int16": True, "float": True,
    }  # fmt: skip
    row = next(row for row in found.rows if row.is_mixed)
    bundle = edgesmith.compile(model, row.target, calibration=data, **row.options)
    assert bundle.report.memory.arena_bytes == row.ram_bytes
    assert edgesmith.evaluate(bundle, data, metric="cosine").score.value == row.score.value


def test_a_build_that_is_far_from_float_is_no_plain_answer(tmp_path):
    model, samples = save_cancelling(tmp_path, gap=0.001)
    found = edgesmith.fit(model, {"ram": "8K"}, samples, hardware=["cortex-m4"])
    first, last = found.rows[0], found.rows[-1]
    assert first.score.value > 0.99 and "far" not in found.headline
    assert last.meets and last.score.value < 0.9 and "far from the float" in found.notes[0]

    only_far = fit_report(found.model, found.limits, [last], [], [])
    assert only_far.fits and "far from the float" in only_far.headline
