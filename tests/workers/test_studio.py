"""The studio's views of a model whose names hold HTML, quotes and formulas, through a real server."""

import csv
import io
import json
import shlex
import subprocess
import zipfile
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import edgesmith
from edgesmith_cli.main import main
from tests.workers import pictures

NAMES = ['=HYPERLINK("x");+1', "<img src=x onerror='alert(1)'> */"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = pictures.save_classifier(tmp_path_factory.mktemp("awkward") / "it's <b>.onnx")
    model = onnx.load(path)
    for node, name in zip(model.graph.node, NAMES, strict=False):
        node.name = name
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def model(server, path):
    return server.succeeded("models", server.upload(path)["id"])


@pytest.fixture(scope="module")
def get(server):
    return lambda path, **query: server.client.get(path, params=query).raise_for_status()


@pytest.fixture(scope="module")
def comparison(server, model, path, get):
    np.savez(path.with_name("data.npz"), x=pictures.VALUES, y=pictures.LABELS)
    request = {
        "candidates": [{"target": "cpu"}, {"target": "dsp"}],
        "dataset_id": server.upload(path.with_name("data.npz"), "datasets")["id"],
    }
    made = server.post(f"/models/{model['id']}/comparisons", json=request)
    for row in made["rows"]:
        server.succeeded("runs", row["run_id"])
    return get(f"/comparisons/{made['id']}").json()


@pytest.fixture(scope="module")
def build(comparison):
    return f"/builds/{comparison['rows'][0]['build_id']}"


def test_a_comparison_has_each_targets_figures_with_their_basis(server, comparison):
    assert comparison["finished"]
    assert [(row["basis"], row["offloaded"]) for row in comparison["rows"]] == [
        ("measured", None),
        ("estimated", 1),
    ]
    for row in comparison["rows"]:
        memory = server.get("builds", row["build_id"])["report"]["memory"]
        assert row["latency_ms"] == server.get("runs", row["run_id"])["report"]["latency_ms"]
        assert (row["ram_bytes"], row["flash_bytes"]) == (
            memory["arena_bytes"],
            memory["code_bytes"] + memory["weights_bytes"],
        )
        assert row["accuracy"] == pictures.ACCURACY and "% of the time" in row["limit"]


def test_latencies_of_different_bases_have_no_difference(comparison, build, get):
    change = get(f"{build}/difference/{comparison['rows'][1]['build_id']}").json()
    latency, ram = change["totals"][:2]
    assert (latency["change"], latency["note"]) == (None, "One is measured and the other estimated.")
    assert ram["change"] == comparison["rows"][1]["ram_bytes"] - comparison["rows"][0]["ram_bytes"]
    assert {"name": "target", "before": "cpu", "after": "dsp"} in change["options"]
    (conv,) = [layer for layer in change["layers"] if NAMES[0] in layer["sources"]]
    assert (
        conv["before"]["macs"] == conv["after"]["macs"] == 6 * 6 * 3 * 27
        and conv["latency_change_ms"] is None
    )
    same = get(f"{build}/difference/{comparison['rows'][0]['build_id']}").json()
    assert {layer["latency_change_ms"] for layer in same["layers"]} == {0}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_exports_keep_names_as_text(comparison, build, get):
    for path in (
        build,
        f"{build}/difference/{comparison['rows'][1]['build_id']}",
        f"/comparisons/{comparison['id']}",
    ):
        text = get(f"{path}/export", format="csv").content.decode("utf-8-sig")
        for separator in ",;":
            cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
            assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
        page = Page(get(f"{path}/export", format="html").text)
        assert not page.tags & {"img", "b", "script", "link", "src", "href", "onerror"}
        assert "it's <b>" in page.text
        assert path.startswith("/comparisons") or (
            all(name in page.text for name in NAMES) and "'=HYPERLINK" in text
        )
    exported = get(f"{build}/export", format="json").json()
    assert exported["build"]["steps"] == get(build).json()["report"]["steps"]
    assert exported["figures"] == comparison["rows"][0]


def test_files_are_those_of_the_zip_and_each_step_has_its_lines(build, get):
    archive = zipfile.ZipFile(io.BytesIO(get(f"{build}/bundle").content))
    assert [file["name"] for file in get(f"{build}/files").json()] == archive.namelist()
    assert get(f"{build}/files/Makefile", limit=9).content == archive.read("Makefile")[:9]
    spans = get(f"{build}/source-map").json()
    source = get(f"{build}/files/{spans[0]['file']}")
    assert source.headers["Content-Type"].startswith("text/plain") and source.content == archive.read(
        spans[0]["file"]
    )
    lines = source.text.split("\n")
    for at, step in enumerate(get(build).json()["report"]["steps"]):
        kernel, call = (lines[s["first_line"] - 1 : s["last_line"]] for s in spans if at in s["steps"])
        assert kernel[0].startswith("ES_KERNEL") and kernel[-1] == "}" and kernel.count("}") == 1
        assert call[0].strip().startswith(f"case {at}:") and "return" in call[-1]
        assert kernel[0].split()[2].split("(")[0] in "".join(call), step["name"]


def test_graphs_come_before_and_after_optimisation_with_histograms(model, get):
    graphs = get(f"/models/{model['id']}/graphs").json()
    assert graphs["optimised"]["graph"] == model["report"]["graph"]
    assert set(NAMES) <= {node["name"] for node in graphs["file"]["graphs"][0]["nodes"]}
    assert len(graphs["imported"]["graph"]["nodes"]) > len(graphs["optimised"]["graph"]["nodes"])
    weights = max(graphs["optimised"]["histograms"], key=lambda histogram: sum(histogram["counts"]))
    assert (weights["zeros"], weights["counts"][0], weights["counts"][-1]) == (54, 54, 27)
    assert get(f"/jobs/{model['id']}/log").json()[0]["text"] == "Reading the model"


def test_the_support_table_has_every_node_on_every_target(server, model, get):
    made = server.post(f"/models/{model['id']}/supports")
    table = server.succeeded("supports", made["id"])["report"]
    assert [each["target"] for each in table["targets"]] == [each["name"] for each in get("/targets").json()]
    assert {len(each["nodes"]) for each in table["targets"]} == {len(model["report"]["graph"]["nodes"])}
    assert server.post(f"/models/{model['id']}/supports")["id"] == made["id"]


def test_an_equal_build_is_reused_and_no_other(server, path, comparison, get):
    first = server.get("builds", comparison["rows"][0]["build_id"])

    def reused_from(model, **request):
        made = server.post(f"/models/{model['id']}/builds", json={"target": "cpu", **request})
        ended = server.succeeded("builds", made["id"])
        assert not ended["reused_from"] or ended["report"] == first["report"]
        return ended["reused_from"]

    again = server.upload(path)
    assert reused_from(again) == first["id"]
    assert reused_from(again, options={"hardware": first["report"]["hardware"], "threads": 1}) == first["id"]
    assert reused_from(again, fresh=True) is None
    assert reused_from(again, options={"ram": "1M"}) is None
    assert (
        reused_from(server.upload(path, project_id=server.post("/projects", json={"name": "p"})["id"]))
        is None
    )


def test_the_cli_command_and_the_curl_call_make_the_same_build(server, model, path, get, monkeypatch):
    np.savez(path.with_name("my data.npz"), x=pictures.PIXELS.transpose(0, 3, 1, 2))
    options = {
        "shapes": {"image": [1, 3, 8, 8]},
        "hardware": {"base": "portable", "name": "it's mine"},
        "quantize": "int8",
        "keep_float": [NAMES[1]],
        "bias_correction": False,
        "optimize": False,
        "data_options": {"mean": [-1, 0, 1], "scale": 1 / 255},
    }
    request = {
        "target": "cpu",
        "options": options,
        "calibration_id": server.upload(path.with_name("my data.npz"), "datasets")["id"],
    }
    made = server.succeeded("builds", server.post(f"/models/{model['id']}/builds", json=request)["id"])
    commands = get(f"/builds/{made['id']}/commands").json()

    monkeypatch.chdir(path.parent)
    preparation, command = commands["cli"].split("\n")
    subprocess.run(["sh", "-c", preparation], check=True)
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(command)[1:])
    assert edgesmith.Bundle.load("bundle").to_zip() == get(f"/builds/{made['id']}/bundle").content
    *_, body, url = shlex.split(commands["curl"])
    assert (
        server.succeeded("builds", server.post(url, json=json.loads(body))["id"])["reused_from"] == made["id"]
    )


