"""From the sign-in link to a choice of hardware and its bundle, with the MLPerf Tiny keyword model."""

import csv
import io
import json
import re
import zipfile

import numpy as np
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, button, group, region, rows
from tests.support.oracles import assert_matches, litert

# The views that only some targets have, each with a table that has a row for each entry of a report's list.
OWN_VIEWS = {
    "opencl": ("Kernels", "Launches", "opencl", "launches"),
    "nnapi": ("Placement", "Placement", "placement", "nodes"),
    "tta": ("Processor", "Layers on the lanes", "tta", "layers"),
}
BASES = ["measured", "counted", "estimated"]
CHARTS = {"dsp": "Roofline", "opencl": "OpenCL timeline", "tta": "Bus and unit activity"}


def test_one_click_compares_every_target_and_one_node_is_followed_through_every_view(
    page, server, corpus, tmp_path
):
    path = corpus / "models" / "tflite" / "kws_int8.tflite"
    page.goto(server.sign_in_url)
    expect(steps.heading(page)).to_have_text("Models")
    assert "token" not in page.url
    steps.add_model(page, path)
    model = steps.shown(page, server, "models")
    expect(group(page, "MACs")).to_contain_text(f"{model['report']['macs']:,} per inference")
    audit(page)

    button(page, "Run on every target").click()
    figures = read_the_comparison(page, server, model)
    node = find_a_node_in_the_graph(page, model["report"]["graph"])
    read_the_support_table(page, node, figures)

    steps.open_view(page, "Which hardware?")
    steps.open_build(page, "cpu")
    build = steps.shown(page, server, "builds")
    follow_the_node(page, server, build, node)
    take_the_build_away(page, build)
    check_the_outputs(page, path, tmp_path)
    # The last one's time is estimated, and so cannot be set against the cpu's.
    for target in ("opencl", "tta", "nnapi", "dsp"):
        steps.back_to_the_model(page)
        steps.open_build(page, target)
        read_the_targets_own_views(page, steps.shown(page, server, "builds")["report"])

    steps.open_view(page, "Difference")
    page.get_by_label("The other build").select_option(build["id"])
    expect(page.get_by_role("table", name="Totals")).to_contain_text("They cannot be compared.")
    audit(page)


def read_the_comparison(page, server, model):
    expect(button(page, "Export")).to_be_visible()
    comparison = server.client.get("/comparisons", params={"model_id": model["id"]}).json()["items"][0]
    figures = {row["target"]: row for row in comparison["rows"]}
    assert list(figures) == [target["name"] for target in server.client.get("/targets").json()]
    assert [row["error"] for row in figures.values()] == [None] * len(figures)

    # Rows are ranked within a basis, and never across two.
    ranked = sorted(figures.values(), key=lambda row: (BASES.index(row["basis"]), row["latency_ms"]))
    expect(rows(page, "Comparison")).to_have_text(
        [re.compile(f"^{row['target']} .*{row['basis']}") for row in ranked]
    )
    for basis in {row["basis"] for row in ranked}:
        expect(page.get_by_role("img", name=f"{basis} latency against RAM")).to_be_visible()
    expect(page.get_by_role("table", name="Comparison")).to_contain_text(figures["dsp"]["limit"][:20])

    expect(page.get_by_role("columnheader", name="Off the CPU")).to_be_visible()

    allowed = figures["cpu"]["ram_bytes"]
    page.get_by_label("RAM at most").fill(f"{allowed:,} bytes")
    page.get_by_label("Latency at most").fill("10 s")
    page.wait_for_url(re.compile("latency=10"))
    page.reload()
    for target, row in figures.items():
        verdict = "Meets" if row["ram_bytes"] <= allowed else "Misses RAM"
        expect(steps.comparison_row(page, target)).to_contain_text(verdict)
    page.get_by_label("Accuracy at least").fill("90%")
    expect(steps.comparison_row(page, "cpu")).to_contain_text("No accuracy figure")
    audit(page)

    exported = list(csv.DictReader(io.StringIO(steps.export(page, "CSV"))))
    assert {row["Target"]: row["Basis"] for row in exported} == {
        t: row["basis"] for t, row in figures.items()
    }
    return figures


