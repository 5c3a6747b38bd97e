"""The cpu's float attention alone: an encoder's, a prompt's and a step's. A step's cache stays in the processor's.

python -m benchmarks.attention [--threads N]
"""

import argparse

import numpy as np

import edgesmith
from edgesmith.ir import Builder, Port, ops
from edgesmith.ir.cache_encoding import CacheEncoding
from edgesmith.ir.ops.attention import Heads

DEPTH = 64
# Heads of Q, heads of K and V, queries, keys, and whether it is causal.
CASES = {
    "Whisper-tiny's encoder": (6, 6, 1500, 1500, False),
    "Whisper-tiny's cross attention": (6, 6, 1, 1500, False),
    "SmolLM2, 64 tokens of a prompt": (9, 3, 64, 512, True),
    "SmolLM2, a step": (9, 3, 1, 512, True),
}


def measure(case: tuple[int, int, int, int, bool], encoding: CacheEncoding, threads: int) -> str:
    heads, shared, queries, keys, causal = case
    random, b = np.random.default_rng(0), Builder()
    inputs = {"q": random.standard_normal((1, queries, heads * DEPTH), np.float32)}
    inputs |= {
        x: encoding.entries_of(random.standard_normal((1, shared, keys, DEPTH), np.float32)) for x in "kv"
    }
    stored = Heads(shared, DEPTH, 0, encoding.width(DEPTH))
    op = ops.Attention(
        Heads.packed(heads, DEPTH), stored, stored, DEPTH**-0.5, causal=causal, encoding=encoding
    )
    y = b.add(op, *(b.input(name, x.shape, x.dtype) for name, x in inputs.items()))
    bundle = edgesmith.compile(
        edgesmith.Model("attention", "ir", b.finish([Port.of("y", y)])), threads=threads
    )
    taken = bundle.measure(inputs, 20).report.latency_ms
    macs = heads * int(op.visible(queries, keys).sum()) * 2 * DEPTH
    return f"{taken:.3g} ms, {macs / taken / 1e6:.1f} GMAC/s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    for name, case in CASES.items():
        is_encoder = case[2] == case[3]
        for encoding in [CacheEncoding.FLOAT32] if is_encoder else CacheEncoding:
            print(f"{name}, {encoding}: {measure(case, encoding, threads)}", flush=True)


if __name__ == "__main__":
    main()