def test_a_boards_log_becomes_a_measured_run(server, comparison, get):
    build = f"/builds/{comparison['rows'][1]['build_id']}"
    report = get(build).json()["report"]
    lines = [
        f"begin {report['self_test_id']}",
        "hz 1000",
        "run 7",
        *["step 2"] * len(report["steps"]),
        "end passed",
    ]
    whole, cut = (
        server.post(
            f"{build}/runs/import", files={"file": "".join(f"edgesmith {line}\r\n" for line in part).encode()}
        )
        for part in (lines, lines[:-1])
    )
    run = server.succeeded("runs", whole["id"])
    assert (run["imported"], run["report"]["latency_ms"], run["summary"]["basis"]) == (True, 7, "measured")
    assert "did not finish" in server.wait("runs", cut["id"])["error"]


def test_a_sweep_gives_a_point_for_each_machine(server):
    model = server.post("/examples/shapes_int8")
    made = server.post(f"/models/{model['id']}/sweeps", json={"vary": {"lanes": [16]}})
    (point,) = server.succeeded("sweeps", made["id"])["report"]["points"]
    assert point["lanes"] == 16 and point["cycles"] > 0


def test_nnl_is_checked_as_it_is_typed(server):
    source = "nnl 1\r\nweights seed 1\r\ninput x: float32[1, 8]\r\noutput y = dense(x, 4)\r\n"
    good, bad = (
        server.post("/nnl/check", json={"source": text}) for text in (source, source.replace("dense", "dens"))
    )
    assert (good["errors"], good["report"]["macs"]) == ([], 32)
    (error,) = bad["errors"]
    assert (error["line"], error["column"], bad["report"]) == (4, 12, None) and "dense" in error["advice"]


def test_every_targets_hardware_has_a_schema_and_is_checked_by_field(server, get):
    for target in get("/targets").json():
        path = f"/targets/{target['name']}/hardware"
        catalog = get(path).json()
        preset = catalog["presets"][catalog["default"]]
        assert preset.keys() == catalog["json_schema"]["properties"].keys()
        assert server.post(f"{path}/check", json=preset)["values"] == preset
    faults = server.post(f"{path}/check", json={"base": catalog["default"], "warp": 9})["fields"]
    assert [fault["path"] for fault in faults] == ["warp"]
