"""Versions, search, labels, retries, event streams and idempotency keys."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.concurrency import run_in_threadpool

from edgesmith_backend.jobs import Outcome
from edgesmith_backend.tables import Build, Status
from tests.backend.calls import build, created, ids, one_of_everything, refused, run, upload


def end(services, job, outcome=None):
    services.jobs.finish(services.jobs.claim(job), outcome or Outcome(Status.succeeded))


def events(response):
    assert response.headers["Content-Type"].startswith("text/event-stream")
    blocks = [
        dict(line.split(": ", 1) for line in block.splitlines()) for block in response.text.split("\n\n")
    ]
    return [(block["event"], json.loads(block["data"])) for block in blocks if "event" in block]


def test_versions_share_a_title_and_a_history(api, services):
    first, other = upload(api), upload(api)
    second = upload(api, version_of=first)
    api.patch(f"/models/{first}", json={"title": " Überwachung 100% ", "note": "pruned"}).raise_for_status()
    third = api.get(f"/models/{upload(api, version_of=first)}").json()
    assert (third["version"], third["title"], third["name"], third["note"]) == (
        3,
        "Überwachung 100%",
        "net.onnx",
        "",
    )
    assert ids(api, "/models?latest=true") == [third["id"], other]
    assert ids(api, "/models?q=PRUNED+über") == [first]
    assert ids(api, "/models?q=n%25t") == []
    assert [(hit["kind"], hit["id"]) for hit in api.get("/search?q=ÜBER").json()] == [("model", third["id"])]

    sizes = {"macs": 1, "weights_bytes": 1, "code_bytes": 1}
    for arena in (100, 200):
        end(services, build(api, second), Outcome(Status.succeeded, summary=sizes | {"arena_bytes": arena}))
    history = api.get(f"/models/{first}/history").json()
    assert [[row["ram_bytes"] for row in version["figures"]] for version in history] == [[], [200], []]
    with services.sessions.begin() as session:
        done = {
            "project_id": third["project_id"],
            "status": Status.succeeded,
            "summary": sizes | {"arena_bytes": 300},
        }
        session.add_all(Build(model_id=third["id"], target="cpu", options={}, **done) for _ in range(2001))
    history = api.get(f"/models/{first}/history").json()
    assert [[row["ram_bytes"] for row in version["figures"]] for version in history] == [[], [200], [300]]
    assert api.delete(f"/models/{second}?all_versions=true").is_success
    assert (ids(api, "/models"), ids(api, "/builds")) == ([other], [])


def test_a_deleted_project_cascades_to_its_contents(api):
    kept = upload(api)
    assert api.delete(f"/projects/{one_of_everything(api)['project_id']}").status_code == 204
    assert (ids(api, "/jobs"), ids(api, "/comparisons")) == ([kept], [])
    # The contract's calls name no project, and go on working without the default one.
    assert api.delete(f"/projects/{api.get(f'/models/{kept}').json()['project_id']}").is_success
    build(api, upload(api))


def test_a_label_finds_the_newest_good_build_as_a_baseline(api, services):
    body = {"target": "cpu", "label": "main"}
    old, new, queued = (created(api.post(f"/models/{upload(api)}/builds", json=body))["id"] for _ in range(3))
    for job in (old, new):
        end(services, job)
    query = "/builds?label=main&target=cpu&status=succeeded&model_name=net.onnx&limit=1"
    assert ids(api, query) == [new]
    api.patch(f"/builds/{new}", json={"label": None})
    assert ids(api, query) == [old] and ids(api, "/builds?label=main") == [queued, old]


def test_a_retry_requeues_failed_dependencies_and_dependants(api, services):
    built = build(api, upload(api))
    ran = run(api, built)
    refused(api.post(f"/jobs/{built}/retry"), 409)
    for retried in (built, ran):
        for job in (built, ran):
            end(services, job, Outcome.failure("No luck.", "crash"))
        assert api.get(f"/jobs/{ran}").json()["error_details"]["code"] == "crash"
        assert api.post(f"/jobs/{retried}/retry").json()["error_details"] is None
        assert ids(api, "/runs?status=queued") + ids(api, "/builds?status=queued") == [ran, built]


def test_a_comparison_is_cancelled_as_a_whole(api):
    comparison = created(api.post(f"/models/{upload(api)}/comparisons"))
    assert [row["target"] for row in comparison["rows"]] == [
        each["name"] for each in api.get("/targets").json()
    ]
    cancelled = api.post(f"/comparisons/{comparison['id']}/cancel").json()
    assert cancelled["finished"] and not comparison["finished"]
    assert {row["status"] for row in cancelled["rows"]} == {"cancelled"}


def test_a_jobs_stream_gives_its_log_and_resumes(api, services):
    model = upload(api)
    lease = services.jobs.claim(model)
    services.jobs.heartbeat(lease, ["Reading", "Simplifying"])
    (_, first), _, (kind, job) = events(api.get(f"/jobs/{model}/events?seconds=0"))
    assert (first["text"], kind, job["stage"]) == ("Reading", "job", "Simplifying")
    services.jobs.finish(lease, Outcome(Status.succeeded))
    rest = events(api.get(f"/jobs/{model}/events", headers={"Last-Event-ID": str(first["number"])}))
    assert [data.get("text", kind) for kind, data in rest] == ["Simplifying", "Succeeded", "job", "end"]


def test_an_open_stream_follows_changes_and_ends_when_its_token_is_revoked(api, monkeypatch):
    model, token = upload(api), created(api.post("/tokens", json={"name": "watcher"}))
    steps = [
        lambda: None,
        lambda: api.post(f"/jobs/{model}/cancel"),
        lambda: api.delete(f"/tokens/{token['id']}"),
    ]

    async def between_polls(_seconds):
        await run_in_threadpool(steps.pop(0))

    monkeypatch.setattr("edgesmith_backend.routers.events.sleep", between_polls)
    found = events(api.get("/events", headers={"Authorization": f"Bearer {token['token']}"}))
    assert [data.get("status", kind) for kind, data in found] == ["queued", "cancelled", "end"]


def test_a_repeated_post_with_a_key_makes_nothing_twice(app, api):
    named = one_of_everything(api) | {"name": "shapes_int8"}
    file = {"files": {"file": ("net.onnx", b"x")}}
    bodies = {
        "createUser": {"json": {"name": "ada", "password": "long enough to pass"}},
        "createProject": {"json": {"name": "p"}},
        "addMember": {"json": {"name": "spare", "role": "viewer"}},
        "createBuild": {"json": {"target": "cpu"}},
        "createConversion": {"json": {"format": "nnl"}},
        "createPackage": {"json": {"ecosystem": "arduino"}},
        "createFit": {"json": {"limits": {"ram": 1}}},
        "createBudget": {"json": {"name": "board", "limits": {"ram": 1}}},
        "createSweep": {"json": {}},
        "createSynthesis": {"json": {}},
        "createGeneration": {"json": {"tokens": [1]}},
        "saveMachine": {"json": {"target": "cpu", "name": "board", "description": {"base": "portable"}}},
        **dict.fromkeys(
            ["uploadModel", "uploadDataset", "createTrial", "createTranscription", "importRun"], file
        ),
    }
    for path, methods in app.openapi()["paths"].items():
        name = methods.get("post", {}).get("operationId")
        if (
            name in (None, "createToken", "buildFitRow", "buildSweepPoint")
            or "201" not in methods["post"]["responses"]
        ):
            continue
        places = named | ({"build_id": named["other_build_id"]} if name == "createSynthesis" else {})
        url, key = path.removeprefix("/api/v1").format(**places), {"Idempotency-Key": name}
        first = created(api.post(url, headers=key, **bodies.get(name, {})))
        count = api.get("/jobs?limit=1").json()["total"]
        assert created(api.post(url, headers=key, **bodies.get(name, {}))) == first, name
        assert api.get("/jobs?limit=1").json()["total"] == count, name

    token = {"json": {"name": "CI"}, "headers": {"Idempotency-Key": "token"}}
    created(api.post("/tokens", **token))
    assert "cannot be shown again" in refused(api.post("/tokens", **token), 409)
    other = api.post(
        "/models", files={"file": ("net.onnx", b"y")}, headers={"Idempotency-Key": "uploadModel"}
    )
    assert "different request" in refused(other, 422)


def test_requests_that_race_with_one_key_make_one_build(api):
    path = f"/models/{upload(api)}/builds"

    def post(_):
        return created(api.post(path, json={"target": "cpu"}, headers={"Idempotency-Key": "k"}))["id"]

    with ThreadPoolExecutor(6) as pool:
        assert list(set(pool.map(post, range(6)))) == ids(api, "/builds")


@pytest.mark.parametrize(
    "options", [r'{"outputs": ["\u0000"]}', r'{"outputs": ["\ud800"]}', '{"hardware": {"a": NaN}}']
)
def test_what_a_database_cannot_hold_is_refused(api, options):
    body = f'{{"target": "cpu", "options": {options}}}'
    refused(
        api.post(f"/models/{upload(api)}/builds", content=body, headers={"Content-Type": "application/json"}),
        422,
    )
    refused(api.post("/models", files={"file": b"x"}, data={"options": options}), 422)
