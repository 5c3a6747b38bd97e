"""Runs seeded random graphs on every target, against ONNX Runtime and LiteRT. The tests run the first of them.

python -m benchmarks.differential [--graphs 20000] [--only PATTERN] [--first BATCH] [--jobs N]
"""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.support.differential.trials import SETUPS, trial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--graphs", type=int, default=20_000, help="in all, with as many batches for each setup"
    )
    parser.add_argument("--only", default="", help=f"of the setups: {', '.join(SETUPS)}")
    parser.add_argument("--first", type=int, default=0, help="the batch to start at")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    names = [name for name in SETUPS if re.search(arguments.only, name)]
    rounds = -(-arguments.graphs // sum(SETUPS[name].graphs for name in names))
    batches = [(name, arguments.first + number) for number in range(rounds) for name in names]
    counts, wrong = Counter(), 0
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for (name, number), (count, faults) in zip(
            batches, pool.map(trial, *zip(*batches, strict=True)), strict=True
        ):
            counts[SETUPS[name].target] += count
            wrong += len(faults)
            for fault in faults:
                print(fault, flush=True)
            if name == names[-1]:
                print(f"Batch {number}: {counts.total():,} graphs so far", file=sys.stderr, flush=True)
    print(f"{counts.total():,} graphs, {wrong} wrong (counted): {dict(counts)}")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
