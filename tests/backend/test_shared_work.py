"""Versions, members, deletions and their events: what one user's call must not lose or hide for another."""

import shlex
from concurrent.futures import ThreadPoolExecutor

from fastapi.concurrency import run_in_threadpool

from tests.backend.calls import add_user, build, created, ids, one_of_everything, refused, run, upload
from tests.backend.test_workflows import events


def test_no_version_number_is_given_twice(api):
    def next_version(_=None):
        return api.get(f"/models/{upload(api, version_of=first)}").json()

    first = upload(api)
    for number in (2, 3):
        version = next_version()
        assert version["version"] == number
        api.delete(f"/models/{version['id']}").raise_for_status()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(each["version"] for each in pool.map(next_version, range(4))) == [4, 5, 6, 7]


def test_a_version_has_the_options_of_the_one_it_follows_unless_it_states_its_own(api):
    def options(model):
        return api.get(f"/models/{model}").json()["options"]

    first = upload(api, options='{"dims": {"height": 8}}')
    assert options(upload(api, version_of=first, options='{"dims": {"width": 2}}')) == {"dims": {"width": 2}}
    assert options(upload(api, version_of=first, options="{}")) == {}
    assert options(upload(api, version_of=first)) == {"dims": {"height": 8}}


def test_a_retry_takes_the_models_new_options_only_if_asked(api):
    model = upload(api, options='{"dims": {"height": 8}}')
    built = build(api, model, ram=1024)
    api.post(f"/jobs/{model}/cancel")
    api.post(f"/models/{model}/inspect", json={"outputs": ["cut"]}).raise_for_status()
    for asked, expected in ((False, {"dims": {"height": 8}}), (True, {"outputs": ["cut"]})):
        api.post(f"/jobs/{built}/cancel")
        api.post(f"/jobs/{built}/retry", params={"model_options": asked}).raise_for_status()
        assert api.get(f"/builds/{built}").json()["options"] == expected | {"ram": 1024}
    assert "takes no options" in refused(api.post(f"/jobs/{model}/retry?model_options=true"), 422)


def test_adding_a_member_again_keeps_their_role(api):
    add_user(api, "ada")
    members = f"/projects/{created(api.post('/projects', json={'name': 'p'}))['id']}/members"
    created(api.post(members, json={"name": "ada", "role": "editor"}))
    assert "already, as editor" in refused(api.post(members, json={"name": " Ada", "role": "viewer"}), 409)
    assert {"name": "ada", "role": "editor"} in api.get(members).json()


def test_an_administrator_sees_and_revokes_a_users_tokens(api):
    ada = add_user(api, "ada")
    token = created(ada.post("/tokens", json={"name": "laptop"}))
    secret = token.pop("token")
    assert api.get(f"/users/{ada.get('/session').json()['user']['id']}/tokens").json()["items"] == [token]
    api.delete(f"/tokens/{token['id']}").raise_for_status()
    refused(api.get("/models", headers={"Authorization": f"Bearer {secret}"}), 401)
    refused(api.get("/users/nobody/tokens"), 404)


def test_a_data_set_lists_its_uses_and_a_command_tells_of_its_deletion(api):
    data = upload(api, "datasets")
    body = {"target": "cpu", "options": {"quantize": "int8"}, "calibration_id": data, "validation_id": data}
    built = created(api.post(f"/models/{upload(api)}/builds", json=body))["id"]
    jobs = [run(api, built, json={"dataset_id": data}) for _ in range(2)]
    assert api.get(f"/datasets/{data}/uses").json() == {"build": 1, "run": 2}
    for job in (*jobs, built):
        api.post(f"/jobs/{job}/cancel")
    api.delete(f"/datasets/{data}").raise_for_status()
    *remarks, command = api.get(f"/builds/{built}/commands").json()["curl"].splitlines()
    assert "calibration data was deleted" in remarks[0] and "validation data was deleted" in remarks[1]
    assert '"validation_id": "DATASET"' in shlex.split(command)[-2]


def test_a_comparison_goes_with_its_last_build(api):
    body = {"candidates": [{"target": "cpu"}, {"target": "dsp"}]}
    comparison = created(api.post(f"/models/{upload(api)}/comparisons", json=body))
    for row in comparison["rows"]:
        assert ids(api, "/comparisons") == [comparison["id"]]
        api.delete(f"/builds/{row['build_id']}").raise_for_status()
    assert ids(api, "/comparisons") == []


def changes(response):
    return [
        (data["kind"], data["id"], data["deleted"]) for name, data in events(response) if name == "change"
    ]


def test_every_edit_and_deletion_reaches_the_members_and_nobody_else(api):
    named = one_of_everything(api)
    member, outsider = add_user(api, "member"), add_user(api, "outsider")
    project = f"/projects/{named['project_id']}"
    created(api.post(f"{project}/members", json={"name": "member", "role": "viewer"}))
    expected = changes(member.get("/events?seconds=0"))
    assert expected[-1] == ("project", named["project_id"], False)
    for kind, field in {"project": "name", "model": "title", "dataset": "title", "build": "label"}.items():
        api.patch(f"/{kind}s/{named[f'{kind}_id']}", json={field: "renamed"}).raise_for_status()
        expected.append((kind, named[f"{kind}_id"], False))
    refused(api.patch(f"/runs/{named['run_id']}", json={"picked": True}), 409)
    build(api, named["model_id"])
    for kind in ("run", "comparison", "conversion", "dataset", "build", "job", "model"):
        api.delete(f"/{kind}s/{named[f'{kind}_id']}").raise_for_status()
        expected.append((kind, named[f"{kind}_id"], True))
    assert changes(member.get("/events?seconds=0")) == expected
    assert changes(outsider.get("/events?seconds=0")) == []


def test_a_member_hears_of_losing_a_project_and_of_nothing_after(api, monkeypatch):
    member = add_user(api, "member")
    left, deleted = (created(api.post("/projects", json={"name": name}))["id"] for name in "ab")
    for project in (left, deleted):
        created(api.post(f"/projects/{project}/members", json={"name": "member", "role": "viewer"}))
    steps = [
        lambda: api.delete(f"/projects/{left}/members/member"),
        lambda: api.patch(f"/projects/{left}", json={"name": "secret"}),
        lambda: api.delete(f"/projects/{deleted}"),
        lambda: member.delete("/session"),
    ]

    async def between_polls(_seconds):
        await run_in_threadpool(steps.pop(0))

    monkeypatch.setattr("edgesmith_backend.routers.events.sleep", between_polls)
    assert changes(member.get("/events"))[2:] == [("project", left, False), ("project", deleted, True)]
