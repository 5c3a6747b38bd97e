"""The API at 100 calls a second with 10,000 stored builds, and its memory during a 500 MB upload.

python -m benchmarks.service_load [--only sqlite|postgresql] [--seconds N] [--rate N] [--processes N]

With no arguments, it measures on both databases and publishes the figures. The load is an open loop: calls fall
due at random moments, whatever the answers' times, and a call's time counts from when it was due. The API and a
worker run as in the compose file, with each request logged.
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
from contextlib import closing, nullcontext, suppress

import psutil

from benchmarks.service_data import editors_token, fill
from benchmarks.timing import publishing
from tests.support.hosting import Team, running_postgres, running_team

CLIENTS, OPEN_PAGES = 50, 10
WARM_UP_SECONDS = 3
UPLOAD_BYTES = 500 * 10**6
MOST_MS, MOST_GROWTH_BYTES = 200, 100 * 10**6

# Each kind of call, with its share in percent, as the studio's pages and `edgesmith check --server` make it.
MIX = {
    "A job's status": (20, "GET /jobs/{build}"),
    "A job's log": (5, "GET /jobs/{build}/log"),
    "Projects": (6, "GET /projects?limit=200"),
    "A project's models": (8, "GET /models?latest=true&project_id={project}&limit=20"),
    "A model with its report": (6, "GET /models/{model}"),
    "A model's history": (2, "GET /models/{model}/history"),
    "A model's comparisons": (5, "GET /comparisons?model_id={model}&limit=20"),
    "A model's builds": (10, "GET /builds?model_id={model}&limit=20"),
    "Any page of all builds": (3, "GET /builds?offset={offset}"),
    "A baseline by its label": (5, "GET /builds?label=main&target=cpu&status=succeeded&limit=1"),
    "A build with its report": (10, "GET /builds/{build}"),
    "A build's figures": (5, "GET /builds/{build}/figures"),
    "A build's runs": (5, "GET /runs?build_id={build}&limit=20"),
    "A run with its report": (4, "GET /runs/{run}"),
    "A bundle's download": (1, "GET /builds/{build}/bundle"),
    "Search": (2, "GET /search?q=residual"),
    "Labelling a build": (2, 'PATCH /builds/{build} {{"label": "branch-{offset}"}}'),
    "A new build, equal to a stored one": (1, 'POST /models/{model}/builds {{"target": "cpu"}}'),
}

# When it is due, in seconds from the start; its kind; its request.
Call = tuple[float, str, str]


def schedule(named: dict[str, list], seconds: float, rate: float) -> list[Call]:
    """Poisson arrivals, in which each kind has exactly its share."""
    chance = random.Random(1)
    kinds = [kind for kind, (share, _) in MIX.items() for _ in range(round(seconds * rate * share / 100))]
    choices = named | {"offset": range(len(named["build"]))}

    def request(kind: str) -> str:
        return MIX[kind][1].format(**{key: chance.choice(values) for key, values in choices.items()})

    return sorted((chance.uniform(0, seconds), kind, request(kind)) for kind in kinds)


def connect(url: str) -> closing[http.client.HTTPConnection]:
    """`http.client`, since the clients share the machine with the server and should take little of it."""
    return closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=120))


def send(connection: http.client.HTTPConnection, token: str, request: str) -> http.client.HTTPResponse:
    method, path, *body = request.split(" ", 2)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    connection.request(method, f"/api/v1{path}", "".join(body) or None, headers)
    response = connection.getresponse()
    assert response.status in (200, 201), f"{request}: {response.status} {response.read(200)}"
    return response


def play(url: str, token: str, calls: list[Call]) -> dict[str, list[float]]:
    """The milliseconds that each call took, by its kind."""
    start, times = time.monotonic() + 0.2, defaultdict(list)

    def client(index: int) -> None:
        with connect(url) as connection:
            for due, kind, request in calls[index::CLIENTS]:
                time.sleep(max(0, start + due - time.monotonic()))
                send(connection, token, request).read()
                times[kind].append(1000 * (time.monotonic() - start - due))

    def page() -> None:
        with connect(url) as connection:
            send(connection, token, f"GET /events?seconds={calls[-1][0]}").read()

    with ThreadPoolExecutor(CLIENTS + OPEN_PAGES) as pool:
        pages = [pool.submit(page) for _ in range(OPEN_PAGES)]
        for each in [*(pool.submit(client, index) for index in range(CLIENTS)), *pages]:
            each.result()
    return times


def cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # with its children that have ended
    return total


def upload_growth(server: Team) -> int:
    """The most that the resident memory of the API's processes rises during an upload."""
    with (server.folder / "large.onnx").open("wb") as file:
        file.truncate(UPLOAD_BYTES)
    processes, done = server.api.descendants(), threading.Event()

    def resident() -> int:
        return sum(process.memory_info().rss for process in processes)

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(resident())

    sizes = [resident()]
    threading.Thread(target=watch, daemon=True).start()
    model = server.upload(server.folder / "large.onnx")
    done.set()
    assert model["size_bytes"] == UPLOAD_BYTES
    return max(sizes) - sizes[0]


