"""Fills a running server with a busy project's history: copies of the rows of one real model, build and run."""

from contextlib import closing
from datetime import timedelta

from sqlalchemy import insert, select, update

from edgesmith_backend.services import Services
from edgesmith_backend.tables import Build, Comparison, ComparisonEntry, Job, LogLine, Model, Run, new_id
from tests.support.hosting import Team

MODELS, BUILDS = 200, 10_000
VERSIONS = 5  # of each model
COMPARED = 5  # builds in each comparison
COMPARISONS = 2  # of each model


def store_copies(services: Services, table: type[Job], original: str, changes: list[dict]) -> list[str]:
    """A copy of the job, with its report and its log, for each set of changes to its own table."""
    ids = [new_id() for _ in changes]
    jobs, own = Job.__table__, table.__table__
    with services.engine.begin() as connection:
        job = connection.execute(select(jobs).where(jobs.c.id == original)).one()._asdict()
        times = [job["created_at"] - timedelta(minutes=len(ids) - at) for at in range(len(ids))]
        rows = [
            job | {"id": new, "report": None, "created_at": time, "changed_at": time}
            for new, time in zip(ids, times, strict=True)
        ]
        connection.execute(insert(jobs), rows)
        row = connection.execute(select(own).where(own.c.id == original)).one()._asdict()
        connection.execute(
            insert(own), [row | {"id": new} | change for new, change in zip(ids, changes, strict=True)]
        )
        # Within the database, since reports are large and lines are many.
        source = jobs.alias()
        report = select(source.c.report).where(source.c.id == original).scalar_subquery()
        connection.execute(update(jobs).where(jobs.c.id.in_(ids)).values(report=report))
        lines = select(jobs.c.id, LogLine.at, LogLine.text).join(LogLine, LogLine.job_id == original)
        connection.execute(
            insert(LogLine).from_select(["job_id", "at", "text"], lines.where(jobs.c.id.in_(ids)))
        )
    return ids


def store_comparisons(services: Services, project: str, models: list, builds: list, runs: list) -> None:
    with services.sessions.begin() as session:
        for at, model in enumerate(models):
            pairs = list(zip(builds[at::MODELS], runs[at::MODELS], strict=True))
            for first in range(0, COMPARISONS * COMPARED, COMPARED):
                entries = [
                    ComparisonEntry(position=position, build_id=build, run_id=run)
                    for position, (build, run) in enumerate(pairs[first : first + COMPARED])
                ]
                session.add(Comparison(project_id=project, model_id=model, entries=entries))


def fill(server: Team) -> dict[str, list]:
    """Returns the ids that a call may name, by their kind."""
    model = server.succeeded("models", server.post("/examples/residual_int8")["id"])
    build = server.post(f"/models/{model['id']}/builds", json={"target": "cpu"})
    run = server.succeeded("runs", server.post(f"/builds/{build['id']}/runs")["id"])
    series = [new_id() for _ in range(MODELS // VERSIONS)]
    with closing(Services(server.settings())) as services:
        versions = [{"series_id": each, "version": 1 + at} for each in series for at in range(VERSIONS)]
        models = store_copies(services, Model, model["id"], versions)
        labels = [
            {"model_id": models[at % MODELS], "label": None if at % 11 else "main"} for at in range(BUILDS)
        ]
        builds = store_copies(services, Build, build["id"], labels)
        runs = store_copies(services, Run, run["id"], [{"build_id": each} for each in builds])
        store_comparisons(services, model["project_id"], models, builds, runs)
        if server.postgres:
            # It does this by itself, but only within a minute of so sudden a change.
            with services.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                connection.exec_driver_sql("VACUUM ANALYZE")
    return {"project": [model["project_id"]], "model": models, "build": builds, "run": runs}


def editors_token(server: Team, project: str) -> str:
    """That of a new user who is no administrator, so that each call checks a role."""
    user = {"name": f"load-{new_id()}", "password": new_id()}
    server.post("/users", json=user)
    server.client.put(
        f"/projects/{project}/members/{user['name']}", json={"role": "editor"}
    ).raise_for_status()
    as_user = {"Authorization": "", "X-CSRF-Token": server.post("/session", json=user)["csrf_token"]}
    return server.post("/tokens", json={"name": "load"}, headers=as_user)["token"]
