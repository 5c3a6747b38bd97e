"""A build whose output is far from the float model's, over REST, in the list and on its page."""

from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, button, region, rows
from tests.support.cancelling import save_cancelling


def test_a_far_build_is_marked_and_its_advice_can_be_followed(page, server, tmp_path):
    path, samples = save_cancelling(tmp_path)
    model, data = server.upload(path)["id"], server.upload(samples, "datasets")["id"]
    body = {"target": "cpu", "options": {"quantize": "int8"}, "calibration_id": data}
    build = server.succeeded("builds", server.post(f"/models/{model}/builds", json=body)["id"])
    assert build["summary"]["fidelity"] == build["report"]["fidelity"]

    page.goto(server.sign_in_url)
    page.goto(f"{server.url}/models/{model}/builds")
    rows(page, "Builds").get_by_text("Far from float").click()
    warning = region(page, "Far from the float model")
    expect(warning).to_contain_text("set Quantise: auto")
    expect(warning).not_to_contain_text("--")
    audit(page)
    button(warning, "Build with this").click()
    expect(region(page, "What limits it")).to_contain_text("The output is near", timeout=60_000)
    assert steps.shown(page, server, "builds")["options"]["quantize"] == "auto"
    expect(warning).to_have_count(0)