def measure(database: str, arguments: argparse.Namespace) -> tuple[dict[str, list[float]], int, str]:
    """The calls' times by their kind, the memory that an upload added, and a sentence on what they cost."""
    settings = {"api_processes": arguments.processes} if arguments.processes else {}
    with (
        running_postgres() if database == "PostgreSQL" else nullcontext() as postgres,
        tempfile.TemporaryDirectory() as folder,
        running_team(folder, postgres, **settings) as server,
    ):
        worker = server.add_worker("--queue", "general,cpu")
        server.api.ready("Sign in")
        named = fill(server)
        token = editors_token(server, named["project"][0])
        # In each process, the first call of a kind builds its route and compiles its queries.
        play(server.url, token, schedule(named, WARM_UP_SECONDS, 100))

        def cpu() -> tuple[float, float]:
            in_database = postgres and [
                psutil.Process(postgres.service.process.pid),
                *postgres.service.descendants(),
            ]
            return cpu_seconds(server.api.descendants()), cpu_seconds(in_database or [])

        calls, before = schedule(named, arguments.seconds, arguments.rate), cpu()
        times = play(server.url, token, calls)
        api, own = (1000 * (end - start) / len(calls) for start, end in zip(before, cpu(), strict=True))
        worker.stop()
        growth = upload_growth(server)
        cost = (
            f"On {database}, {len(server.api.descendants())} API processes took {api:.1f} ms of CPU time a call"
            + (f" and the database {own:.1f} ms" if postgres else "")
            + f"; a 500 MB upload added {growth / 10**6:.0f} MB to their memory."
        )
        return times, growth, cost


def tail(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rate", type=float, default=100, help="calls a second")
    parser.add_argument("--processes", type=int, help="by default, as `serve` chooses")
    arguments = parser.parse_args()

    databases = [name for name in ("SQLite", "PostgreSQL") if arguments.only in (None, name.lower())]
    by_kind, growths, costs = zip(*(measure(name, arguments) for name in databases), strict=True)
    whole = [[time for kind in times.values() for time in kind] for times in by_kind]
    rows = {f"{kind} | {share}%": [times[kind] for times in by_kind] for kind, (share, _) in MIX.items()}
    with publishing("results/service.md", "load"):
        print("| Call | Share |", *(f"{name}: median, ms | 95th percentile |" for name in databases))
        print("| --- | ---: |" + " ---: | ---: |" * len(databases))
        for row, columns in ({"**All** | 100%": whole} | rows).items():
            print(f"| {row} |", *(f"{statistics.median(each):.0f} | {tail(each):.0f} |" for each in columns))
        print(
            f"\nMeasured at {arguments.rate:g} calls a second for {arguments.seconds:g} s, with {OPEN_PAGES} open "
            f"event streams, on {os.cpu_count()} cores that also ran the clients, a worker and the database.",
            *costs,
        )
    assert max(map(tail, whole)) < MOST_MS, f"the 95th percentile is over {MOST_MS} ms"
    assert max(growths) < MOST_GROWTH_BYTES


if __name__ == "__main__":
    main()
