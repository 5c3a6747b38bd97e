"""Records what each model compiles to, so that a change of the compiler can be checked against it.

python -m benchmarks.record OUT.json [--against EARLIER.json] [--only PATTERN] [--jobs N]

All figures are counted. With --against, it lists what changed, and fails if an integer result differs or a figure
is more than 2% worse.
"""

import argparse
import hashlib
import json
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# Calibration's sums, and so the integers, depend on the number of threads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

import edgesmith
from edgesmith.errors import EdgesmithError

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("EDGESMITH_SHARED", ROOT.parent / "shared"))
WORST_RATIO = 1.02
BUILDS = {
    "cpu": ("cpu", {}),
    "avx2": ("cpu", {"hardware": "x86-64-v3"}),
    "neon": ("cpu", {"hardware": "aarch64-dotprod"}),
    "cortex-m4": ("cpu", {"hardware": "cortex-m4"}),
    "dsp": ("dsp", {}),
    "loadable": ("dsp", {"loadable": True}),
    "tta": ("tta", {}),
    "nnapi": ("nnapi", {}),
    "opencl": ("opencl", {"hardware": "h100", "schedules": {}}),
}
# Emulating more multiply-accumulates than this, or compiling more weights for every target, takes minutes.
MOST_EMULATED_MACS = {"integer": 4 * 10**8, "float": 2 * 10**7}
MOST_WEIGHT_BYTES = 16 * 2**20


def models():
    corpus, modern = SHARED / "corpus/models", SHARED / "cases/modern"
    paths = [*corpus.glob("tflite/*"), *corpus.glob("onnx/*.onnx"), corpus / "nnef/mnist"]
    found = {path.name: (path, {}) for path in sorted([*paths, *ROOT.glob("examples/*.nnl")])}
    quantised = {"quantize": "int8", "calibration": modern / "images_96.npz"}
    return found | {
        f"{name} int8": (modern / f"{name}.onnx", quantised) for name in ("mobilenet_v3", "convnext", "vit")
    }


def digest(content):
    return hashlib.sha256(content).hexdigest()[:12]


def record(name, only):
    path, options = models()[name]
    model, found = edgesmith.load(path), {}
    is_large = sum(tensor.nbytes for tensor in model.graph.constants()) > MOST_WEIGHT_BYTES
    for build, (target, own) in BUILDS.items():
        if re.search(only, key := f"{name} {build}") and (build == "cpu" or not is_large):
            try:
                found[key] = figures(edgesmith.compile(model, target, **options, **own), build)
            except EdgesmithError as error:
                found[key] = {"refused": str(error)}
    return found


def figures(bundle, build):
    report = bundle.report
    sizes = {name: getattr(report.memory, f"{name}_bytes") for name in ("arena", "weights", "code")}
    found = {
        "files": {name: digest(content) for name, content in bundle.build.files.items()},
        "counts": sizes,
    }
    is_integer = all(np.dtype(port.held.dtype).kind != "f" for port in (*report.inputs, *report.outputs))
    is_quick = report.macs <= MOST_EMULATED_MACS["integer" if is_integer else "float"]
    if build != "opencl" and is_quick and (is_integer or build == "dsp"):
        result = bundle.measure(bundle.seeded_inputs(), 1)
        sizes |= {
            name: count for name, count in result.report.counters.items() if name in ("packets", "cycles")
        }
        if is_integer:
            found["results"] = digest(b"".join(array.tobytes() for array in result.outputs.values()))
    return found


def differences(earlier, now):
    """Each as whether it is a failure, and its text."""
    for key in (key for key in now if key in earlier):
        old, new = earlier[key], now[key]
        if "refused" in old or "refused" in new:
            if "refused" not in old or "refused" not in new:
                yield "refused" in new, f"{key}: {new.get('refused', 'no longer refused')}"
            continue
        if old.get("results") != new.get("results"):
            yield True, f"{key}: the results differ"
        for name, count in new["counts"].items():
            if (before := old["counts"].get(name, count)) != count:
                yield count > before * WORST_RATIO, f"{key}: {name} {before:,} to {count:,}"
        if changed := {name for name, _ in old["files"].items() ^ new["files"].items()} - {"manifest.json"}:
            yield False, f"{key}: other bytes in {', '.join(sorted(changed))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--only", default="", help='matches such as "kws_int8.tflite dsp"')
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    names = [
        name for name in models() if any(re.search(arguments.only, f"{name} {build}") for build in BUILDS)
    ]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        parts = pool.map(record, names, [arguments.only] * len(names))
        now = {key: value for part in parts for key, value in part.items()}
    arguments.output.write_text(json.dumps(now, indent=1))
    found = list(differences(json.loads(arguments.against.read_text()), now)) if arguments.against else []
    for is_failure, text in found:
        print(f"{'WORSE ' * is_failure}{text}")
    failures = sum(is_failure for is_failure, _ in found)
    print(f"{len(now)} builds, {len(found)} differences, {failures} of them for the worse")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
