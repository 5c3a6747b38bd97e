"""Two users take turns at one browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.steps import audit, button, from_the_account_menu, region

DRAFT = "# the secret network"
QUESTION = "Are the drafts in this browser yours?"


@pytest.fixture(scope="module")
def project(server):
    project = server.post("/projects", json={"name": "Lab"})["id"]
    for name in ("grace", "linus"):
        steps.add_member(server, project, name, "editor")
    return project


def editor(page):
    return page.get_by_role("textbox", name="NNL source")


def sees_the_work(page):
    """Whether the draft shows, and whether a machine that only this browser holds does."""
    steps.open_section(page, "Design")
    expect(editor(page)).to_be_visible()
    draft = DRAFT in editor(page).inner_text()
    steps.open_section(page, "Hardware")
    expect(page.get_by_label("Start from")).to_contain_text("portable")
    return draft, region(page, "Machines in this browser").filter(has_text="secret board").is_visible()


def take_turn(page, name):
    from_the_account_menu(page, "Sign out")
    steps.sign_in(page, name)


def test_each_user_has_their_own_drafts(page, project):
    page.goto(f"/projects/{project}/design")
    steps.sign_in(page, "grace")
    editor(page).fill(DRAFT)
    with page.context.new_page() as other_tab:
        other_tab.goto(f"/projects/{project}/design")
        expect(editor(other_tab)).to_contain_text(DRAFT)
        from_the_account_menu(page, "Sign out")
        expect(steps.heading(other_tab)).to_have_text("Sign in to Edgesmith")
        expect(other_tab).to_have_url("/")
    expect(page).to_have_url("/")
    steps.sign_in(page, "linus")
    assert sees_the_work(page) == (False, False)

    # The session expires. The tab is away meanwhile, since a page that is still loading would be refused.
    page.goto("about:blank")
    page.context.clear_cookies()
    page.go_back()
    steps.sign_in(page, "grace")
    expect(page).to_have_url(f"/projects/{project}")
    assert sees_the_work(page) == (True, False)


def store_without_an_owner(page, project):
    """As Edgesmith did before it kept them for each user."""
    values = {
        "project": project,
        "nnl.new": DRAFT,
        "hardware": {"cpu": {"secret board": {"name": "secret board", "level": "portable"}}},
    }
    stored = {f"edgesmith.{name}": json.dumps(value) for name, value in values.items()}
    page.evaluate("stored => { localStorage.clear(); Object.assign(localStorage, stored) }", stored)
    page.reload()


def test_work_from_before_the_upgrade_goes_to_its_owner(page, project):
    page.goto(f"/projects/{project}/design")
    store_without_an_owner(page, project)
    steps.sign_in(page, "linus")
    page.reload()
    expect(steps.heading(page)).to_have_text(QUESTION)
    audit(page)
    button(page, "They are not mine").click()
    assert sees_the_work(page) == (False, False)
    take_turn(page, "grace")
    steps.open_section(page, "Design")
    button(page, "They are mine").click()
    assert sees_the_work(page) == (True, True)

    # Nobody is asked who stayed signed in through the upgrade.
    store_without_an_owner(page, project)
    assert sees_the_work(page) == (True, True)
    take_turn(page, "linus")
    assert sees_the_work(page) == (False, False)
