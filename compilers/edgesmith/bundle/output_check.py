"""Runs a bundle's test vectors, and compares the outputs with those that the interpreter gave at compile time."""

import numpy as np

from edgesmith.errors import DataError
from edgesmith.ir import Array
from edgesmith.report.device import OutputCheck
from edgesmith.runtime.protocol import Job
from edgesmith.runtime.self_test import VECTORS_HEADER, read_vectors
from edgesmith.targets.base import Build, JobRunner


def check_outputs(build: Build, run: JobRunner) -> OutputCheck | None:
    if not (header := build.files.get(VECTORS_HEADER)):
        return None
    vectors = read_vectors(header, build.report)
    try:
        outputs = run(Job([array[None] for array in vectors.inputs], 1, sizes=vectors.sizes)).outputs
    except DataError:
        outputs = None
    if outputs is None or vectors.failure:
        if outputs is None and vectors.failure:
            message = "The device refuses the test vector, as the interpreter does."
            return OutputCheck(verdict="exact", values=0, differing=0, message=message)
        message = "Of the device and the interpreter, only one refuses the test vector."
        return OutputCheck(verdict="wrong", values=0, differing=0, message=message)
    filled = [y for y, port in zip(outputs, build.report.outputs, strict=True) if all(port.held.shape)]
    pairs = zip(filled, vectors.outputs, strict=True)
    errors = [differences(got[0], expected) for got, expected in pairs]
    return _judged(errors, vectors.tolerances)


def differences(got: Array, expected: Array) -> Array:
    """0 where they are equal or both NaN, and infinite where only one is NaN."""
    got, expected = got.ravel(), expected.ravel()
    if got.dtype.kind != "f":
        # Unsigned, the difference of any two 64-bit integers is exact.
        high, low = (pick(got, expected).astype(np.uint64) for pick in (np.maximum, np.minimum))
        return np.asarray(high - low, np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.nan_to_num(np.abs(got.astype(np.float64) - expected), nan=np.inf, posinf=np.inf)
    return np.where((got == expected) | (np.isnan(got) & np.isnan(expected)), 0.0, errors)


def _judged(errors: list[Array], tolerances: list[float]) -> OutputCheck:
    values, differing = sum(each.size for each in errors), sum(int(np.count_nonzero(each)) for each in errors)
    if not differing:
        message = f"All {values:,} output values of the test vector are the interpreter's, bit for bit."
        return OutputCheck(verdict="exact", values=values, differing=0, message=message)
    largest = [
        (float(each.max(initial=0)), allowed) for each, allowed in zip(errors, tolerances, strict=True)
    ]
    error, allowed = max(largest, key=lambda pair: (pair[0] > pair[1], pair[0]))
    message = (
        f"{differing:,} of {values:,} output values of the test vector differ from the interpreter's, "
        f"by up to {error:.3g}, where {allowed:.3g} is allowed."
    )
    verdict = "wrong" if error > allowed else "close"
    return OutputCheck(verdict=verdict, values=values, differing=differing, message=message)
