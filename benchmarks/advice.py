"""Follows each piece of advice, and compares the gain that it promised with the gain that it gave.

python -m benchmarks.advice [WORD ...]     only the cases whose names have one of the words

Time is a run's own: from counted instructions, packets or cycles under an emulator, measured on `native`, and
estimated on nnapi, where the comparison therefore shows only that the advice agrees with the partitioner.
"""

import math
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import edgesmith
from benchmarks.record import SHARED
from benchmarks.timing import publishing
from edgesmith import api
from edgesmith.errors import FidelityWarning
from edgesmith.report.advice import Change
from edgesmith.report.limits import flash_bytes, ram_bytes
from scripts.operator_table import markdown

_CALIBRATION_SAMPLES = 4
MODELS = {
    "kws": "corpus/models/onnx/kws_tf2onnx.onnx",
    "cifar": "corpus/models/onnx/cifar10_cnn.onnx",
    "resnet8": "corpus/models/tflite/resnet8_float.tflite",
    "vww": "corpus/models/tflite/vww_float.tflite",
    "anomaly": "corpus/models/tflite/anomaly_float.tflite",
    "vww_int8": "corpus/models/tflite/vww_int8.tflite",
    "kws_int8": "corpus/models/tflite/kws_int8.tflite",
    "imu": "cases/sensors/imu.onnx",
    "imu_lstm": "cases/sensors/imu_lstm.onnx",
    "vit": "cases/modern/vit.onnx",
}


class Case(NamedTuple):
    model: str
    target: str
    options: dict[str, Any]

    def __str__(self) -> str:
        return " ".join([self.model, self.target, *(f"{key}={value}" for key, value in self.options.items())])


def _cases(target: str, models: str, **options: Any) -> list[Case]:
    return [Case(model, target, options) for model in models.split()]


CASES = [
    *_cases("cpu", "kws anomaly vww_int8", hardware="cortex-m4"),
    *_cases("cpu", "resnet8", hardware="cortex-m55"),
    *_cases("cpu", "imu imu_lstm", hardware="cortex-m0plus"),
    *_cases("cpu", "imu imu_lstm", hardware="cortex-m4"),
    *_cases("cpu", "resnet8", hardware="cortex-m55", quantize="int16"),
    *_cases("cpu", "kws_int8", hardware="cortex-m4", optimize=False),
    *_cases("cpu", "kws_int8", hardware="cortex-m4", ram=9_000),
    *_cases("cpu", "cifar"),
    *_cases("dsp", "kws resnet8 imu_lstm vww_int8"),
    *_cases("dsp", "imu", quantize="int8"),
    *_cases("tta", "kws anomaly resnet8 imu_lstm"),
    *_cases("nnapi", "vww vit"),
    *_cases("nnapi", "kws_int8", hardware="api27"),
    *_cases("opencl", "anomaly", hardware="cpu"),
]


def build(case: Case, **changed: Any) -> edgesmith.Bundle:
    """Calibrated on noise, since neither time nor size depends on the ranges.

    Noise cannot tell `auto` which layers to widen, so int8 stands for it, as in the promise.
    """
    model, options = edgesmith.load(SHARED / MODELS[case.model]), case.options | changed
    if options.get("quantize"):
        options["quantize"] = options["quantize"].replace("auto", "int8")
        random = np.random.default_rng(0)
        options["calibration"] = {
            port.name: random.random((_CALIBRATION_SAMPLES, *port.source.shape), np.float32)
            for port in model.graph.inputs
        }
    with warnings.catch_warnings(action="ignore", category=FidelityWarning):
        return edgesmith.compile(model, case.target, **options)


def figure(bundle: edgesmith.Bundle, name: str) -> float:
    if name == "time":
        return bundle.measure(bundle.seeded_inputs()).report.latency_ms
    return {"ram": ram_bytes, "flash": flash_bytes}[name](bundle.report)


def followed(case: Case, before: edgesmith.Bundle, change: Change) -> Iterator[tuple[str, float, float]]:
    """Each figure that the change has a gain for, with the promised and the real factor."""
    after = build(case, **change.options)
    for name in ("time", "ram", "flash"):
        if promised := getattr(change.gain, name):
            yield name, promised, figure(before, name) / figure(after, name)


def main(words: list[str]) -> None:
    errors: dict[str, list[float]] = {}
    advising: list[float] = []

    def timed(*arguments: Any, advise: Any = api.with_advice) -> Any:
        start = time.process_time()
        report = advise(*arguments)
        advising.append(time.process_time() - start)
        return report

    print("| Build | Change | Figure | Promised | Real |\n| --- | --- | --- | ---: | ---: |")
    for case in (case for case in CASES if not words or any(word in str(case) for word in words)):
        with mock.patch.object(api, "with_advice", timed):
            before = build(case)
        assert before.report.advice
        for change in before.report.advice.changes:
            for name, promised, real in followed(case, before, change):
                print(f"| {case} | {change.flags} | {name} | {promised:.2f} | {real:.2f} |", flush=True)
                errors.setdefault(name, []).append(math.exp(abs(math.log(promised / real))) - 1)
    rows = (
        [name, str(len(found)), f"{statistics.median(found):.0%}", f"{max(found):.0%}"]
        for name, found in errors.items()
    )
    with publishing("results/models.md", "advice"):
        print(markdown(["Figure", "Promises", "Median error", "Worst"], rows))
    median, worst = 1e3 * statistics.median(advising), 1e3 * max(advising)
    print(f"Advising took {median:.0f} ms of CPU time at the median and {worst:.0f} ms at worst")


if __name__ == "__main__":
    main(sys.argv[1:])
