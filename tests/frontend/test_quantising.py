"""Quantising and trying a model whose names hold HTML, quotes and a spreadsheet formula, in the dark theme."""

import csv
import io
import json

from PIL import Image
from playwright.sync_api import expect

from tests.frontend import models, steps
from tests.frontend.steps import audit, button, group, region, rows
from tests.workers import pictures

MARKUP = """=1+1 <img src=x onerror="document.title='run'"><b>{a|b} &amp; */"""


def assert_no_markup(page):
    assert page.locator("img[src=x], b").count() == 0
    assert page.title() != "run"


def test_names_stay_text_from_the_upload_to_the_exports(page, server, tmp_path):
    page.goto(server.sign_in_url)
    page.get_by_role("button", name="Account").click()
    button(page, "Dark theme").click()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    steps.add_model(page, models.classifier(tmp_path / "colours.onnx", MARKUP))
    expect(rows(page, "Inputs and outputs").first).to_contain_text(f"{MARKUP} image")

    quantise(page, tmp_path)
    steps.open_build(page, "cpu")
    build = steps.shown(page, server, "builds")
    read_the_losses(page, build["report"]["quantisation"])
    look_for_the_name_in_every_view(page)
    read_the_exports(page)
    try_a_picture(page, tmp_path)

    steps.open_section(page, "Data")
    expect(rows(page, "Data sets").filter(has_text="rows.csv")).to_contain_text(
        "scale 1/255 · layout nhwc · separator comma"
    )
    audit(page)


def quantise(page, folder):
    dialog = steps.open_build_dialog(page, "cpu")
    dialog.get_by_label("Quantise", exact=True).select_option("int8")
    audit(page)
    button(group(dialog, "Choice of calibration data"), "Upload").click()
    upload = page.get_by_role("dialog", name="Upload a data set")
    upload.get_by_label("Scale").fill("1/25x")
    upload.get_by_label("Layout").select_option("nhwc")
    upload.get_by_text("CSV files and labels").click()
    upload.get_by_label("Separator").select_option("comma")
    audit(page)
    steps.choose_file(upload, pictures.save_table(folder / "rows.csv"))
    expect(upload.get_by_role("alert")).to_contain_text('The scale "1/25x" is not understood')
    upload.get_by_label("Scale").fill("1/255")
    steps.choose_file(upload, folder / "rows.csv")
    expect(dialog.get_by_label("Calibration data", exact=True)).to_contain_text(
        "rows.csv (24 rows, labelled)"
    )
    steps.submit(page, "Build and run")
    expect(steps.comparison_row(page, "cpu")).to_contain_text("75.0%")
    assert_no_markup(page)


def read_the_losses(page, quantisation):
    steps.open_view(page, "Quantisation")
    for label in ("Float accuracy", "Int8 accuracy"):
        expect(group(page, label)).to_contain_text("75.0%")
    layers = quantisation["layers"]
    expect(rows(page, "Layers by error")).to_contain_text([layer["name"] for layer in layers])
    expect(rows(page, "Layers by error").first).to_contain_text(f"{layers[0]['snr_db']:.1f} dB")
    # Of each label's eight pictures, two have the colour before it.
    cells = rows(page, "Confusion matrix").get_by_role("cell")
    expect(cells).to_have_text(["6", "", "2", "2", "6", "", "", "2", "6"])
    audit(page)
    button(rows(page, "Layers by error"), f"{MARKUP} blur").click()


def look_for_the_name_in_every_view(page):
    steps.open_view(page, "Graph")
    page.get_by_label("Colour by").select_option("error")
    expect(steps.graph(page)[1]).to_contain_text(f"{MARKUP} blur")
    expect(group(page, "Legend")).to_contain_text("Noise over signal")
    for view, chart, table in (
        ("Memory", "Memory map", "Buffers"),
        ("Benchmarks", "Time per layer", "Layers"),
    ):
        assert_no_markup(page)
        steps.open_view(page, view)
        expect(rows(page, table).filter(has_text=MARKUP).first).to_be_visible()
        assert any(MARKUP in text for text in steps.sweep(page, chart))
    assert_no_markup(page)
    steps.open_view(page, "Source")
    expect(page.locator(".marked").first).to_be_visible()
    assert_no_markup(page)
    audit(page)


def read_the_exports(page):
    cells = [cell for row in csv.reader(io.StringIO(steps.export(page, "CSV"))) for cell in row]
    assert f"'{MARKUP} blur" in cells
    assert not any(cell.startswith("=") for cell in cells)
    assert json.dumps(f"{MARKUP} blur") in steps.export(page, "JSON")

    html = steps.export(page, "HTML report")
    page.goto("about:blank")
    page.set_content(html)
    expect(page.locator("body")).to_contain_text(f"{MARKUP} blur")
    assert_no_markup(page)
    page.go_back()


def try_a_picture(page, folder):
    steps.open_view(page, "Try it")
    (folder / "names.txt").write_text("\r\n".join(pictures.CLASSES) + "\r\n\r\n")
    steps.choose_file(page, folder / "names.txt", "From a file…")
    expect(button(page, "3 names")).to_be_visible()
    Image.new("RGB", (40, 30), (20, 200, 60)).save(folder / "leaf.png")
    steps.choose_file(page, folder / "leaf.png")
    for side in ("Compiled bundle", "Source model"):
        expect(region(page, side).get_by_role("listitem")).to_contain_text(["green", "blue", "red"])
    expect(region(page, "leaf.png")).to_contain_text("The same class")
    audit(page)
