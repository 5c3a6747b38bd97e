"""Saved budgets, verdicts on stored builds, and builds that are made again."""

import pytest

from edgesmith_backend.tables import Job, Status
from tests.backend.calls import add_user, build, created, refused, run, upload

BUILT = {
    "macs": 1,
    "arena_bytes": 9000,
    "weights_bytes": 1,
    "code_bytes": 1,
    "flash_bytes": 2,
    "hardware": "m4",
}
TIMED = {"latency_ms": 12.5, "basis": "estimated", "counters": {"instructions": 900}, "accuracy": 0.9}


def finish(services, job_id, status=Status.succeeded, **columns):
    with services.sessions.begin() as session:
        job = session.get_one(Job, job_id)
        for name, value in {"status": status, **columns}.items():
            setattr(job, name, value)


@pytest.fixture
def project(api):
    return created(api.post("/projects", json={"name": "Earbuds"}))["id"]


def test_a_project_keeps_budgets_under_names_of_their_own(api, project):
    path = f"/projects/{project}/budgets"
    typed = {"RAM": "64 KiB", "latency": "1.5 s", "accuracy": "90%"}
    board = created(api.post(path, json={"name": "board", "limits": typed}))
    assert {k: v for k, v in board["limits"].items() if v} == {"ram": 65536, "latency": 1500, "accuracy": 0.9}
    assert "already" in refused(api.post(path, json={"name": "board", "limits": {"ram": 1}}), 409)
    for limits, cause in (({}, "no limit"), ({"latency": "soon"}, "not a time"), ({"accuracy": 90}, '"90%"')):
        assert cause in refused(api.post(path, json={"name": "bad", "limits": limits}), 422)

    other = created(api.post(path, json={"name": "another", "limits": {"flash": 1}}))
    assert "already" in refused(api.patch(f"/budgets/{other['id']}", json={"name": "board"}), 409)
    changed = api.patch(f"/budgets/{other['id']}", json={"limits": {"ram": "1K"}}).json()
    assert (changed["limits"]["ram"], changed["limits"]["flash"]) == (1024, None)
    assert api.get(path).json() == [changed, board]

    reading = api.get(f"{path}/reading", params={"budget_id": board["id"], "ram": "", "flash": "1M"}).json()
    assert reading["limits"] == board["limits"] | {"ram": None, "flash": 2**20}
    reading = api.get(f"{path}/reading", params={"ram": "1 meg"}).json()
    assert (reading["limits"], [fault["path"] for fault in reading["fields"]]) == (None, ["ram"])

    outsider = add_user(api, "outsider")
    own = build(outsider, upload(outsider))
    refused(outsider.get(f"/builds/{own}/verdict", params={"budget_id": board["id"]}), 404)
    assert api.delete(f"/projects/{project}").status_code == 204
    refused(api.get(f"/budgets/{board['id']}"), 404)


def test_a_verdict_is_the_gates(api, services, project):
    built = build(api, upload(api, project_id=project))

    def findings(**query):
        verdict = api.get(f"/builds/{built}/verdict", params=query).raise_for_status().json()
        assert verdict["passed"] == all(each["passed"] for each in verdict["findings"])
        return {each["check"]: (each["passed"], each["message"]) for each in verdict["findings"]}

    assert findings(ram="1G") == {"ram": (False, "Its build has not ended.")}
    assert "no limit" in refused(api.get(f"/builds/{built}/verdict"), 422)
    assert "not a size" in refused(api.get(f"/builds/{built}/verdict", params={"ram": "1 meg"}), 422)

    timed = run(api, built)
    finish(services, built, summary=BUILT)
    finish(services, timed, summary=TIMED, report=TIMED | {"device": "QEMU", "counters_basis": "counted"})
    assert findings(ram="8K", latency="20ms", accuracy="90%") == {
        "ram": (False, "9,000 bytes (counted) is above 8,192 bytes."),
        "accuracy": (True, "90.00% (counted) is at least 90.00%."),
        "latency": (True, "12.5 ms (estimated) is within 20 ms."),
    }
    assert findings(accuracy="3", metric="mae") == {
        "accuracy": (False, "The budget is for mae, but the figure is top-1.")
    }
    for basis, passes in (("counted", True), ("measured", False)):
        limits = {"latency": {"instructions": 900, "hardware": "M4", "basis": basis}}
        saved = created(api.post(f"/projects/{project}/budgets", json={"name": basis, "limits": limits}))
        assert findings(budget_id=saved["id"])["latency"][0] is passes

    finish(services, built, summary=BUILT | {"fidelity": {"verdict": "far", "message": "It has 3 dB."}})
    verdict = api.get(f"/builds/{built}/verdict?ram=1G").json()
    assert (verdict["passed"], verdict["warnings"]) == (True, [f"[{built}] It has 3 dB."])


