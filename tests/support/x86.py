"""Runs bundles for x86 levels that this processor lacks, with SIMDe in place of the instructions."""

import tempfile
from pathlib import Path

import numpy as np

import edgesmith
from edgesmith.bundle.ports import from_held, to_held
from edgesmith.ir.interpreter import interpret
from edgesmith.runtime.protocol import Job, Signature
from edgesmith.runtime.runner import Runner
from edgesmith.runtime.transports import LocalProcess, Program
from edgesmith.targets import get_target
from edgesmith.targets.cpu.hardware import host_runs
from tests.support.layers import random_inputs
from tests.support.native import shell
from tests.support.oracles import assert_matches

SIMDE = Path(__file__).with_name("simde")
DEFINES = {"x86-64-v4-vnni": ["-DTEST_AVX512_VNNI"], "x86-64-v3-vnni": ["-DTEST_AVX_VNNI"]}


def check_on_any_processor(model, hardware, inputs=None, **options):
    """`inputs` may be a list, for as many runs."""
    feeds = inputs if isinstance(inputs, list) else [random_inputs(model) if inputs is None else inputs]
    level, bundle = (
        get_target("cpu").hardware(hardware).level,
        edgesmith.compile(model, hardware=hardware, **options),
    )
    is_lacking = level.startswith("x86") and not host_runs(level)
    for feed, found in zip(
        feeds, _simulated(bundle, level, feeds) if is_lacking else map(bundle.run, feeds), strict=True
    ):
        assert_matches(found, interpret(model.graph, feed), 1e-5)
    return bundle


def _simulated(bundle, level, feeds):
    report, flags = (
        bundle.report,
        ["-O0", "-w", "-fno-strict-aliasing", f"-I{SIMDE}", *DEFINES.get(level, [])],
    )
    held = [to_held(port, np.stack([feed[port.source.name] for feed in feeds])) for port in report.inputs]
    with tempfile.TemporaryDirectory() as folder:
        bundle.save(folder)
        shell("clang", *flags, "runner.c", "test_net.c", "test_weights.c", "-lm", folder=folder)
        runner = Runner(Program(Path(folder, "a.out")), Signature.of(report))
        answer = runner.run(LocalProcess(), Job(held, len(feeds), repeat=0))
    outputs = {
        port.source.name: from_held(port, x) for port, x in zip(report.outputs, answer.outputs, strict=True)
    }
    return [{name: x[at] for name, x in outputs.items()} for at in range(len(feeds))]
