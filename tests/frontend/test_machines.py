"""A project's machines in the page: versions, files, and what a browser held."""

import json

import pytest
from playwright.sync_api import expect

from edgesmith.targets import get_target
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.machine import write_adf
from edgesmith_backend.access.tokens import FIRST_USER
from tests.frontend import steps
from tests.frontend.steps import audit, button, group, region


@pytest.fixture
def project(page, server):
    project = server.post("/projects", json={"name": "Boards"})["id"]
    page.goto(f"/projects/{project}/hardware/tta#token={server.token}")
    return project


def saved(server, project):
    """Each version's description, by the name that chooses it."""
    items = server.client.get("/machines", params={"project_id": project}).json()["items"]
    return {
        f"{each['name']}@{each['version']}": server.get("machines", each["id"])["description"]
        for each in items
    }


def field(page, label):
    return region(page, "Description").get_by_label(label, exact=True)


def refused_once(console_errors, status):
    assert [str(status) in error for error in console_errors] == [True]
    console_errors.clear()


def test_an_adf_is_edited_saved_as_versions_and_loaded_back(page, server, project, tmp_path, console_errors):
    adf = tmp_path / "core.adf"
    adf.write_text(write_adf(machine_of(get_target("tta").hardware({"base": "tta16", "clock_mhz": 125}))))
    field(page, "DMA queue").fill("7")
    steps.choose_file(page, adf, "Load an OpenASIP .adf")
    for label, value in {
        "Lanes": 16,
        "External bytes per cycle": 4,
        "Clock MHz": 125,
        "DMA queue": 7,
    }.items():
        expect(field(page, label)).to_have_value(str(value))
    expect(field(page, "Lanes")).to_be_disabled()
    audit(page)
    button(page, "Save").click()
    steps.submit(page, "Save")
    expect(page.get_by_label("Start from")).to_have_value("core")
    downloaded = tmp_path / "core.json"
    downloaded.write_bytes(steps.download(page, button(page, "Download")).read_bytes())

    page.get_by_label("Start from").select_option("tta256")
    expect(field(page, "Lanes")).to_have_value("256")
    steps.choose_file(page, downloaded, "Load a file")
    expect(field(page, "Lanes")).to_have_value("16")
    field(page, "Clock MHz").fill("200")
    page.reload()
    expect(field(page, "Clock MHz")).to_have_value("200")
    button(page, "Save").click()
    dialog = page.get_by_role("dialog")
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text('a tta machine "core" already')
    refused_once(console_errors, 409)
    dialog.get_by_label("Save as a new version of core").check()
    steps.submit(page, "Save")
    first = json.loads(downloaded.read_text())
    assert (first["adf"], first["clock_mhz"], first["dma_queue"]) == (adf.read_text(), 125, 7)
    assert saved(server, project) == {"core@1": first, "core@2": first | {"clock_mhz": 200}}

    page.get_by_label("Start from").select_option("core@1")
    expect(field(page, "Clock MHz")).to_have_value("125")
    field(page, "Clock MHz").fill("1")
    button(page, "Discard").click()
    expect(field(page, "Clock MHz")).to_have_value("125")

    page.get_by_role("link", name="cpu", exact=True).click()
    field(page, "RAM regions").fill("dtcm")
    expect(field(page, "RAM regions")).to_have_attribute("aria-invalid", "true")
    field(page, "RAM regions").fill("dtcm = 64K\nsram=1000")
    regions = json.loads(steps.download(page, button(page, "Download")).read_text())["ram_regions"]
    assert regions == [{"name": "dtcm", "bytes": 65536}, {"name": "sram", "bytes": 1000}]


def test_a_browsers_machines_leave_it_only_once_they_are_imported(page, server, project, console_errors):
    expect(field(page, "Lanes")).to_be_visible()
    held = {"tta": {"mine": {"lanes": 32}}, "cpu": {"a/b": {"level": "portable"}}}
    page.evaluate(
        "([key, text]) => localStorage.setItem(key, text)",
        [f"edgesmith.user.{FIRST_USER}.hardware", json.dumps(held)],
    )
    page.reload()
    button(page, "Import…").click()
    dialog = page.get_by_role("dialog")
    button(dialog, "Import").click()
    expect(dialog.get_by_role("alert")).to_contain_text("a/b: ")
    refused_once(console_errors, 422)
    expect(group(dialog, "tta mine")).to_have_count(0)
    audit(page)
    steps.submit(page, "Import", Import_as="a-b")
    expect(region(page, "Machines in this browser")).to_have_count(0)
    machines = saved(server, project)
    assert (machines["mine@1"]["lanes"], machines["a-b@1"]["level"]) == (32, "portable")
