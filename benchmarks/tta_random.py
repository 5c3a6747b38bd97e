"""Checks seeded networks on seeded TTA machines against the interpreter.

python -m benchmarks.tta_random [FIRST STOP]
"""

import sys

from tests.support.layers import check
from tests.support.tta_random import random_machine, random_network


def main(first: int = 0, stop: int = 40) -> None:
    for seed in range(first, stop):
        model = random_network(seed, "int16" if seed % 4 == 3 else "int8")
        hardware = random_machine(seed, model, slack=1 if seed % 5 == 0 else None)
        print(f"seed {seed}: {hardware['lanes']} lanes, {hardware['buses']} buses", end="", flush=True)
        report = check(model, target="tta", hardware=hardware, partitioner="greedy").report
        assert [partition.device for partition in report.partitions] == ["tta"], report.partitions
        print(f", {sum(layer.pages for layer in report.tta.layers)} pages: exact")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
