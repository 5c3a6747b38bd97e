"""The figures that a page shows are those of the model as it is now, and the same as the exports'."""

import csv
import io
import re

import numpy as np
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, button, group, rows
from tests.support.partitioned import board_log

NETWORK = """
weights seed 1
input x: float32[1, 4, 4, 4]
hidden = conv(x, 4, 3, name="first")
output y = hidden |> conv(3, 1) |> global_avg_pool
"""


def test_budgets_runs_and_shapes(page, server, tmp_path):
    project = server.post("/projects", json={"name": "Figures"})["id"]
    steps.add_member(server, project, "vera", "viewer")
    (tmp_path / "net.nnl").write_text(NETWORK)
    model = server.succeeded("models", server.upload(tmp_path / "net.nnl", project_id=project)["id"])["id"]
    request = {"candidates": [{"target": "nnapi"}], "options": {"partitioner": "greedy"}}
    (row,) = server.post(f"/models/{model}/comparisons", json=request)["rows"]
    server.succeeded("runs", row["run_id"])
    server.succeeded("supports", server.post(f"/models/{model}/supports")["id"])

    page.goto(f"/models/{model}/compare#token={server.token}")
    set_a_budget(page)
    steps.open_build(page, "nnapi")
    steps.open_view(page, "Benchmarks")
    expect(rows(page, "Layers").filter(has_text="Launch of partition 0")).to_contain_text("50 µs")
    expect(rows(page, "Layers").first).to_contain_text("2 µs")
    expect(steps.region(page, "Time per layer")).to_be_visible()
    expect(steps.region(page, "Roofline")).to_contain_text("The roof is 100 GMAC/s and 20 GB/s. estimated")
    audit(page)
    choose_the_runs(page, server, server.get("builds", row["build_id"]), tmp_path)
    cut_the_model(page)

    steps.from_the_account_menu(page, "Sign out")
    steps.sign_in(page, "vera")
    page.goto(f"/models/{model}/support")
    expect(page.get_by_text("This table is made when an editor")).to_be_visible()
    survey = server.succeeded("supports", server.post(f"/models/{model}/supports")["id"])
    (node,) = survey["report"]["graph"]["nodes"]
    expect(rows(page, "Support")).to_contain_text([node["name"]])


def set_a_budget(page):
    row = steps.comparison_row(page, "nnapi")
    page.get_by_label("RAM at most").press_sequentially("16 bytes")
    expect(row).to_contain_text("Misses RAM")
    steps.open_view(page, "Which hardware?")
    page.get_by_label("Latency at most").fill("10 s")
    page.wait_for_url(re.compile("latency=10"))
    expect(page.get_by_label("RAM at most")).to_have_value("16 bytes")
    expect(row).to_contain_text("Misses RAM")
    page.get_by_label("RAM at most").fill("1 meg")
    expect(row).to_contain_text("Not judged: RAM not understood")
    audit(page)
    page.get_by_label("RAM at most").fill("1M")
    expect(row).to_contain_text("Meets")


def choose_the_runs(page, server, build, folder):
    log = board_log(build["report"]["self_test_id"], 11.2, [11.1] * (len(build["report"]["partitions"])))
    server.succeeded(
        "runs", server.post(f"/builds/{build['id']}/runs/import", files={"file": log.encode()})["id"]
    )
    steps.open_view(page, "Runs")
    for name, labels in (("thirds", [0, 1, 2]), ("sixths", [0, 1, 2] * 2)):
        np.savez(folder / f"{name}.npz", x=np.ones((len(labels), 4, 4, 4), np.float32), y=labels)
        steps.run_on(page, folder / f"{name}.npz")
    older = rows(page, "Runs").filter(has_text="thirds.npz")
    button(older, "Use this one").click()
    expect(older).to_contain_text("the build's accuracy")
    expect(rows(page, "Runs").filter(has_text="A board's log")).to_contain_text("the build's time")
    expect(steps.region(page, "Confusion")).to_contain_text("of 3 in thirds.npz")
    audit(page)

    steps.open_view(page, "Overview")
    expect(group(page, "Latency")).to_contain_text("11.2 ms")
    expect(group(page, "Accuracy")).to_contain_text("on thirds.npz")
    steps.open_view(page, "Benchmarks")
    expect(rows(page, "Layers").last).to_contain_text(re.compile("All of partition 0.*11.1 ms"))
    steps.back_to_the_model(page)
    steps.open_view(page, "Which hardware?")
    expect(steps.comparison_row(page, "nnapi")).to_contain_text(re.compile("11.2 ms.*thirds.npz"))
    (exported,) = csv.DictReader(io.StringIO(steps.export(page, "CSV")))
    assert (exported["Latency (ms)"], exported["Accuracy on"]) == ("11.2", "thirds.npz")


def cut_the_model(page):
    page.get_by_label("RAM at most").fill("1M")
    button(page, "Shapes and outputs").click()
    page.get_by_label("Compute float64 in float32").check()
    audit(page)
    steps.submit(page, "Import again", Cut_at="first")
    expect(button(page, "Run on every target")).to_be_visible()
    expect(page.get_by_text("float64 as float32")).to_be_visible()
    expect(rows(page, "Comparison")).to_have_count(0)
    audit(page)
    button(page, "Show them").click()
    expect(steps.comparison_row(page, "nnapi")).to_contain_text("other shapes or outputs")
    expect(steps.comparison_row(page, "nnapi")).not_to_contain_text("Meets")
    audit(page)
    steps.open_view(page, "Overview")
    expect(button(page, "Run on every target")).to_be_visible()
