"""A small int8 network for an accelerator, and a board's log of a bundle's self-test."""

import edgesmith
from edgesmith.ir import Window
from tests.support.layers import Layers


def offloaded_bundle(target):
    """Three convolutions in one partition. The second has most of the work."""
    b = Layers(0, "int8")
    x = b.feed(1, 8, 8, 4)
    for channels, size in ((8, 1), (8, 3), (4, 1)):
        x = b.conv(x, channels, Window.of([size, size]).padded_same([8, 8]))
    return edgesmith.compile(b.model(x), target, partitioner="greedy")


def board_log(self_test_id, run_ms, step_ms):
    """`step_ms` has a time for each step in C, where a partition is one."""
    lines = [f"begin {self_test_id}", "hz 10000", f"run {round(10 * run_ms)}"]
    lines += [*(f"step {round(10 * each)}" for each in step_ms), "end passed"]
    return "".join(f"edgesmith {line}\n" for line in lines)
