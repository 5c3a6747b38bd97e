"""Packing a model's weights from the form, with no calibration data."""

import pytest
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, group, rows
from tests.support.onnx_net import Net


@pytest.mark.long
def test_the_form_packs_weights_and_the_build_lists_them(page, server, tmp_path):
    net = Net(tmp_path)
    net.out("MatMul", net.op("MatMul", net.input(8, 64), net.normal(64, 32), name="first"), net.normal(32, 8))
    net.load()
    page.goto(server.sign_in_url)
    steps.add_model(page, net.path.rename(tmp_path / "packed.onnx"))
    dialog = steps.open_build_dialog(page, "cpu")
    dialog.get_by_label("Pack weights").select_option("int4")
    expect(dialog.get_by_label("Calibration data", exact=True)).to_be_visible()
    steps.submit(page, "Build and run")
    expect(steps.comparison_row(page, "cpu")).to_contain_text("int4 weights")
    steps.open_build(page, "cpu")
    steps.open_view(page, "Weights")
    expect(group(page, "Packed as int4")).to_contain_text("in float")
    expect(rows(page, "Weights by error").filter(has_text="first")).to_contain_text("int4 by blocks of 32")
    audit(page)
