"""No page scrolls sideways on a phone. The pages are read from routes.tsx, so that a new one is checked too."""

import re
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from tests.frontend.conftest import new_tab

ROUTES = Path(__file__).resolve().parents[2] / "frontend" / "src" / "routes.tsx"
LONG = "a_long_name_with_nowhere_to_break_" * 2
NETWORK = f"""
weights seed 1
input x: float32[1, 4, 4, 4]
output y = conv(x, 4, 3, name="{LONG}") |> global_avg_pool
"""
# What passes the window's edge, unless something around it scrolls or ends it with an ellipsis.
BEYOND_THE_EDGE = """() => {
    const width = document.documentElement.clientWidth;
    const isHeld = (element) => element !== document.body && (
        ["auto", "scroll", "hidden"].includes(getComputedStyle(element).overflowX) || isHeld(element.parentElement));
    const beyond = [...document.querySelectorAll("#root *")].filter((element) =>
        element.getBoundingClientRect().right > width + 1 && !isHeld(element.parentElement));
    const found = beyond.slice(0, 3).map((element) => element.outerHTML.slice(0, 120));
    return document.documentElement.scrollWidth > width ? ["the page", ...found] : found;
}"""


def addresses():
    """A path with a slash and an id holds those that follow it."""
    parent = ""
    for path in re.findall(r'path: "([^"]+)"', ROUTES.read_text()):
        if "Id" in path:
            parent = f"/{path}"
            yield parent
        else:
            yield f"/{path}" if path == "*" else f"{parent}/{path}"


def visit(page, address):
    """Without loading the studio again."""
    page.evaluate(
        "to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')); }", address
    )
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect(page.locator("main h1")).to_be_visible()
    expect(page.locator(".spinner, [aria-busy=true], .chart:not(:has(canvas))")).to_have_count(0)


def test_no_page_scrolls_sideways(browser, server, tmp_path):
    project = server.post("/projects", json={"name": LONG[:60]})["id"]
    (tmp_path / f"{LONG}.nnl").write_text(NETWORK)
    np.savez(tmp_path / "data.npz", x=np.random.default_rng(0).random((4, 4, 4, 4), np.float32), y=range(4))
    model = server.upload(tmp_path / f"{LONG}.nnl", project_id=project)["id"]
    data = server.upload(tmp_path / "data.npz", "datasets", project_id=project)["id"]
    request = {"candidates": [{"target": "tta"}], "calibration_id": data, "dataset_id": data}
    options = {"quantize": "int8", "partitioner": "greedy"}
    (row,) = server.post(f"/models/{model}/comparisons", json=request | {"options": options})["rows"]
    opencl = server.post(f"/models/{model}/builds", json={"target": "opencl"})["id"]
    packed = server.post(f"/models/{model}/builds", json={"target": "cpu", "options": {"weights": "int8"}})[
        "id"
    ]
    server.succeeded("builds", opencl)
    server.succeeded("builds", packed)
    server.succeeded("runs", row["run_id"])
    roof = server.client.get(f"/runs/{row['run_id']}/roofline").json()["roof"]
    assert (roof["gmacs"], roof["gb_per_s"]) == (64 * 0.4, 8 * 0.4)

    page, found = new_tab(browser, server), {}
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/")
    expect(page.get_by_label("User name")).to_be_visible()
    found["signing in"] = page.evaluate(BEYOND_THE_EDGE)
    page.goto(f"/projects/{project}#token={server.token}")
    expect(page.locator("main h1")).to_be_visible()
    for pattern in addresses():
        build = {"kernels": opencl, "weights": packed}.get(pattern.rpartition("/")[2], row["build_id"])
        values = {"projectId": project, "modelId": model, "buildId": build, "target?": "tta"}
        visit(page, re.sub(r":([\w?]+)", lambda name, values=values: values[name[1]], pattern))
        assert (page.title().startswith("There is no such page")) == (pattern == "/*"), pattern
        found[pattern] = page.evaluate(BEYOND_THE_EDGE)
    page.context.close()
    assert {address: beyond for address, beyond in found.items() if beyond} == {}
