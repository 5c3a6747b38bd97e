"""Drafts, versions and runs are neither lost, nor mixed up, nor made twice."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.models import FREE_WIDTH
from tests.frontend.steps import button, click_twice_at_once, group, listed, open_new_project, rows


def editor(page):
    return page.get_by_role("textbox", name="NNL source")


def expect_version(page, number):
    expect(page.get_by_role("link", name="Edit")).to_be_visible()
    expect(page.get_by_text(f"version {number}", exact=True)).to_be_visible()


def test_a_design_becomes_versions_of_one_model(page, server):
    project = open_new_project(page, server, "design?mode=form")
    channels = group(page, "1. Convolution").get_by_label("Channels")
    button(page, "Save as a model").click()
    click_twice_at_once(button(page.get_by_role("dialog"), "Save"))
    expect_version(page, 1)
    page.go_back()
    channels.fill("5")
    button(page, "Save as a new version").click()
    expect_version(page, 2)

    page.get_by_role("link", name="Edit").click()
    button(page, "Layer form").click()
    expect(channels).to_have_value("5")
    assert [model["version"] for model in listed(server, "models", project)] == [2, 1]

    steps.open_section(page, "Design")
    held = []
    page.route(
        "**/nnl/check",
        lambda route: held.append(route) if "mine" in route.request.post_data else route.fallback(),
    )
    with page.expect_request(lambda request: "mine" in (request.post_data or "")):
        editor(page).fill("mine")
    expect(button(page, "Save as a model")).to_be_disabled()
    page.unroute("**/nnl/check")
    button(page, "Layer form").click()
    button(page, "Go on in NNL").click()
    steps.submit(page, "Cancel")
    button(page, "NNL").click()
    expect(editor(page)).to_have_text("mine")


def test_pins_stay_with_new_versions(page, server, tmp_path):
    (path := tmp_path / "free.nnl").write_text(FREE_WIDTH)
    model = server.wait("models", server.upload(path)["id"])
    page.goto(f"/models/{model['id']}#token={server.token}")
    expect(button(page, "Import again")).to_be_visible()
    expect(button(page, "Retry")).to_have_count(0)
    server.post(f"/models/{model['id']}/inspect", json={"dims": {"width": 3}})
    expect(page.get_by_text("width=3")).to_be_visible()
    page.get_by_role("link", name="Edit").click()
    editor(page).fill(FREE_WIDTH.replace("relu", "tanh"))
    button(page, "Save as a new version").click()
    expect_version(page, 2)
    page.go_back()
    expect(editor(page)).to_contain_text("relu")
    page.go_forward()
    steps.open_view(page, "Versions")
    button(page, "New version").click()
    steps.choose_file(page, path)
    expect_version(page, 3)
    assert steps.shown(page, server, "models")["report"]["inputs"][0]["shape"] == [1, 3]


def test_a_run_takes_the_forms_options_and_its_data_is_not_deleted_unawares(page, server, tmp_path):
    (path := tmp_path / "free.nnl").write_text(FREE_WIDTH)
    np.savez(data := tmp_path / "counts.npz", x=np.array([[[10, 20, 30]]], np.float32))
    project = server.post("/projects", json={"name": "Runs"})["id"]
    model = server.upload(path, options='{"dims": {"width": 3}}', project_id=project)["id"]
    calibration = server.upload(data, "datasets", options='{"mean": 10}', project_id=project)["id"]
    body = {"target": "cpu", "options": {"quantize": "int8"}, "calibration_id": calibration}
    build = server.post(f"/models/{model}/builds", json=body)["id"]
    page.goto(f"/builds/{build}/runs#token={server.token}")
    expect(page.get_by_label("Mean", exact=True)).to_have_value("10")
    page.get_by_label("Scale", exact=True).fill("1, 2")
    page.get_by_label("Class names").fill('"a, b", c, d')
    steps.choose_file(page, data)
    failed = rows(page, "Runs").filter(has_text="Failed")
    expect(failed).to_contain_text("mean 10 · scale 1, 2 · 3 class names")

    page.get_by_label("Scale", exact=True).fill("1/2")
    button(failed, "Retry").click()
    steps.submit(page, "With the new options")
    button(failed, "Delete this run").click()
    steps.submit(page, "Delete")
    expect(rows(page, "Runs")).to_have_text([re.compile("mean 10 · scale 0.5.*Done")])
    with np.load(steps.download(page, page.get_by_role("link", name="Inputs"))) as inputs:
        assert inputs["x"].ravel().tolist() == [0, 5, 10]
    assert listed(server, "runs", project)[0]["data_options"]["classes"] == ["a, b", "c", "d"]

    steps.open_section(page, "Data")
    button(page, "Delete counts.npz").last.click()
    expect(page.get_by_role("dialog")).to_contain_text("It was used for 1 build.")
    steps.submit(page, "Delete")
    page.go_back()
    expect(page.get_by_text("Its calibration data, counts.npz, was deleted.")).to_be_visible()
