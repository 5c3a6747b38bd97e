"""Schemathesis against a real server, with good and bad requests for every operation. Any 5xx fails it.

python -m benchmarks.service_fuzz [EXAMPLES]
"""

import sys
import tempfile
from collections import Counter

import schemathesis

from tests.backend.calls import one_of_everything
from tests.support.fuzzing import fuzz
from tests.support.server import running_server

EXAMPLES = 40


def main(examples: int = EXAMPLES) -> None:
    # A generated request may ask for an hour of tuning.
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(folder, job_seconds=30, concurrency=1) as server,
    ):
        named = one_of_everything(server.client) | {"name": "spare"}
        # Jobs that have succeeded, so that the calls which read their results are reached.
        model = server.post("/examples/shapes_int8", params={"project_id": named["project_id"]})
        comparison = server.post(
            f"/models/{model['id']}/comparisons", json={"candidates": [{"target": "cpu"}]}
        )
        (row,) = comparison["rows"]
        server.succeeded("runs", row["run_id"])
        named |= {"model_id": model["id"], "comparison_id": comparison["id"], "run_id": row["run_id"]}
        named |= dict.fromkeys(["build_id", "other_build_id"], row["build_id"])

        schema = schemathesis.openapi.from_url(f"{server.url}/api/v1/openapi.json", timeout=120)
        try:
            statuses = Counter(fuzz(schema, server.token, named, examples))
        except Exception:
            print(server.log[-5000:])
            raise
    print(f"{statuses.total():,} requests, no 5xx. By status: {dict(sorted(statuses.items()))}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
