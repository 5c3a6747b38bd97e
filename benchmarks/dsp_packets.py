"""Counts the dsp target's packets beside our NEON build's instructions, and sizes of cpu bundles.

python -m benchmarks.dsp_packets [NAME ...]

The name `sizes` rewrites its table in docs/results/cpu.md; without names, that of docs/results/dsp.md is
rewritten too. Every dsp build's outputs must equal those of the NEON build and, for a TFLite file, of
LiteRT's reference kernels.
"""

import sys
from itertools import chain

import numpy as np

import edgesmith
from benchmarks.instructions import executed
from benchmarks.timing import CORPUS, ROOT, publish
from edgesmith.options import CompileOptions
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.quantize import quantise
from tests.support.oracles import assert_matches, litert

RESNET = "resnet18_int8"
MODELS = (
    "anomaly_int8",
    "kws_int8",
    "resnet8_int8",
    "vww_int8",
    "mobilenet_v1_025_128_uint8",
    "mobilenet_v2_224_int8",
    "mobilenet_v2_224_uint8",
    RESNET,
)
COLUMNS = (
    "Model",
    "Packets at -O0",
    "Packets",
    "MACs a packet",
    "NEON instructions",
    "For each packet",
    "Estimated ms",
    "Estimated µJ",
)
PRESETS = ("aarch64", "aarch64-dotprod", "cortex-m4", "cortex-m7", "cortex-m55", "rv32imc")
SIZE_COLUMNS = (
    "Preset",
    "Code, bytes",
    "Weights, bytes",
    "Stack, bytes",
    "Instructions, counted",
    "Cycles, estimated",
)


def tflite(name):
    return CORPUS / "models" / "tflite" / f"{name}.tflite"


def resnet18():
    model = edgesmith.load(ROOT / "examples" / "resnet18.nnl")
    samples = np.random.default_rng(0).random((2, *model.graph.inputs[0].source.shape), np.float32)
    options = CompileOptions(quantize="int8", ranges="minmax", bias_correction=False)
    graph, _ = quantise(run_passes(model.graph, CANONICAL), samples, options)
    return edgesmith.Model(model.name, model.format, graph)


def plain_packets(model, inputs, expected):
    result = edgesmith.compile(model, target="dsp", optimize=False).measure(inputs)
    assert_matches(result.outputs, expected, 0)
    return result.report.counters["packets"]


def row(name):
    model = resnet18() if name == RESNET else edgesmith.load(tflite(name))
    bundle = edgesmith.compile(model, target="dsp")
    neon = edgesmith.compile(model, target="cpu", hardware="aarch64-dotprod")
    inputs = bundle.seeded_inputs()
    result = bundle.measure(inputs)
    assert_matches(result.outputs, neon.run(inputs), 0)
    plain = "-"  # ResNet-18 would take minutes
    if name != RESNET:
        assert_matches(result.outputs, litert(tflite(name), inputs))
        plain = f"{plain_packets(model, inputs, result.outputs):,}"
    run, instructions = result.report, executed(neon)
    packets = run.counters["packets"]
    return (
        name,
        plain,
        f"{packets:,}",
        f"{bundle.report.macs / packets:.0f}",
        f"{instructions:,}",
        f"{instructions / packets:.1f}",
        f"{run.latency_ms:.3f}",
        f"{run.energy_uj:,.0f}",
    )


def size_row(preset):
    bundle = edgesmith.compile(tflite("kws_int8"), target="cpu", hardware=preset)
    memory, cycles = bundle.report.memory, sum(step.estimated_cycles for step in bundle.report.steps)
    figures = memory.code_bytes, memory.weights_bytes, memory.stack_bytes, executed(bundle), cycles
    return f"`{preset}`", *(f"{figure:,}" for figure in figures)


def table(columns, rows):
    """Prints each row as it is counted, and gives the whole text."""
    lines = []
    for cells in chain([columns, ["---", *["---:"] * (len(columns) - 1)]], rows):
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def main(names):
    if models := [name for name in names if name != "sizes"]:
        text = table(COLUMNS, map(row, models))
        if tuple(models) == MODELS:
            publish("results/dsp.md", "packets", text)
    if "sizes" in names:
        publish("results/cpu.md", "sizes", table(SIZE_COLUMNS, map(size_row, PRESETS)))


if __name__ == "__main__":
    main(sys.argv[1:] or [*MODELS, "sizes"])
