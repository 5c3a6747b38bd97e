"""Counts what `--quantize auto` reaches, on the models that lose most in int8.

python -m benchmarks.mixed_precision
"""

import time

import numpy as np

import edgesmith
from benchmarks.quantisation_cases import TUNED, pooled
from benchmarks.quantisation_peer import Result, peer
from benchmarks.timing import publish
from scripts.operator_table import markdown

MODELS = "mobilenet_v3", "vit_s", "minilm"
COLUMNS = ["Model", "Changed", "SNR, dB", "Cosine", "MACs in int8, int16", "Weights, MB", "CPU seconds"]


def row(name: str) -> list[str]:
    case = TUNED[name]()
    expected, _ = peer(name, case)
    model, start = case.load(), time.process_time()
    bundle = edgesmith.compile(model, quantize="auto", calibration=case.calibration)
    seconds, report = time.process_time() - start, bundle.report
    actual = next(iter(bundle.run(case.judged).values()))
    result = Result.of("", case, expected, actual, seconds)
    a, b = (pooled(each, case.judged) for each in (expected, actual))
    counted = report.quantisation
    macs = counted.int8_macs + counted.float_macs
    wide = sum(layer.macs for layer in counted.raised if layer.dtype == "int16")
    return [
        name,
        f"{result.changed} of {len(expected)}",
        f"{result.snr_db:.1f}",
        f"{np.mean(np.sum(a * b, axis=1)):.4f}",
        f"{(counted.int8_macs - wide) / macs:.0%}, {wide / macs:.0%}",
        f"{report.memory.weights_bytes / 1e6:.1f}",
        f"{seconds:.0f}",
    ]


if __name__ == "__main__":
    publish("results/models.md", "auto", markdown(COLUMNS, [row(name) for name in MODELS]))
