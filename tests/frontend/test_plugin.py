"""The example target appears in the REST API and in the page, with no edit of either."""

import re

import pytest
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.conftest import new_tab
from tests.frontend.steps import audit, button, group, region, rows
from tests.support.plugins import sparse_model, with_example
from tests.support.server import running_server
from tests.workers.calls import CACHED_BYTECODE


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """A server of its own, and its model."""
    folder = tmp_path_factory.mktemp("plugin")
    with running_server(folder, variables=CACHED_BYTECODE | with_example(folder / "site")) as server:
        yield server, server.succeeded("models", server.upload(sparse_model(folder / "net.onnx"))["id"])


def test_the_api_takes_its_option_and_gives_its_section(studio):
    server, model = studio
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    assert "skip_zero_tiles" in schemas["CompileOptions"]["properties"]
    assert schemas["Report"]["properties"]["systolic"]["anyOf"][0]["$ref"].endswith("/SystolicReport")
    assert "cells" in schemas["SweepPoint"]["properties"]

    path, options = f"/models/{model['id']}/builds", {"skip_zero_tiles": True, "partitioner": "greedy"}
    refusal = server.client.post(path, json={"target": "dsp", "options": options})
    assert refusal.status_code == 422 and "is for systolic, not dsp" in refusal.json()["detail"]
    build = server.succeeded(
        "builds", server.post(path, json={"target": "systolic", "options": options})["id"]
    )
    assert [layer["skipped_tiles"] for layer in build["report"]["systolic"]["layers"]] == [2, 0, 0]
    assert build["summary"]["ram_bytes"] == build["summary"]["arena_bytes"] + 8 * 8 * 4
    assert " --skip-zero-tiles " in server.client.get(f"/builds/{build['id']}/commands").json()["cli"]


def test_the_page_builds_shows_and_sweeps_it(studio, browser):
    server, model = studio
    page, errors = new_tab(browser, server), []
    with page.context as context:
        context.on("weberror", errors.append)
        page.goto(f"/models/{model['id']}/compare#token={server.token}")
        dialog = steps.open_build_dialog(page, "systolic")
        button(dialog, "Add hardware").click()
        dialog.get_by_text("Options of systolic").click()
        dialog.get_by_label("Skip zero tiles").check()
        audit(page)
        steps.submit(page, "Build and run")
        # The cpu build of the same comparison is not given the option.
        expect(steps.comparison_row(page, "cpu")).to_contain_text("measured")
        steps.open_build(page, "systolic")
        expect(region(page, "Options of systolic")).to_contain_text(re.compile("Skip zero tiles.*yes"))
        expect(region(page, "Build on systolic")).to_contain_text(re.compile("Register bytes.*256 B"))
        (build,) = server.client.get("/builds", params={"target": "systolic", "limit": 1}).json()["items"]
        layers = server.get("builds", build["id"])["report"]["systolic"]["layers"]
        expect(rows(page, "Layers")).to_contain_text([layer["name"] for layer in layers])
        audit(page)

        steps.open_section(page, "Hardware")
        steps.open_view(page, "systolic")
        button(group(page, "Columns"), "Remove").click()
        button(page, "Try 2 machines").click()
        expect(rows(page, "Machines")).to_contain_text([re.compile("^16.*128"), re.compile("^4.*32")])
        audit(page)
        assert errors == []
