"""MiniLM, compiled once for 1 to 256 tokens: its error at every length, and its time beside bundles of one length.

python -m benchmarks.ranges [THREADS...]
"""

import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import edgesmith
from benchmarks.timing import bundle_timer, conditions, side_by_side
from edgesmith.ir import Array

REPOSITORY, DIMENSION = "Xenova/all-MiniLM-L6-v2", "sequence_length"
LONGEST, FIXED = 256, (16, 256)


def tokens(length: int) -> dict[str, Array]:
    """With a quarter of them masked, as padding is."""
    ids = np.random.default_rng(length).integers(1000, 30000, (1, length))
    mask = np.arange(length)[None] < length - length // 4
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def largest_error(bundle: edgesmith.Bundle, model: Path) -> float:
    session, errors = onnxruntime.InferenceSession(model), []
    for inputs in map(tokens, range(1, LONGEST + 1)):
        (expected,), (actual,) = session.run(None, inputs), bundle.run(inputs).values()
        assert actual.shape == expected.shape
        errors.append(np.abs(actual - expected).max())
    return float(np.max(errors))


def main(thread_counts: list[int]) -> None:
    model = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    print("| Threads | Compile, s | Largest error | Tokens | Ranged, ms | Fixed, ms | Ratio |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for threads in thread_counts:
        start = time.perf_counter()
        ranged = edgesmith.compile(model, dims={DIMENSION: f"1..{LONGEST}"}, threads=threads)
        seconds, error = time.perf_counter() - start, largest_error(ranged, model)
        for length in FIXED:
            fixed = edgesmith.compile(model, dims={DIMENSION: length}, threads=threads)
            bundles = {"ranged": ranged, "fixed": fixed}
            ms = side_by_side(
                {name: bundle_timer(bundle, tokens(length)) for name, bundle in bundles.items()}
            )
            cells = f"{ms['ranged']:.2f} | {ms['fixed']:.2f} | {ms['ranged'] / ms['fixed']:.2f}"
            print(f"| {threads} | {seconds:.0f} | {error:.1e} | {length} | {cells} |", flush=True)
    print(f"\n{conditions(ranged, {'ONNX Runtime': 'onnxruntime'})} The error is over all {LONGEST} lengths.")


if __name__ == "__main__":
    main([int(text) for text in sys.argv[1:]] or [1, 2])
