"""2,000 seeded corruptions of each kind of input file. Each must give a result or a clear error.

    python -m benchmarks.corruptions [KIND ...]

Without kinds, it rewrites the table in docs/results/models.md.
"""

import multiprocessing
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks import timing
from tests.support.corruptions import KINDS, Corruptions

SEEDS = 2000
COMPILED_EVERY = 23
CPU_SECONDS = 20
MEMORY_BYTES = 12 * 2**30


def try_from(first: int, kind: str, results: Connection) -> None:
    """The timer's signal ends the process, as a crash does, so that not even native code can hang it."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    with tempfile.TemporaryDirectory() as folder:
        corruptions = Corruptions(kind, timing.CORPUS, Path(folder))
        for seed in range(first, SEEDS):
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            try:
                results.send(corruptions.outcome(seed, compiles=seed % COMPILED_EVERY == 0))
            except Exception:
                print(f"{kind}, seed {seed}: {traceback.format_exc(-2)}", flush=True)
                results.send("fault")


def outcomes(kind: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    while counts.total() < SEEDS:
        reader, writer = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.Process(target=try_from, args=(counts.total(), kind, writer))
        child.start()
        writer.close()
        try:
            while counts.total() < SEEDS:
                counts[reader.recv()] += 1
        except EOFError:
            print(f"{kind}, seed {counts.total()}: the process crashed or hung", flush=True)
            counts["fault"] += 1
        child.join()
    return counts


def main() -> None:
    lines = ["| Kind | Results | Clear errors | Crashes or hangs |", "| --- | ---: | ---: | ---: |"]
    faults = 0
    for kind in sys.argv[1:] or KINDS:
        counts = outcomes(kind)
        faults += counts["fault"]
        lines.append(f"| {kind} | {counts['result']:,} | {counts['error']:,} | {counts['fault']} |")
        print(lines[-1], flush=True)
    if not sys.argv[1:]:
        timing.publish("results/models.md", "corruptions", "\n".join(lines))
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
