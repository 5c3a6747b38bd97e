"""Folders and several files as one upload, long lists, the search, and samples of sound and text."""

import re

import numpy as np
import onnx
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, button, heading, region, rows, shown
from tests.support import recordings
from tests.workers import pictures


def drop_from_disk(page, zone, *paths):
    """As a file manager does. A script cannot put a folder into a drop."""
    page.get_by_text(zone).scroll_into_view_if_needed()
    box, browser = page.get_by_text(zone).bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"], "y": box["y"], "data": data})
    browser.detach()


def test_folders_and_weights_files_are_imported(page, server, corpus, tmp_path):
    project = server.post("/projects", json={"name": "Folders"})["id"]
    model = tmp_path / "export" / "colours.onnx"
    model.parent.mkdir()
    whole = onnx.load(pictures.save_classifier(tmp_path / "whole.onnx"))
    onnx.save(whole, model, save_as_external_data=True, location="colours.onnx.data", size_threshold=0)
    page.goto(f"/projects/{project}#token={server.token}")

    drop_from_disk(page, "Drop a model here", corpus / "models/nnef/cts_linear")
    assert shown(page, server, "models")["summary"]["format"] == "nnef"
    expect(heading(page)).to_have_text("cts_linear.zip")
    steps.add_model(page, model)
    expect(page.get_by_role("alert")).to_contain_text('"colours.onnx.data", which is missing')
    steps.open_section(page, "Models")
    drop_from_disk(page, "Drop a model here", *model.parent.iterdir())
    expect(heading(page)).to_have_text("colours.zip")
    assert shown(page, server, "models")["status"] == "succeeded"
    steps.open_section(page, "Models")
    steps.choose_file(page, model.parent, "Choose a folder")
    expect(heading(page)).to_have_text("export.zip")
    assert shown(page, server, "models")["status"] == "succeeded"

    # A browser lists 100 entries of a folder at a time.
    for name, count in (("grün", 101), ("red", 1), (".git", 1)):
        for at in range(count):
            recordings.save_sound(tmp_path / "sounds" / name / f"{at}.wav", np.zeros(16), 8000)
    steps.open_section(page, "Data")
    button(page, "Upload a data set").click()
    drop_from_disk(page, "Drop the data here", tmp_path / "sounds")
    expect(rows(page, "Data sets")).to_contain_text("102 recordings, labelled")
    (dataset,) = server.client.get("/datasets", params={"project_id": project}).json()["items"]
    assert server.get("datasets", dataset["id"])["report"]["classes"] == ["grün", "red"]

    list_one_row_at_a_time(page)
    page.keyboard.press("Control+k")
    search = page.get_by_role("combobox", name="Search")
    search.fill("cts_linear")
    expect(page.get_by_role("option").first).to_contain_text("cts_linear.zip")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"\d found"))
    search.fill("export.zip")
    search.press("Enter")
    expect(heading(page)).to_have_text("export.zip")
    steps.open_section(page, "Models")
    page.get_by_label("Find a model").fill("colours.onnx")
    page.keyboard.press("Enter")
    expect(heading(page)).to_have_text("colours.onnx")


def list_one_row_at_a_time(page):
    """As if each list were longer than the server's largest page."""
    largest = re.compile(r"limit=200")
    page.route(largest, lambda route: route.continue_(url=largest.sub("limit=1", route.request.url)))
    page.keyboard.press("Control+k")
    page.keyboard.type("colours.")
    expect(
        page.get_by_role("option").filter(has_text=re.compile("colours.(zip|onnx)")).nth(1)
    ).to_be_visible()
    page.keyboard.press("Escape")
    page.unroute(largest)


def test_a_recording_and_a_text_are_tried(page, server, tmp_path):
    (tmp_path / "front.nnl").write_text(
        "input x: float32[1, 4000]\noutput y = spectrogram(x, points=64, hop=64)"
    )
    recordings.word_classifier(tmp_path / "words")
    models = [server.upload(tmp_path / name)["id"] for name in ("front.nnl", "words/model.onnx")]
    request = {"target": "cpu", "options": {"optimize": False}}
    sound, words = (server.post(f"/models/{model}/builds", json=request)["id"] for model in models)

    page.goto(f"/builds/{sound}/try#token={server.token}")
    expect(page.get_by_text("Drop a recording")).to_be_visible()
    page.get_by_label("Mean", exact=True).fill("1, 2, 3")
    steps.choose_file(
        page, recordings.save_sound(tmp_path / "a.wav", recordings.tone(900, 44100, 0.1), 44100)
    )
    expect(page.get_by_text("The trial failed")).to_be_visible()
    page.get_by_label("Mean", exact=True).clear()
    button(page, "Retry").click()
    expect(region(page, "Compiled bundle").get_by_role("img", name="Spectrum")).to_be_visible()
    expect(region(page, "Notes")).to_contain_text("16,000 Hz is assumed")
    expect(region(page, "a.wav")).not_to_contain_text("Class")
    audit(page)

    page.goto(f"/builds/{words}/try")
    page.get_by_label("Text", exact=True).fill("bad,\ngood, good")
    steps.choose_file(page, recordings.save_tokenizer(tmp_path), "tokenizer.json…")
    button(page, "Run it").click()
    expect(region(page, "Compiled bundle").get_by_role("listitem")).to_have_text(["Class 12", "Class 01"])
