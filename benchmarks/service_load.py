"""The API under 50 clients with 10,000 stored builds, and its memory during a 500 MB upload.

python -m benchmarks.service_load [--seconds N] [--rate N] [--postgresql]

Each client is a signed-in editor who makes a call a second, whatever the answers' times, as a page that
polls does. A call's time counts from when it was due. The stored builds are copies of one real build's row.
The API and a worker run as in the compose file, with each request logged.
"""

import argparse
import http.client
import os
import random
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from datetime import timedelta
from pathlib import Path

import psutil
from sqlalchemy import insert, select, update

from benchmarks.timing import publish
from edgesmith_backend.services import Services
from edgesmith_backend.settings import Settings
from edgesmith_backend.tables import Build, Job, Model, new_id
from tests.support.hosting import Team, running_postgres, running_team

CLIENTS = 50
MODELS, BUILDS = 200, 10_000
UPLOAD_BYTES = 500 * 10**6
MOST_MS, MOST_GROWTH_BYTES = 200, 100 * 10**6

CALLS = {
    "List of builds": "/builds",
    "List of builds, a deep page": "/builds?offset={offset}",
    "List of a model's builds": "/builds?model_id={model}",
    "List of models": "/models?latest=true&project_id={project}",
    "A baseline by its label": "/builds?label=main&target=cpu&status=succeeded&limit=1",
    "Status of a job": "/jobs/{build}",
    "A build with its report": "/builds/{build}",
}


def store_copies(services: Services, table: type[Job], original: str, changes: list[dict]) -> list[str]:
    ids = [new_id() for _ in changes]
    with services.engine.begin() as connection:
        for part in (Job.__table__, table.__table__):
            row = connection.execute(select(part).where(part.c.id == original)).one()._asdict()
            rows = [row | {"id": new, **({"report": None} if "report" in row else {})} for new in ids]
            for at, (copy, change) in enumerate(zip(rows, changes, strict=True)):
                if part is Job.__table__:
                    copy["created_at"] = copy["changed_at"] = row["created_at"] - timedelta(minutes=at + 1)
                else:
                    copy |= change
            connection.execute(insert(part), rows)
        # Within the database, since a report is large.
        source = Job.__table__.alias()
        report = select(source.c.report).where(source.c.id == original).scalar_subquery()
        connection.execute(update(Job).where(Job.id.in_(ids)).values(report=report))
    return ids


def fill(server: Team, settings: Settings) -> tuple[dict[str, list], str]:
    """What the calls may name, and the token of a user who is no administrator."""
    model = server.succeeded("models", server.post("/examples/residual_int8")["id"])
    build = server.succeeded(
        "builds", server.post(f"/models/{model['id']}/builds", json={"target": "cpu"})["id"]
    )
    with closing(Services(settings)) as services:
        models = store_copies(services, Model, model["id"], [{"series_id": new_id()} for _ in range(MODELS)])
        changes = [
            {"model_id": models[at % MODELS], "label": None if at % 50 else "main"} for at in range(BUILDS)
        ]
        builds = store_copies(services, Build, build["id"], changes)
        if server.postgres:
            # It does this by itself, but only within a minute of so sudden a change.
            with services.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                connection.exec_driver_sql("VACUUM ANALYZE")

    user = {"name": f"load-{new_id()}", "password": new_id()}
    server.post("/users", json=user)
    members = f"/projects/{model['project_id']}/members"
    server.client.put(f"{members}/{user['name']}", json={"role": "editor"}).raise_for_status()
    as_user = {"Authorization": "", "X-CSRF-Token": server.post("/session", json=user)["csrf_token"]}
    token = server.post("/tokens", json={"name": "load"}, headers=as_user)["token"]
    return {
        "model": models,
        "build": builds,
        "project": [model["project_id"]],
        "offset": range(BUILDS),
    }, token


def one_client(
    url: str, token: str, named: dict[str, list], seconds: float, rate: float, seed: int
) -> list[tuple[str, float]]:
    """`http.client`, since the clients share the machine with the server and should take little of it."""
    chance, times = random.Random(seed), []
    start = time.monotonic() + chance.random() / rate
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        for turn in range(int(seconds * rate)):
            name = chance.choice(list(CALLS))
            path = CALLS[name].format(**{key: chance.choice(values) for key, values in named.items()})
            due = start + turn / rate
            time.sleep(max(0, due - time.monotonic()))
            connection.request("GET", f"/api/v1{path}", headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, f"{path}: {response.status} {body[:200]}"
            times.append((name, 1000 * (time.monotonic() - due)))
    return times


def upload_growth(server: Team, folder: Path) -> int:
    """The most that the API's resident memory rises during an upload."""
    with (folder / "large.onnx").open("wb") as file:
        file.truncate(UPLOAD_BYTES)
    process, done = psutil.Process(server.api.process.pid), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    model = server.upload(folder / "large.onnx")
    done.set()
    assert model["size_bytes"] == UPLOAD_BYTES
    return max(sizes) - sizes[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--rate", type=float, default=1, help="calls a second, of each client")
    parser.add_argument("--postgresql", action="store_true", help="with Redis, in place of SQLite")
    arguments = parser.parse_args()

    times = defaultdict(list)
    with (
        running_postgres() if arguments.postgresql else nullcontext() as postgres,
        tempfile.TemporaryDirectory() as folder,
        running_team(folder, postgres) as server,
    ):
        server.add_worker("--queue", "general,cpu")
        server.api.ready("Sign in")
        named, token = fill(server, server.settings())
        # The first call of each kind compiles its queries.
        for path in CALLS.values():
            first = path.format(**{key: values[0] for key, values in named.items()})
            server.client.get(first, headers={"Authorization": f"Bearer {token}"}).raise_for_status()
        process = psutil.Process(server.api.process.pid)
        busy = sum(process.cpu_times()[:2])
        with ThreadPoolExecutor(CLIENTS) as pool:
            for calls in pool.map(
                lambda seed: one_client(server.url, token, named, arguments.seconds, arguments.rate, seed),
                range(CLIENTS),
            ):
                for name, milliseconds in calls:
                    times[name].append(milliseconds)
        busy = sum(process.cpu_times()[:2]) - busy
        growth = upload_growth(server, Path(folder))

    slowest = {name: statistics.quantiles(times[name], n=20)[-1] for name in CALLS}
    calls = sum(map(len, times.values()))
    rows = [
        f"| {name} | {statistics.median(times[name]):.0f} | {tail:.0f} |" for name, tail in slowest.items()
    ]
    servers = "PostgreSQL and Redis" if arguments.postgresql else "SQLite"
    summary = (
        f"{CLIENTS * arguments.rate:g} calls a second on {os.cpu_count()} cores that also ran the clients, "
        f"with no 5xx. The API took {1000 * busy / calls:.1f} ms of CPU time a call, "
        f"and a 500 MB upload added {growth / 10**6:.0f} MB to its memory."
    )
    header = [f"| {servers} | Median, ms | 95th percentile, ms |", "| --- | ---: | ---: |"]
    text = "\n".join([*header, *rows, "", summary])
    print(text)
    publish("results/service.md", "postgresql load" if arguments.postgresql else "sqlite load", text)
    assert max(slowest.values()) < MOST_MS, f"a 95th percentile is over {MOST_MS} ms"
    assert growth < MOST_GROWTH_BYTES


if __name__ == "__main__":
    main()
