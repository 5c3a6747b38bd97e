"""What a call asks of the database, counted: its queries, and the steps of SQLite's virtual machine."""

import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import event

from edgesmith_backend.reuse import equal_build
from edgesmith_backend.tables import Build, Job, Run, Status, new_id, now
from tests.backend.calls import add_user, build, created, one_of_everything, upload

# With the guard's: one for the token, and one for each id.
MOST_QUERIES = {
    "/jobs/{job_id}": 3,
    "/jobs/{job_id}/log": 3,
    "/projects": 4,
    "/models?latest=true&project_id={project_id}": 4,
    "/models/{model_id}": 3,
    "/models/{model_id}/history": 6,
    "/comparisons?model_id={model_id}": 8,
    "/builds": 3,
    "/builds?model_id={model_id}": 4,
    "/builds?label=main&target=cpu&status=succeeded&model_name=net.onnx": 3,
    "/builds?label=main&project_id={project_id}": 4,
    "/builds/{build_id}": 3,
    "/builds/{build_id}/figures": 5,
    "/runs?build_id={build_id}&status=succeeded": 4,
    "/runs?model_id={model_id}": 4,
    "/runs/{run_id}": 3,
    "/search?q=net": 3,
}
# Their answers count every job, build or run.
TOTALS = {"/jobs", "/builds", "/runs", "/metrics"}
STORED = 300


@pytest.fixture
def editor(api):
    """No administrator, so that every query checks a role."""
    return add_user(api, "editor")


@pytest.fixture
def named(api, editor):
    named = one_of_everything(api)
    api.put(f"/projects/{named['project_id']}/members/editor", json={"role": "editor"}).raise_for_status()
    return named


@pytest.fixture
def queries_of(services):
    def queries_of(call):
        seen = []

        def note(_connection, _cursor, statement, parameters, *_):
            if statement.startswith(("SELECT", "WITH")):
                seen.append((statement, parameters))

        event.listen(services.engine, "before_cursor_execute", note)
        try:
            call()
        finally:
            event.remove(services.engine, "before_cursor_execute", note)
        return seen

    return queries_of


def test_the_usual_calls_make_few_queries_however_many_rows_they_give(
    api, editor, named, services, queries_of
):
    for _ in range(3):
        created(editor.post("/projects", json={"name": new_id()}))
        build(api, upload(api, version_of=named["model_id"]))
        created(api.post(f"/models/{named['model_id']}/comparisons"))
    with services.sessions.begin() as session:
        timed = {"latency_ms": 1, "basis": "measured", "counters": {}, "accuracy": None}
        session.query(Job).update({"status": Status.succeeded})
        session.query(Job).filter_by(kind="run").update({"summary": timed})
    counts = {
        path: len(queries_of(lambda path=path: editor.get(path.format(**named)).raise_for_status()))
        for path in MOST_QUERIES
    }
    assert {path: count for path, count in counts.items() if count > MOST_QUERIES[path]} == {}


def test_no_call_reads_the_builds_of_other_models(app, api, editor, named, services, queries_of):
    """SQLite has no statistics here, so its plans are those that it would choose for any number of rows."""
    if services.engine.dialect.name != "sqlite":
        pytest.skip("it counts SQLite's steps")
    other = created(
        api.post("/models", files={"file": ("other", b"x")}, data={"project_id": named["project_id"]})
    )
    done = {"project_id": named["project_id"], "status": Status.succeeded}
    with services.sessions.begin() as session:
        for _ in range(STORED):
            stored = Build(model_id=other["id"], target="cpu", options={}, **done)
            session.add(Run(build=stored, data_options={}, **done))
        session.flush()
        session.query(Job).update({"changed_at": now() - timedelta(days=1)})

    paths = [
        path.removeprefix("/api/v1") for path, methods in app.openapi()["paths"].items() if "get" in methods
    ]
    reads = {
        path for path in (*paths, *MOST_QUERIES) if set(re.findall(r"{(\w+)}", path)) <= set(named)
    } - TOTALS
    calls = [("GET", f"{path}?seconds=0" if path.endswith("/events") else path) for path in sorted(reads)]
    calls += [("POST", "/builds/{build_id}/runs"), ("POST", "/models/{model_id}/supports")]
    calls += [("POST", "/models/{model_id}/comparisons"), ("DELETE", "/models/{model_id}")]
    actions = {
        f"{method} {path}": partial(editor.request, method, path.format(**named)) for method, path in calls
    }
    costly = []
    with (
        services.sessions() as session,
        closing(sqlite3.connect(services.settings.database_file)) as database,
    ):
        actions["reuse"] = partial(equal_build, session, stored, "0" * 64)
        actions["housekeeping"] = partial(services.jobs.recover, timedelta(minutes=1), 1)
        for name, action in actions.items():
            for statement, values in queries_of(action):
                steps = []
                database.set_progress_handler(partial(steps.append, 1), 1)
                database.execute(statement, values).fetchall()
                if len(steps) > 3 * STORED:
                    plan = [row[-1] for row in database.execute(f"EXPLAIN QUERY PLAN {statement}", values)]
                    costly.append(f"{name} takes {len(steps)} steps: {plan}")
    assert not costly, "\n".join(costly)
