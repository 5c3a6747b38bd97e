"""The opencl target on an NVIDIA GPU: four networks beside PyTorch with cuDNN, and two SVMs beside -O0.

    python -m benchmarks.opencl_gpu [--tune SECONDS] [--only networks|svms] > results.json
    python -m benchmarks.opencl_gpu --publish results.json

The first needs torch, torchvision and skl2onnx, and checks every answer. The second rewrites the tables in
docs/results/opencl.md and docs/results/svm.md, and may run on another machine.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import edgesmith
from edgesmith.ir.interpreter import interpret
from edgesmith.targets.opencl import target

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
NETWORKS = {"mobilenet_v2": "MobileNetV2", "resnet18": "ResNet-18", "alexnet": "AlexNet", "vgg16": "VGG-16"}
PEERS = {"eager": "Eager", "graph": "CUDA graph", "folded": "CUDA graph, batch norm folded"}
RUNS = 200


def median_ms(call: Callable[[], object]) -> float:
    """Like our own runner: by the host's clock, until the device has finished, with the input already on it."""
    import torch

    times = []
    for _ in range(RUNS + 50):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[50:])


def time_peer(name: str) -> dict[str, float]:
    import torch
    import torchvision
    from torch.fx.experimental.optimization import fuse

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    model, x = torchvision.models.get_model(name).eval().cuda(), torch.rand(1, 3, 224, 224).cuda()
    folded = fuse(model)
    with torch.inference_mode():
        times = {"eager": median_ms(lambda: model(x))}
        for key, network in (("graph", model), ("folded", folded)):
            network(x)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                network(x)
            times[key] = median_ms(graph.replay)
    return times


def time_network(name: str, seconds: float) -> dict[str, Any]:
    model = edgesmith.load(EXAMPLES / f"{name}.nnl")
    bundles = {"untuned": edgesmith.compile(model, "opencl", schedules={})}
    bundles["tuned"] = edgesmith.compile(model, "opencl", tune=seconds or None)
    inputs = bundles["tuned"].seeded_inputs()
    expected, found = interpret(model.graph, inputs)["scores"], {}
    for key, bundle in bundles.items():
        result = bundle.measure(inputs, RUNS)
        error = float(np.abs(result.outputs["scores"] - expected).max() / np.ptp(expected))
        assert error < 1e-4, (name, key, error)
        steps = zip(result.report.steps, bundle.report.opencl.launches, strict=False)
        found[key] = result.report.latency_ms
        found[f"{key} detail"] = {
            "error": error,
            "kernel_ms": result.report.opencl.kernel_ms,
            "steps": [[step.name, launch.family, launch.schedule, step.latency_ms] for step, launch in steps],
        }
    found["device"] = f"{result.report.device}, driver {result.report.opencl.driver}"
    return found | time_peer(name)


def time_svm(classes: int) -> dict[str, list[float]]:
    """For each build: its launches, kernel time and whole time, in microseconds."""
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    from tests.support.pipelines import digits, fitted

    with tempfile.TemporaryDirectory() as folder:
        model = fitted(Path(folder) / "svm.onnx", digits(classes), StandardScaler(), SVC(), zipmap=False)
        bundles = {"`-O0`": edgesmith.compile(model.path, "opencl", optimize=False)}
        with mock.patch.object(target, "chained", lambda kernels, context: kernels):
            bundles["Fused layers and tiled products"] = edgesmith.compile(model.path, "opencl")
        bundles["One work-group, in local memory: the tuned build"] = edgesmith.compile(model.path, "opencl")
    found = {}
    for title, bundle in bundles.items():
        result = bundle.measure({"X": model.x}, RUNS)
        np.testing.assert_array_equal(result.outputs["label"].ravel(), model.estimator.predict(model.x))
        report = result.report
        found[title] = [len(report.steps), 1e3 * report.opencl.kernel_ms, 1e3 * report.latency_ms]
    return found


def network_table(results: dict[str, Any]) -> str:
    networks = [results["networks"][name] for name in NETWORKS]
    lines = [
        f"| | {' | '.join(NETWORKS.values())} | Geometric mean |",
        "| --- |" + " --: |" * (len(NETWORKS) + 1),
    ]
    for key, title in {"untuned": "Edgesmith, untuned", "tuned": "Edgesmith, tuned", **PEERS}.items():
        lines.append(f"| {title}, ms | {' | '.join(f'{each[key]:.3f}' for each in networks)} | |")
    for ours, peer in (("untuned", "eager"), *(("tuned", peer) for peer in PEERS)):
        ratios = [each[peer] / each[ours] for each in networks]
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios)
        title = f"{ours.capitalize()} speed against: {PEERS[peer]}"
        lines.append(f"| {title} | {cells} | **{statistics.geometric_mean(ratios):.2f}** |")
    error = max(each[f"{key} detail"]["error"] for each in networks for key in ("untuned", "tuned"))
    tuned = f"Tuned with `--tune {results['tune']:g}`." if results["tune"] else "Tuned beforehand."
    about = f"Measured on {networks[0]['device']}; {results['peer']}. {tuned}"
    return "\n".join([*lines, "", f"{about} The largest error is {error:.0e} of the scores' range."])


def svm_table(results: dict[str, Any]) -> str:
    svms = results["svms"]
    headings = " | ".join(f"{n} classes, launches | Kernel µs | Speed-up | Whole µs" for n in svms)
    lines = [f"| | {headings} |", "| --- |" + " --: |" * 4 * len(svms)]
    for title in next(iter(svms.values())):
        cells = [
            f"{launches} | {kernel:.1f} | {each['`-O0`'][1] / kernel:.1f} | {whole:.1f}"
            for each in svms.values()
            for launches, kernel, whole in [each[title]]
        ]
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", type=float, default=30, help="for each network; 0 keeps saved schedules")
    parser.add_argument("--only", choices=("networks", "svms"))
    parser.add_argument("--publish", type=Path)
    arguments = parser.parse_args()
    if arguments.publish:
        from benchmarks import timing

        results = json.loads(arguments.publish.read_text())
        if "networks" in results:
            timing.publish("results/opencl.md", "gpu", network_table(results))
        if "svms" in results:
            timing.publish("results/svm.md", "opencl", svm_table(results))
        return
    results: dict[str, Any] = {"tune": arguments.tune}
    if arguments.only != "networks":
        results["svms"] = {classes: time_svm(classes) for classes in (4, 7)}
        print(svm_table(results), file=sys.stderr)
    if arguments.only != "svms":
        import torch

        results["peer"] = f"PyTorch {torch.__version__} with cuDNN {torch.backends.cudnn.version()}"
        results["networks"] = {name: time_network(name, arguments.tune) for name in NETWORKS}
        print(network_table(results), file=sys.stderr)
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
