"""The cpu target beside LiteRT and ONNX Runtime, on one thread.

    python -m benchmarks.cpu_speed [NAME ...]

Answers are checked against the oracles first. Without names, it rewrites the table in docs/results/cpu.md.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import edgesmith
from benchmarks import timing
from edgesmith.bundle.ports import from_held, to_held
from edgesmith.ir import Array
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.passes import CANONICAL, prepare, run_passes
from edgesmith.quantize import quantise
from edgesmith.report.models import Report
from tests.support.large_models import minilm
from tests.support.oracles import assert_matches, litert, onnx_runtime

MLPERF_TINY = ("kws_int8", "vww_int8", "resnet8_int8", "anomaly_int8")
TFLITE = (
    *MLPERF_TINY, "vww_float", "resnet8_float", "anomaly_float", "mnist_lstm_int8",
    "mobilenet_v1_025_128_uint8", "mobilenet_v2_224_uint8", "mobilenet_v2_224_int8",
)  # fmt: skip
ONNX = (
    "mnist_cntk", "cifar10_cnn", "cifar10_cnn_qdq", "cifar10_cnn_qoperator", "kws_tf2onnx", "micro_kws_float",
    "micro_kws_qdq", "yunet_n_320", "ultraface_rfb_320", "dtln_lstm",
)  # fmt: skip
NETWORKS = ("lenet", "alexnet", "mobilenet_v1", "mobilenet_v2", "resnet18", "vgg16")


@dataclass(frozen=True)
class Case:
    model: edgesmith.Model
    onnx: Path  # the source, or our own conversion of it
    tflite: Path | None = None
    inputs: dict[str, Array] | None = None


def from_corpus(name: str, folder: Path) -> Case:
    if name in ONNX:
        path = timing.CORPUS / "models/onnx" / f"{name}.onnx"
        return Case(edgesmith.load(path), path, None, portrait() if name == "yunet_n_320" else None)
    path = timing.CORPUS / "models/tflite" / f"{name}.tflite"
    return converted(edgesmith.load(path), folder, path)


def portrait() -> dict[str, Array]:
    """On noise a face detector's scores are all near 0, below the precision of the oracle's sigmoid."""
    places = np.arange(320) * 224 // 320
    photo = np.load(timing.CORPUS / "data/imagenet_photos_6.npz")["x"][0][places][:, places, ::-1]
    return {"input": np.ascontiguousarray(photo.transpose(2, 0, 1)[None], np.float32)}


def from_examples(name: str, int8: bool, folder: Path) -> Case:
    model = edgesmith.load(timing.ROOT / "examples" / f"{name}.nnl")
    if int8:
        samples = np.random.default_rng(0).random((2, *model.graph.inputs[0].source.shape), np.float32)
        options = CompileOptions(quantize="int8", ranges="minmax", bias_correction=False)
        graph, _ = quantise(run_passes(model.graph, CANONICAL), samples, options)
        model = edgesmith.Model(model.name, model.format, graph)
    return converted(model, folder)


def converted(model: edgesmith.Model, folder: Path, tflite: Path | None = None) -> Case:
    edgesmith.convert(model, folder / "model.onnx")
    return Case(model, folder / "model.onnx", tflite)


def encoder(folder: Path) -> Case:
    path, inputs = minilm()
    return Case(
        edgesmith.load(path, shapes={name: list(x.shape) for name, x in inputs.items()}), path, None, inputs
    )


SUITE: dict[str, Callable[[Path], Case]] = {
    **{name: partial(from_corpus, name) for name in (*TFLITE, *ONNX)},
    **{
        f"{name}.nnl {kind}": partial(from_examples, name, kind == "int8")
        for name in NETWORKS
        for kind in ("float32", "int8")
    },
    "minilm": encoder,
}


def expected(case: Case, report: Report, inputs: dict[str, Array]) -> dict[str, Array]:
    """ONNX Runtime rounds int8 layers its own way, so there the interpreter is the judge."""
    if case.tflite:
        return litert(case.tflite, inputs)
    if any(node.output.quant for node in case.model.graph.nodes):
        held = {port.source.name: to_held(port, inputs[port.source.name][None]) for port in report.inputs}
        results = interpret(prepare(case.model.graph), held)
        return {
            port.source.name: from_held(port, results[port.source.name][None])[0] for port in report.outputs
        }
    return onnx_runtime(case.onnx, inputs)


def measure(name: str, folder: Path) -> tuple[edgesmith.Bundle, float, dict[str, float]]:
    case = SUITE[name](folder)
    start = time.perf_counter()
    bundle = edgesmith.compile(case.model)
    seconds = time.perf_counter() - start
    inputs = case.inputs or bundle.seeded_inputs()
    assert_matches(bundle.run(inputs), expected(case, bundle.report, inputs))
    timers = {"ours": timing.bundle_timer(bundle, inputs)}
    if not case.model.graph.states:
        timers["onnx"] = timing.onnx_runtime_timer(case.onnx, inputs)
    if case.tflite:
        timers["litert"] = timing.litert_timer(case.tflite, inputs)
    return bundle, seconds, timing.side_by_side(timers)


def plot(speeds: dict[str, float]) -> None:
    figure = Figure(figsize=(7, 0.22 * len(speeds) + 1), layout="constrained")
    axes = figure.subplots()
    names = sorted(speeds, key=speeds.__getitem__)
    axes.bar_label(axes.barh(names, [speeds[name] for name in names]), fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Speed against the faster peer (measured, one thread)")
    axes.margins(x=0.08, y=0.01)
    axes.tick_params(labelsize=8)
    figure.savefig(timing.ROOT / "docs/images/speed.png", dpi=100)


def main() -> None:
    names = [
        name for name in SUITE if not sys.argv[1:] or any(name.startswith(word) for word in sys.argv[1:])
    ]
    lines = [
        "| Model | Edgesmith ms | LiteRT ms | ONNX Runtime ms | Speed against the faster |",
        "| --- | ---: | ---: | ---: | ---: |",
    ]
    speeds, against_litert = {}, []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            bundle, seconds, times = measure(name, Path(folder))
        speeds[name] = min(taken for peer, taken in times.items() if peer != "ours") / times["ours"]
        against_litert += [times["ours"] / times["litert"]] if name in MLPERF_TINY else []
        cells = [f"{times[who]:.4g}" if who in times else "" for who in ("ours", "litert", "onnx")]
        lines.append(f"| {name} | {' | '.join(cells)} | {speeds[name]:.2f} |")
        print(lines[-1], f"compiled in {seconds:.1f} s", flush=True)
    slowest = min(speeds, key=speeds.__getitem__)
    summary = f"{timing.conditions(bundle)} The geometric mean of the last column is "
    summary += f"**{statistics.geometric_mean(speeds.values()):.2f}**; the least is {speeds[slowest]:.2f} ({slowest})."
    if len(against_litert) == len(MLPERF_TINY):
        share = statistics.geometric_mean(against_litert)
        summary += f" The four MLPerf Tiny int8 models take **{share:.2f}** of LiteRT's time."
    print(summary)
    if not sys.argv[1:]:
        timing.publish("results/cpu.md", "speed", "\n".join([*lines, "", summary]))
        plot(speeds)


if __name__ == "__main__":
    main()
