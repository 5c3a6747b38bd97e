"""Every target builds and runs in the jobs' sandbox, and gives what it gives outside.

python -m benchmarks.service_sandbox [TARGET[:PRESET] ...]
"""

import sys
import tempfile

import numpy as np

import edgesmith
from edgesmith.examples import list_examples
from edgesmith.targets import target_names
from tests.support.server import running_server
from tests.workers.calls import arrays, build

EXAMPLE = next(example for example in list_examples() if example.name == "residual_int8")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running_server(folder, sandbox="required") as server:
        model = server.post(f"/examples/{EXAMPLE.name}")
        for choice in sys.argv[1:] or target_names():
            target, _, preset = choice.partition(":")
            options = {"hardware": preset} if preset else {}
            built = build(server, model, target, **options)
            run = server.succeeded(
                "runs", server.post(f"/builds/{built['id']}/runs", json={"repeat": 1})["id"]
            )
            outside = edgesmith.compile(EXAMPLE.path, target=target, **options).run(
                arrays(server, run, "inputs")
            )
            np.testing.assert_equal(arrays(server, run, "outputs"), outside)
            print(f"{choice}: the same outputs, on {run['report']['device']}", flush=True)
        assert "could not be filled" not in server.log, server.log


if __name__ == "__main__":
    main()
