"""What a user does in the studio, one function to a step."""

import re
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

AXE = Path(__file__).resolve().parents[2] / "frontend" / "node_modules" / "axe-core" / "axe.min.js"
PASSWORD = "a long enough password"


def audit(page):
    """Fails on anything serious that axe-core finds, once the page has stopped loading."""
    expect(page.locator(".loading, [aria-busy=true], .chart:not(:has(canvas))")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then(r => r.violations)")
    serious = [
        (violation["id"], [node["html"] for node in violation["nodes"][:3]])
        for violation in found
        if violation["impact"] in ("serious", "critical")
    ]
    assert serious == [], page.url


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def group(scope, name):
    return scope.get_by_role("group", name=name, exact=True)


def heading(page):
    return page.get_by_role("heading", level=1)


def rows(page, table):
    """The rows of a table, but for headings and remarks."""
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr:not(.row-note, .row-group)")


def marked_rows(page, table):
    return rows(page, table).and_(page.locator("[aria-current]"))


def submit(page, verb, **fields):
    """Fills in the open dialog by its fields' labels, in which an underscore is a space."""
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label.replace("_", " "), exact=True).fill(text)
    button(dialog, verb).click()
    expect(dialog).to_have_count(0)


def choose_file(scope, path, name="Choose a file"):
    with button(scope, name).page.expect_file_chooser() as chooser:
        button(scope, name).click()
    chooser.value.set_files(path)


def drop_file(page, path):
    files = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [path.name, list(path.read_bytes())],
    )
    page.get_by_text("Drop a model here").dispatch_event("drop", {"dataTransfer": files})


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path()


def export(page, title):
    button(page, "Export").click()
    return download(page, page.get_by_role("link", name=title, exact=True)).read_text("utf-8-sig")


def from_the_account_menu(page, name):
    page.get_by_role("button", name="Account").click()
    page.get_by_text(name, exact=True).click()


def sign_in(page, name):
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Account")).to_be_visible()


def add_member(server, project, name, role):
    server.post("/users", json={"name": name, "password": PASSWORD})
    server.client.put(f"/projects/{project}/members/{name}", json={"role": role}).raise_for_status()


def open_new_project(page, server, section=""):
    project = server.post("/projects", json={"name": "Kept"})["id"]
    page.goto(f"/projects/{project}/{section}#token={server.token}")
    return project


def listed(server, kind, project):
    return server.client.get(f"/{kind}", params={"project_id": project}).json()["items"]


def click_twice_at_once(control):
    expect(control).to_be_enabled()
    control.evaluate("control => { control.click(); control.click() }")


def open_section(page, name):
    page.get_by_role("navigation", name="Project").get_by_role("link", name=name).click()


def open_view(page, name):
    link = page.get_by_role("navigation", name="Views").get_by_role("link", name=name, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def back_to_the_model(page):
    page.get_by_role("navigation", name="Breadcrumbs").get_by_role("link").last.click()


def add_model(page, path):
    open_section(page, "Models")
    choose_file(page, path)
    expect(heading(page)).to_have_text(path.name)


def shown(page, server, kind):
    """The model or build in the address, once it has ended."""
    page.wait_for_url(re.compile(f"/{kind}/"))
    return server.wait(kind, re.search(rf"/{kind}/(\w+)", page.url)[1])


def open_build_dialog(page, target):
    """Leaves only one target in it."""
    button(page, "Build and run…").click()
    dialog = page.get_by_role("dialog")
    others = dialog.get_by_role("group", name=re.compile(rf"^(?!{target} )\w+ on "))
    expect(others.first).to_be_visible()
    while others.count():
        button(others.first, "Remove").click()
    return dialog


def comparison_row(page, target):
    link = page.get_by_role("link", name=re.compile(f"^{target} "))
    return rows(page, "Comparison").filter(has=link)


def open_build(page, target):
    row = comparison_row(page, target)
    expect(row).to_contain_text(re.compile("measured|estimated|counted|Failed"))
    assert "Failed" not in row.inner_text(), row.locator("..").inner_text()
    row.get_by_role("link").click()
    expect(heading(page)).to_have_text(f"{target} build")


def run_on(page, path):
    """The outputs that the open build gives for the arrays in a file."""
    open_view(page, "Runs")
    choose_file(page, path)
    row = rows(page, "Runs").filter(has_text=path.name)
    expect(row).to_contain_text(re.compile("Done|Failed"))
    assert "Done" in row.inner_text(), row.locator("..").inner_text()
    with np.load(download(page, row.get_by_role("link", name="Outputs"))) as outputs:
        return dict(outputs)


def graph(page):
    """The canvas, once it is laid out, and the panel beside it."""
    canvas = page.get_by_role("application", name="Graph")
    expect(canvas).to_have_attribute("aria-busy", "false")
    return canvas, page.get_by_role("complementary", name="Details")


def sweep(page, chart):
    """Moves the pointer over a chart, and yields the text of each tooltip while it shows."""
    picture = page.get_by_role("img", name=chart)
    picture.locator("canvas").first.scroll_into_view_if_needed()
    box, tooltip = picture.bounding_box(), picture.locator(".chart-tooltip")
    for down in (0.8, 0.6, 0.4, 0.2):
        for across in np.linspace(0.15, 0.95, 9):
            page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
            if tooltip.is_visible():
                yield tooltip.text_content()
