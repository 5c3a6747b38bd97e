"""SmolLM2-135M on an OpenCL device: tokens a second for a prompt and for the steps after it.

    python -m benchmarks.opencl_decoder [--weights int4] [--cache float16] [--chunk 256] [--steps] [--bandwidth]

Each figure is the best of three generations by the bundle's own C loop, sampling included.
"""

import argparse
import collections
import itertools
import time

import numpy as np

import edgesmith
from benchmarks.smollm2 import smollm2
from edgesmith.bundle import Bundle
from edgesmith.ir.ops.packed import Activations
from tests.support.layers import Layers
from tests.support.packed import random_weights

# Tokens in a prompt, and after it.
CASES = [(16, 128), (512, 128), (1792, 128)]
MOST_PAST = 2047
ROUNDS = 3


def print_speeds(bundle: Bundle) -> None:
    print("| Prompt | New | Prompt, tokens a second | New, tokens a second |\n| --: | --: | --: | --: |")
    for count, new in CASES:
        prompt = np.random.default_rng(0).integers(100, 40_000, count).tolist()
        reports = [bundle.generate(tokens=prompt, max_tokens=new, stop_tokens=[]) for _ in range(ROUNDS)]
        prefill = max(each.prefill_tokens_per_second or 0 for each in reports)
        decode = max(each.decode_tokens_per_second or 0 for each in reports)
        print(f"| {count} | {new} | {prefill:,.0f} | {decode:,.0f} |", flush=True)
    print(f"\nMeasured on {reports[0].device}.")


def print_steps(bundle: Bundle, chunk: int) -> None:
    """By the device's events: of a whole chunk, and then of one token."""
    for past, count in ((0, chunk), (chunk, 1)):
        given = {
            "input_ids": np.full((1, count), 100),
            "attention_mask": np.ones((1, past + count), np.int64),
            "position_ids": np.arange(past, past + count)[None],
        }
        report, times = bundle.measure(given, repeat=10).report, collections.defaultdict(list)
        for step, launch in zip(report.steps, bundle.report.opencl.launches, strict=False):
            times[f"{step.op}: {launch.family}, at most {launch.work_groups} groups"].append(step.latency_ms)
        print(f"\n{count} tokens after {past}: {report.latency_ms:.3f} ms")
        for kind, taken in times.items():
            print(f"{len(taken):4} x {1e3 * np.mean(taken):7.1f} µs  {kind}")


def print_bandwidth() -> None:
    """Of steps through matrices that are too large for a cache, at a 7B model's sizes."""
    for bits, activations in itertools.product((4, 8), (Activations.BLOCKS, Activations.FLOAT)):
        b = Layers(0, "float32")
        x = b.feed(1, 4096)
        for _ in range(3):
            for rows, depth in ((14336, 4096), (4096, 14336)):
                x = b.packed_dense(x, random_weights(b.random, rows, depth, bits), None, activations)
        bundle = edgesmith.compile(b.model(x), "opencl")
        taken, size = (
            bundle.measure(bundle.seeded_inputs()).report.latency_ms,
            bundle.report.memory.weights_bytes,
        )
        print(
            f"int{bits}, activations as {activations}: {size / 1e6:.0f} MB at {size / taken / 1e6:,.0f} GB/s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="int4", choices=["int4", "int8", "float"])
    parser.add_argument("--cache", default="float32")
    parser.add_argument("--chunk", type=int, default=256, help="The most tokens in one run.")
    parser.add_argument("--steps", action="store_true", help="Also time each kind of kernel.")
    parser.add_argument("--bandwidth", action="store_true", help="Time large seeded matrices instead.")
    given = parser.parse_args()
    if given.bandwidth:
        print_bandwidth()
        return
    start = time.monotonic()
    bundle = edgesmith.compile(
        smollm2(),
        "opencl",
        dims={"sequence_length": f"1..{given.chunk}", "past_sequence_length": f"0..{MOST_PAST}"},
        state={"past_key_values.*": "present.*"},
        weights=None if given.weights == "float" else given.weights,
        cache=given.cache,
    )
    memory = bundle.report.memory
    print(
        f"Compiled in {time.monotonic() - start:.0f} s: {memory.weights_bytes / 1e6:.1f} MB of weights, an arena of "
        f"{memory.arena_bytes / 1e6:.1f} MB and {len(bundle.report.steps)} kernels.\n"
    )
    print_speeds(bundle)
    if given.steps:
        print_steps(bundle, given.chunk)


if __name__ == "__main__":
    main()
