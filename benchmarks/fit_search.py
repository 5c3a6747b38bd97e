"""Times `edgesmith fit` on a float keyword spotter with 500 labelled samples. It starts with an empty cache.

python -m benchmarks.fit_search
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import CORPUS, publish
from scripts.operator_table import markdown

MODEL, DATA = CORPUS / "models/onnx/kws_tf2onnx.onnx", CORPUS / "data/kws_500.npz"
COMMAND = [sys.executable, "-m", "edgesmith_cli", "fit", str(MODEL), "--data", str(DATA), "--json"]
READING = ["--mean", "83", "--scale", "0.584702909"]
BOARD = ["--latency", "20ms", "--ram", "8K", "--accuracy", "90%"]
# Nothing meets the last budget, so its search tries every part.
SEARCHES = {
    "20 ms, 8 KiB and 90%; the first, which builds Zig's libraries": BOARD,
    "20 ms, 8 KiB and 90%": BOARD,
    "1 µs; the first on the largest parts": ["--latency", "1us"],
}


def processor_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    table = []
    with tempfile.TemporaryDirectory() as cache:
        for title, limits in SEARCHES.items():
            # No search takes a build from an earlier one.
            shutil.rmtree(Path(cache, "built"), ignore_errors=True)
            used, started = processor_seconds(), time.monotonic()
            done = subprocess.run(
                [*COMMAND, *READING, *limits],
                env=os.environ | {"EDGESMITH_CACHE": cache},
                stdout=subprocess.PIPE,
                check=False,
            )
            rows = json.loads(done.stdout)["rows"]
            first = "{target} {hardware}, {precision}".format_map(rows[0])
            seconds = processor_seconds() - used, time.monotonic() - started
            table.append([title, str(len(rows)), first, *(f"{each:.0f}" for each in seconds)])
    columns = ["Budget", "Builds", "First row", "CPU seconds", "Seconds, measured"]
    publish("results/models.md", "fit", markdown(columns, table))


if __name__ == "__main__":
    main()
