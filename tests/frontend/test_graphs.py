"""The graph of a model's own file, and its links to the compiled one."""

from onnx import helper
from playwright.sync_api import expect

from tests.frontend import models, steps
from tests.frontend.steps import audit, button, group

WEIGHT = "base_net.7.branch1.2.conv.weight"


def listed(page, name):
    return page.get_by_role("list", name=name, exact=True).get_by_role("button")


def test_the_files_own_graph_comes_first_and_leads_to_the_compiled_one(page, server, corpus):
    model = server.upload(corpus / "models" / "onnx" / "ultraface_rfb_320.onnx")["id"]
    server.succeeded("models", model)
    page.goto(f"/models/{model}/graph#token={server.token}")
    _, details = steps.graph(page)
    title, find = details.get_by_role("heading", level=2), page.get_by_label("Find a node")
    expect(details).to_contain_text("281,135")
    find.fill(WEIGHT)
    find.press("Enter")
    expect(details.locator(".tensor")).to_have_count(3)
    expect(details.locator(".tensor").filter(has_text=WEIGHT)).to_contain_text("16×16×3×3")

    find.fill("BatchNorm")
    listed(page, "Found").nth(30).click()
    expect(title).to_have_text("BatchNormalization")
    name = group(page, "Selected node").inner_text().strip()
    audit(page)
    listed(page, "Becomes").click()
    expect(button(page, "Optimised")).to_have_attribute("aria-pressed", "true")
    expect(title).to_contain_text("Conv")
    button(page.get_by_role("list", name="Stands for"), name).click()
    expect(title).to_have_text("BatchNormalization")

    steps.open_view(page, "Support")
    expect(steps.marked_rows(page, "Support")).to_be_in_viewport()
    steps.open_view(page, "Overview")
    expect(page.get_by_text("281,135 in the file")).to_be_visible()


def test_a_refused_model_has_its_graph_with_the_reasons(page, server, tmp_path):
    branch = helper.make_graph(
        [helper.make_node("Mystery", ["x"], ["inner"], "odd one")],
        "branch",
        [],
        [helper.make_empty_tensor_value_info("inner")],
    )
    nodes = [
        helper.make_node("Relu", ["x"], ["a"], "net/first/Relu;net/first/BiasAdd;net/first/Conv2D"),
        helper.make_node("If", ["a"], ["y"], "choice", then_branch=branch, else_branch=branch),
    ]
    model = server.upload(models.save(tmp_path / "odd.onnx", nodes, {"x": [1, "width"]}))["id"]
    assert server.wait("models", model)["status"] == "failed"
    graphs = server.client.get(f"/models/{model}/graphs").json()
    assert graphs["optimised"] is None and graphs["file"]["operators"] == {"Mystery": 2, "Relu": 1, "If": 1}

    page.goto(f"/models/{model}#token={server.token}")
    expect(page.get_by_role("log")).to_contain_text("Failed: ")
    expect(page.get_by_role("log")).not_to_contain_text("--")
    steps.open_view(page, "Graph")
    canvas, details = steps.graph(page)
    expect(listed(page, "Refused")).to_contain_text(["choice", "odd one", "odd one"])
    listed(page, "Refused").last.click()
    expect(details).to_contain_text("The operator is not supported.")
    canvas.press("Escape")
    listed(page, "Called by").click()
    expect(page.get_by_label("Subgraph")).to_have_value("0")
    page.get_by_label("Find a node").fill("biasadd")
    expect(listed(page, "Found")).to_have_text("first/ReluRelu")
    listed(page, "Found").click()
    expect(group(page, "Selected node")).to_have_text("net/first/Relu")
    audit(page)
