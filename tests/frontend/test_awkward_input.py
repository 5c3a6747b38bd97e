"""Bad files, models that need options, and a long graph."""

from playwright.sync_api import expect

from edgesmith.formats.save import save
from tests.frontend import models, steps
from tests.frontend.steps import audit, button, group, rows
from tests.support.region_models import cell


def test_a_failed_import_says_why_and_is_mended_from_the_page(page, server, tmp_path):
    pointer = tmp_path / "pointer.onnx"
    pointer.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    page.goto(server.sign_in_url)
    steps.drop_file(page, pointer)
    expect(page.get_by_role("alert")).to_contain_text("Git LFS")

    steps.add_model(page, models.with_free_dimensions(tmp_path / "free.onnx"))
    expect(page.get_by_role("alert")).to_contain_text("free dimensions")
    audit(page)
    for name, value in {"height": "5", "width": "7", "unnamed": "[1, 3, 1, 7]"}.items():
        group(page, name).get_by_role("textbox").last.fill(value)
    page.keyboard.press("Enter")
    expect(rows(page, "Inputs and outputs")).to_contain_text(["1×3×5×7", "1×3×1×7", "1×3×5×7"])

    cut = "the layer's end:0"
    steps.add_model(page, models.with_an_unknown_end(tmp_path / "odd.onnx", cut))
    expect(page.get_by_label("Cut at")).to_have_value(cut)
    button(page, "Import again").click()
    expect(rows(page, "Inputs and outputs").last).to_contain_text(cut)
    button(page, "NNL").click()
    expect(rows(page, "Conversions").get_by_role("link", name="Download")).to_be_visible()


def test_a_signature_is_chosen_in_the_page(page, server, cases):
    model = server.upload(cases / "faults" / "two_signatures.tflite", options='{"signature": "absent"}')
    first, second = server.wait("models", model["id"])["error_details"]["signatures"]
    page.goto(f"/models/{model['id']}#token={server.token}")
    page.get_by_label("Signature").select_option(first)
    audit(page)
    button(page, "Import again").click()
    button(page, "Shapes and outputs").click()
    expect(page.get_by_label("Signature")).to_have_value(first)
    steps.submit(page, "Import again", Signature=second)
    expect(page.get_by_text(f"signature {second}", exact=True)).to_be_visible()
    assert server.succeeded("models", model["id"])["options"] == {"signature": second}


def test_a_long_graph_is_walked_and_folded_and_its_build_cancelled_and_retried(page, server, tmp_path):
    page.goto(server.sign_in_url)
    steps.add_model(page, models.slow_to_compile(tmp_path / "long.nnl"))
    steps.open_view(page, "Graph")
    canvas, details = steps.graph(page)
    title = details.get_by_role("heading", level=2)
    # The view moves to the selected box, so a click in its middle finds that box again.
    canvas.press("End")
    expect(title).to_have_text("Output")
    canvas.press("Escape")
    expect(title).to_have_text("300 nodes")
    canvas.click()
    expect(title).to_have_text("Output")

    button(page, "Fold blocks").click()
    expect(button(page, "Open blocks")).to_be_visible()
    expect(canvas).to_have_attribute("aria-busy", "false")
    canvas.press("ArrowUp")
    expect(details).to_contain_text("100 nodes")
    page.reload()
    expect(details).to_contain_text("100 nodes")
    steps.graph(page)[0].press("Enter")
    expect(details).to_contain_text("conv201")
    expect(title).to_have_text("conv")

    steps.open_build_dialog(page, "cpu")
    steps.submit(page, "Build and run")
    row = steps.comparison_row(page, "cpu")
    button(row, "Cancel").click()
    expect(row).to_contain_text("Cancelled")
    button(row, "Retry").click()
    button(row, "Cancel").click()
    expect(row).to_contain_text("Cancelled")


def test_the_nodes_and_buffers_inside_a_loop_are_found(page, server, tmp_path):
    save(cell(0), tmp_path / "cell.onnx")
    model = server.succeeded("models", server.upload(tmp_path / "cell.onnx")["id"])["id"]
    build = server.succeeded("builds", server.post(f"/models/{model}/builds", json={"target": "cpu"})["id"])

    page.goto(f"/builds/{build['id']}/graph#token={server.token}")
    page.get_by_label("Find a node").fill("sigmoid")
    page.get_by_label("Find a node").press("Enter")
    details = page.get_by_role("complementary", name="Details")
    expect(details).to_contain_text("3 nodes found")
    expect(details).to_contain_text("9 steps: ")
    details.get_by_role("link", name="Memory").click()
    expect(page.get_by_role("list", name="Alive")).to_contain_text("scratch of")
    audit(page)
