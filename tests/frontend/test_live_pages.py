"""An open page follows what others do, and nobody loses their rights by a slip."""

from playwright.sync_api import expect

from tests.frontend import steps
from tests.frontend.models import FREE_WIDTH
from tests.frontend.steps import button, click_twice_at_once, heading, listed, open_new_project, rows


def expected_errors(console_errors, status):
    assert console_errors and all(str(status) in error for error in console_errors)
    console_errors.clear()


def test_a_page_outlives_a_bad_gateway_and_hears_of_renames_and_deletions(page, server, console_errors):
    page.route("**/events", lambda route: route.fulfill(status=502), times=1)
    project = open_new_project(page, server)
    example = steps.region(page, "Or try an example").get_by_role("button").first

    def lose_the_answer(route):
        route.fetch()
        route.fulfill(status=502)

    page.route("**/examples/*", lose_the_answer, times=1)
    click_twice_at_once(example)
    steps.submit(page, "Close")
    example.dblclick()
    steps.shown(page, server, "models")
    (model,) = listed(server, "models", project)
    expected_errors(console_errors, 502)

    later = server.post("/models", files={"file": ("a.nnl", FREE_WIDTH)}, data={"version_of": model["id"]})
    server.client.patch(f"/models/{later['id']}", json={"title": "Renamed"})
    expect(heading(page)).to_have_text("Renamed")
    server.client.delete(f"/models/{model['id']}")
    expect(heading(page)).to_have_text("There is no such model")
    page.get_by_role("link", name="Go to the models").click()
    expect(rows(page, "Models")).to_have_count(1)
    server.client.delete(f"/projects/{project}")
    expect(heading(page)).to_have_text("There is no such project")
    page.goto("/account")
    expected_errors(console_errors, 404)


def test_roles_change_only_on_purpose_and_a_deleted_project_leads_home(page, server, console_errors):
    project = server.post("/projects", json={"name": "Doomed"})["id"]
    steps.add_member(server, project, "edsger", "editor")
    members = server.client.get(f"/projects/{project}/members").json()
    page.goto(f"/projects/{project}/settings")
    steps.sign_in(page, "edsger")
    button(page, "Add a member").click()
    page.get_by_label("User name").fill("admin")
    button(page, "Add").click()
    expect(page.get_by_role("alert")).to_contain_text("is a member already")
    steps.submit(page, "Cancel")
    expected_errors(console_errors, 409)
    page.get_by_label("Role of edsger").press("ArrowUp")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("Become a viewer?")
    steps.submit(page, "Cancel")
    assert server.client.get(f"/projects/{project}/members").json() == members

    button(page, "Delete project").click()
    steps.submit(page, "Delete")
    expect(button(page, "Project: edsger's models")).to_be_visible()
    expect(heading(page)).to_have_text("Models")
