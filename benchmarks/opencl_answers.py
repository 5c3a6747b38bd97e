"""Checks the opencl target's answers against the reference interpreter, which other tests hold to the oracles.

    python -m benchmarks.opencl_answers [--oclgrind] [--hardware PRESET] [--seeds N] [NAME ...]

It runs every model of the corpus and of examples/ (with --oclgrind, the small ones), or with --seeds that many
graphs with random shapes and schedules. Integers must be equal, and floats within 1e-4 of their range.
"""

import argparse
import contextlib
import os
from pathlib import Path

import edgesmith
from edgesmith.bundle.ports import from_held, to_held
from edgesmith.errors import ModelError
from edgesmith.examples import list_examples
from edgesmith.ir.interpreter import interpret
from edgesmith.passes import prepare
from tests.support import opencl_models
from tests.support.layers import check
from tests.support.oracles import assert_matches

ROOT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("EDGESMITH_SHARED", ROOT.parent / "shared")) / "corpus" / "models"
# Oclgrind runs a few million instructions a second.
MOST_OCLGRIND_MACS = 3 * 10**6


def model_paths() -> list[Path]:
    corpus = [
        *MODELS.rglob("*.tflite"),
        *MODELS.rglob("*.onnx"),
        *(x.parent for x in MODELS.rglob("graph.nnef")),
    ]
    return [
        *sorted(corpus),
        *(example.path for example in list_examples()),
        *sorted(ROOT.glob("examples/*.nnl")),
    ]


def check_answers(model: edgesmith.Model, bundle: edgesmith.Bundle) -> None:
    inputs, report = bundle.seeded_inputs(), bundle.report
    held = {port.source.name: to_held(port, inputs[port.source.name][None])[0] for port in report.inputs}
    results = interpret(prepare(model.graph), held)
    expected = {p.source.name: from_held(p, results[p.source.name][None])[0] for p in report.outputs}
    assert_matches(bundle.run(inputs), expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--oclgrind", action="store_true")
    parser.add_argument("--hardware")
    parser.add_argument("--seeds", type=int, default=0)
    arguments = parser.parse_args()
    device = opencl_models.oclgrind if arguments.oclgrind else contextlib.nullcontext
    for seed in range(arguments.seeds):
        model = opencl_models.products(seed, ("float32", "int8")[seed % 2])
        with device(), opencl_models.random_schedules(seed):
            check(model, target="opencl", tolerance=1e-4, hardware=arguments.hardware)
        print(f"ok: seed {seed}", flush=True)
    for path in model_paths() * (not arguments.seeds):
        if arguments.names and not any(name in str(path) for name in arguments.names):
            continue
        try:
            model = edgesmith.load(path)
        except ModelError as error:
            print(f"not imported, for any target: {error}"[:200])
            continue
        if not arguments.oclgrind or model.graph.macs <= MOST_OCLGRIND_MACS:
            with device():
                check_answers(model, edgesmith.compile(model, "opencl", hardware=arguments.hardware))
            print(f"ok: {path.parent.name}/{path.name}", flush=True)


if __name__ == "__main__":
    main()
