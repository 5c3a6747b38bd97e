"""From a build that misses its RAM, by way of a saved budget and a search, to a build that meets it."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, button, group, rows

NETWORK = """
weights seed 1
input x: float32[1, 16]
output y = dense(x, 3)
"""


def test_a_saved_budget_finds_a_build_with_the_rows_figures(page, server, tmp_path):
    project = server.post("/projects", json={"name": "Fitting"})["id"]
    (tmp_path / "net.nnl").write_text(NETWORK)
    x = np.random.default_rng(0).normal(size=(6, 16)).astype(np.float32)
    np.savez(tmp_path / "six.npz", x=x, y=[0, 1, 2] * 2)
    model = server.succeeded("models", server.upload(tmp_path / "net.nnl", project_id=project)["id"])["id"]
    labelled = {"file": ("six.npz", (tmp_path / "six.npz").read_bytes())}
    data = server.succeeded(
        "datasets", server.post("/datasets", files=labelled, data={"project_id": project})["id"]
    )
    request = {"candidates": [{"target": "cpu"}], "options": {"ram": 1}, "dataset_id": data["id"]}
    server.post(f"/models/{model}/comparisons", json=request)

    page.goto(f"/models/{model}/compare#token={server.token}")
    page.get_by_role("button", name=re.compile("Build in .* bytes")).click()
    expect(group(page, "Accuracy")).to_contain_text("on six.npz")
    page.go_back()
    expect(rows(page, "Comparison")).to_have_text([re.compile("six.npz")])

    page.get_by_label("RAM at most").fill("1")
    expect(rows(page, "Comparison")).to_contain_text(["Misses RAM"])
    button(page, "Save as…").click()
    steps.submit(page, "Save", Name="Earbud")
    page.wait_for_url(re.compile(r"\?budget=\w+$"))
    page.get_by_label("RAM at most").fill("4K")
    button(page, "Save changes").click()
    page.wait_for_url(re.compile(r"\?budget=\w+$"))
    expect(rows(page, "Comparison")).to_contain_text(["Meets"])

    page.get_by_role("link", name="Find what fits this budget").click()
    page.get_by_label("Data, for accuracy and quantising", exact=True).select_option(data["id"])
    expect(page.get_by_label("RAM at most")).to_have_value("4K")
    for target in group(page, "Targets").get_by_role("checkbox").all():
        target.uncheck()
    group(page, "Targets").get_by_label("dsp").check()
    button(page, "Find what fits").click()
    expect(
        page.get_by_role("heading", name="The smallest part that meets the budget is dsp v66")
    ).to_be_visible()
    button(page, "All").click()
    audit(page)

    (search,) = server.client.get("/fits", params={"model_id": model}).json()["items"]
    found = server.get("fits", search["id"])["report"]["rows"]
    row = next(each for each in found if each["precision"] == "int8")
    button(rows(page, "What was tried").nth(found.index(row)), "Build").click()
    build = steps.shown(page, server, "builds")
    expect(group(page, "Latency")).to_contain_text("µs")
    figures = server.client.get(f"/builds/{build['id']}/figures").json()
    for name in ("latency_ms", "basis", "counters", "ram_bytes", "flash_bytes", "accuracy"):
        assert figures[name] == row[name], name
