"""200 jobs on two workers, while workers, their children, the API, the broker and the database are killed.

python -m benchmarks.service_chaos [sqlite] [postgresql] [--seed N]

It fails unless each job reaches exactly one final state, with a whole and right result. See tests/support/chaos.py.
"""

import argparse
import tempfile
from contextlib import nullcontext

from benchmarks.timing import publish
from tests.support.chaos import SETTINGS, Chaos
from tests.support.hosting import running_postgres, running_team

ROUNDS = 20
VICTIMS = ["worker"] * 5 + ["child"] * 5 + ["api"] * 3 + ["broker"] * 3
NAMES = {"sqlite": "SQLite", "postgresql": "PostgreSQL and Redis"}
HEADER = (
    "| Servers | Kills of a worker, child, API, broker, database | Succeeded | Child killed | Its need failed "
    "| Took more than one attempt |\n| --- | --- | ---: | ---: | ---: | ---: |"
)


def trial(database: str, seed: int) -> str:
    with (
        running_postgres() if database == "postgresql" else nullcontext() as postgres,
        tempfile.TemporaryDirectory() as folder,
        running_team(folder, postgres, **SETTINGS) as team,
    ):
        for _ in range(2):
            team.add_worker("--queue", "general,cpu")
        team.api.ready("Sign in")
        chaos = Chaos(team, seed)
        try:
            tally = chaos.run(ROUNDS, VICTIMS + ["database"] * 2 * bool(postgres))
        except BaseException:
            print("\n".join(line for line in team.log.splitlines() if '"level": "info"' not in line))
            raise
    kills = ", ".join(str(chaos.kills[name]) for name in ("worker", "child", "api", "broker", "database"))
    ends = " | ".join(str(tally[name]) for name in ("succeeded", "killed", "needs", "again"))
    return f"| {NAMES[database]} | {kills} | {ends} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", nargs="*", help="sqlite or postgresql; by default both")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rows = []
    print(HEADER)
    for database in arguments.databases or NAMES:
        rows.append(trial(database, arguments.seed))
        print(rows[-1], flush=True)
    if not arguments.databases:
        publish("results/service.md", "chaos", "\n".join([HEADER, *rows]))


if __name__ == "__main__":
    main()
