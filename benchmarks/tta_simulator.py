"""The simulator's speed on tta64, and the scheduler's answers on seeded machines and programs.

python -m benchmarks.tta_simulator [--seeds N]
"""

import argparse
import platform
import resource
import sys
import time

import numpy as np

import edgesmith
from benchmarks.timing import CORPUS, publish
from tests.compilers.targets.tta.programs import check_seed

MODELS = ("kws_int8", "vww_int8", "resnet8_int8")
LEAST_CYCLES_PER_SECOND = 2e6
TIMED_CYCLES = 10**7


def runner_seconds(bundle: edgesmith.Bundle, samples: int) -> float:
    """A run whose cycles are counted is not repeated, so it gets many samples."""

    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    inputs = {name: np.stack([array] * samples) for name, array in bundle.seeded_inputs().items()}
    before = children()
    bundle.run(inputs)
    return children() - before


def cycles_per_second(model: str) -> float:
    """The runner's start-up counts against it."""
    bundle = edgesmith.compile(edgesmith.load(CORPUS / "models" / "tflite" / f"{model}.tflite"), target="tta")
    cycles = bundle.measure(bundle.seeded_inputs(), 1).report.counters["cycles"]
    samples = TIMED_CYCLES // cycles
    return cycles * samples / runner_seconds(bundle, samples)


def check_scheduler(seeds: int) -> str:
    start = time.process_time()
    programs = []
    for seed in range(seeds):
        try:
            programs.append(check_seed(seed))
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
    instructions = sum(len(program.instructions) for program in programs)
    loops = sum(len(program.loops) for program in programs)
    return (
        f"{seeds} seeded programs, each on a seeded machine of 1 to 8 buses, give the answers of a sequential "
        f"evaluation: {instructions:,} instructions and {loops} pipelined loops, scheduled, assembled and run in "
        f"{time.process_time() - start:.0f} s of CPU time."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300)
    seeds = parser.parse_args().seeds
    speeds = {model: cycles_per_second(model) for model in MODELS}
    lines = [
        "| Model on `tta64` | Million cycles a second |",
        "| --- | ---: |",
        *(f"| `{model}` | {speed / 1e6:.1f} |" for model, speed in speeds.items()),
        "",
        f"Measured as the CPU time of each bundle's runner over {TIMED_CYCLES:,} cycles, "
        f"on one {platform.machine()} core.",
        "",
        check_scheduler(seeds),
    ]
    print("\n".join(lines))
    publish("results/tta.md", "figures", "\n".join(lines))
    if min(speeds.values()) < LEAST_CYCLES_PER_SECOND:
        sys.exit(f"The simulator is slower than {LEAST_CYCLES_PER_SECOND:,.0f} cycles a second.")


if __name__ == "__main__":
    main()