def find_a_node_in_the_graph(page, graph):
    steps.open_view(page, "Graph")
    button(page, "Optimised").click()
    expect(button(page, "Optimised")).to_have_attribute("aria-pressed", "true")
    canvas, details = steps.graph(page)
    depthwise = [node for node in graph["nodes"] if node["op"] == "DepthwiseConv"]
    page.keyboard.press("/")
    page.keyboard.type("depthwiseconv")
    expect(details).to_contain_text(f"{len(depthwise)} nodes found")
    for node in depthwise[:2]:
        page.keyboard.press("Enter")
        expect(group(page, "Selected node").get_by_title(node["name"], exact=True)).to_be_visible()
    scale = graph["tensors"][node["output"]]["scale"][0]
    expect(details).to_contain_text(f"scale {scale:.6g}")
    expect(details.get_by_role("img", name="Histogram of values from -127 to 127")).to_be_visible()
    audit(page)

    button(page, "As imported").click()
    expect(button(page, "As imported")).to_have_attribute("aria-pressed", "true")
    expect(details.get_by_role("heading", level=2)).to_have_text("DepthwiseConv")
    expect(canvas).to_have_attribute("aria-busy", "false")
    return node


def read_the_support_table(page, node, figures):
    steps.open_view(page, "Support")
    expect(steps.marked_rows(page, "Support").get_by_title(node["name"])).to_be_visible()
    expect(steps.marked_rows(page, "Support").get_by_role("cell")).to_have_count(1 + len(figures))
    expect(group(page, "dsp")).to_contain_text("of MACs on its vector or accelerator kernels")
    audit(page)


def follow_the_node(page, server, build, node):
    report = build["report"]
    step = next(at for at, step in enumerate(report["steps"]) if node["name"] in step["sources"])
    expect(group(page, "Latency")).to_contain_text("measured")
    audit(page)

    steps.open_view(page, "Graph")
    page.get_by_label("Colour by").select_option("time")
    expect(group(page, "Legend")).to_contain_text("measured")
    expect(steps.graph(page)[1]).to_contain_text(report["steps"][step]["kernel"])

    steps.open_view(page, "Source")
    expect(page.locator(".marked").first).to_be_visible()
    button(page, "Next place").click()
    expect(page.locator(".marked").filter(has_text=f"case {step}:")).to_be_visible()
    expect(page.locator(".marked .tok-keyword").first).to_be_visible()
    audit(page)
    page.locator(".cm-line").filter(has_text=f"case {step + 1}:").click()

    steps.open_view(page, "Benchmarks")
    expect(steps.marked_rows(page, "Layers").get_by_title(report["steps"][step + 1]["name"])).to_be_visible()
    rows(page, "Layers").nth(step).get_by_role("button").click()

    steps.open_view(page, "Memory")
    alive = [b["name"] for b in report["memory"]["buffers"] if b["first_step"] <= step <= b["last_step"]]
    panel = region(page, "Alive in the step")
    expect(panel.get_by_role("heading")).to_have_text(f"Step {step}")
    assert sorted(each.get_attribute("title") for each in panel.locator("li .cut-start").all()) == sorted(
        alive
    )
    expect(region(page, "Flash layout")).to_contain_text(f"Step {step}:")
    expect(rows(page, "Plans")).to_have_count(len(report["trade_off"]))
    audit(page)


def take_the_build_away(page, build):
    with zipfile.ZipFile(steps.download(page, page.get_by_role("link", name="Download bundle"))) as files:
        assert json.loads(files.read("report.json")) == build["report"]
    button(page, "Copy as CLI or curl").click()
    button(group(page, "CLI"), "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("edgesmith compile kws_int8.tflite")
    expect(group(page, "curl")).to_contain_text(f"/models/{build['model_id']}/builds")
    page.keyboard.press("Escape")


def check_the_outputs(page, path, folder):
    # Samples of falling amplitude: full-range noise alone drives a classifier to one saturated answer.
    noise = np.random.default_rng(0).integers(-128, 128, (4, 1, 49, 10, 1), np.int8)
    inputs = {"input_1": np.stack([sample >> shift for shift, sample in enumerate(noise)])}
    np.savez(folder / "samples.npz", **inputs)
    assert_matches(steps.run_on(page, folder / "samples.npz"), litert(path, inputs))


def read_the_targets_own_views(page, report):
    target = report["target"]
    if target in CHARTS:
        steps.open_view(page, "Benchmarks")
        expect(region(page, CHARTS[target]).locator("canvas")).to_be_visible()
        expect(page.get_by_role("columnheader", name="Share of time")).to_be_visible()
        audit(page)
    if target in OWN_VIEWS:
        view, table, part, entries = OWN_VIEWS[target]
        steps.open_view(page, view)
        expect(rows(page, table)).to_have_count(len(report[part][entries]))
        expect(steps.marked_rows(page, table)).to_have_count(1)
        audit(page)
    if target == "tta":
        steps.open_view(page, "Memory")
        button(page, "Image pages").click()
        expect(rows(page, "Buffers")).to_have_count(len(report["tta"]["pages"]))