def test_a_build_made_to_fit_keeps_its_data_and_takes_the_failed_row(api, services, project):
    model = upload(api, project_id=project)
    samples, labelled = (upload(api, "datasets", project_id=project, options='{"mean": 3}') for _ in range(2))
    request = {
        "candidates": [{"target": "cpu", "hardware": "cortex-m4"}, {"target": "dsp"}],
        "options": {"quantize": "int8", "ram": 16, "data_options": {"mean": None, "scale": 2}},
        "calibration_id": samples,
        "dataset_id": labelled,
        "metric": "f1",
    }
    comparison = created(api.post(f"/models/{model}/comparisons", json=request))
    failed, other = comparison["rows"]
    for job in (failed["build_id"], failed["run_id"]):
        finish(services, job, Status.failed, error="No plan fits.")

    again = created(api.post(f"/builds/{failed['build_id']}/rebuilds", json={"options": {"ram": 4096}}))
    earlier = api.get(f"/builds/{failed['build_id']}").json()
    assert (again["options"], again["calibration_id"]) == (earlier["options"] | {"ram": 4096}, samples)
    rows = api.get(f"/comparisons/{comparison['id']}").json()["rows"]
    assert [row["build_id"] for row in rows] == [again["id"], other["build_id"]]
    before, after = (api.get(f"/runs/{row['run_id']}").json() for row in (failed, rows[0]))
    assert (after["dataset_id"], after["metric"], after["data_options"]) == (
        labelled,
        "f1",
        before["data_options"],
    )

    # A row that has not failed stays.
    created(api.post(f"/builds/{other['build_id']}/rebuilds", json={"run": False}))
    assert api.get(f"/comparisons/{comparison['id']}").json()["rows"][1]["build_id"] == other["build_id"]


def test_a_search_that_cannot_be_judged_is_refused_at_once(api):
    path = f"/models/{upload(api)}/fits"
    for body, cause in (
        ({}, "either budget_id or limits"),
        ({"limits": {"accuracy": 0.9}}, "labelled samples"),
        ({"limits": {"ram": 1}, "candidates": [{"target": "cpu", "hardware": "z80"}]}, 'no hardware "z80"'),
    ):
        assert cause in refused(api.post(path, json=body), 422)
    queued = created(api.post(path, json={"limits": {"ram": 1}}))["id"]
    assert "still queued" in refused(api.post(f"/fits/{queued}/builds"), 409)


def test_a_search_takes_a_saved_budget_and_the_newest_saved_machines(api, project):
    for clock in (100, 200):
        machine = {"target": "tta", "name": "ours", "description": {"clock_mhz": clock}, "new_version": True}
        created(api.post("/machines", json=machine | {"project_id": project}))
    budget = created(api.post(f"/projects/{project}/budgets", json={"name": "b", "limits": {"ram": "1K"}}))
    path = f"/models/{upload(api, project_id=project)}/fits"
    request = created(api.post(path, json={"budget_id": budget["id"]}))["request"]
    assert request["limits"] == {"ram": 1024}
    assert [each["hardware"]["clock_mhz"] for each in request["candidates"] if each["hardware"]] == [200]
