"""Dependent-kernel scheduling against a kernel per layer with its epilogue fused, on four networks.

    python -m benchmarks.opencl_scheduling time [--tune SECONDS] > results.json    on the default device
    python -m benchmarks.opencl_scheduling publish results.json                    on any machine
    python -m benchmarks.opencl_scheduling misses                                  needs no device

`publish` and `misses` rewrite their tables in docs/opencl-scheduling.md.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

import edgesmith
from benchmarks.opencl_gpu import EXAMPLES, NETWORKS
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.passes import prepare
from edgesmith.schedule.storage import Storages
from edgesmith.targets.opencl.arena import Arena
from edgesmith.targets.opencl.cache.replay import replay
from edgesmith.targets.opencl.context import Buffers, Context
from edgesmith.targets.opencl.hardware import PRESETS
from edgesmith.targets.opencl.target import plan_launches

PAGE = "opencl-scheduling.md"
ROUNDS = 3

# For each network: without scheduling, and with it.
Figures = list[tuple[float, float]]


def time_network(name: str, seconds: float) -> dict[str, Any]:
    """Both builds use the same schedules for their layers, and take turns. Each one's best round counts."""
    model = edgesmith.load(EXAMPLES / f"{name}.nnl")
    on = edgesmith.compile(model, "opencl", tune=seconds or None, opencl_features=[])
    off = edgesmith.compile(model, "opencl", scheduling=False, opencl_features=[])
    inputs = on.seeded_inputs()
    expected, rounds = interpret(model.graph, inputs)["scores"], []
    for _ in range(ROUNDS):
        results = [bundle.measure(inputs, None) for bundle in (off, on)]
        for result in results:
            error = np.abs(result.outputs["scores"] - expected).max() / np.ptp(expected)
            assert error < 1e-4, (name, error)
        rounds.append([result.report.latency_ms for result in results])
    return {
        "ms": np.min(rounds, axis=0).tolist(),
        "launches": [len(bundle.report.steps) for bundle in (off, on)],
        "tuned": any(launch.tuned for launch in on.report.opencl.launches),
        "device": f"{results[0].report.device}, driver {results[0].report.opencl.driver}",
    }


def table(rows: dict[str, tuple[Figures, str]]) -> str:
    """Each row has a format for its figures."""
    lines = [
        f"| | {' | '.join(NETWORKS.values())} | Mean saving |",
        "| --- |" + " --: |" * (len(NETWORKS) + 1),
    ]
    for title, (figures, form) in rows.items():
        savings = [1 - on / off for off, on in figures]
        cells = (
            f"{off:{form}} → {on:{form}} ({saving:.1%})"
            for (off, on), saving in zip(figures, savings, strict=True)
        )
        lines.append(f"| {title} | {' | '.join(cells)} | **{statistics.mean(savings):.1%}** |")
    return "\n".join(lines)


def time_table(results: dict[str, Any]) -> str:
    networks = [results[name] for name in NETWORKS]
    rows = {
        "Milliseconds": ([each["ms"] for each in networks], ".3f"),
        "Launches": ([each["launches"] for each in networks], "d"),
    }
    tuning = "tuned" if all(each["tuned"] for each in networks) else "not tuned"
    return f"{table(rows)}\n\nMeasured on {networks[0]['device']}, with schedules that were {tuning}."


def misses_table() -> str:
    rows: dict[str, Figures] = {}
    for name in NETWORKS:
        graph = prepare(edgesmith.load(EXAMPLES / f"{name}.nnl").graph)
        for preset in ("mobile", "h100"):
            # Without the device's name, no schedules that were tuned on this machine apply.
            hardware, counts = PRESETS[preset].model_copy(update={"device": ""}), []
            for scheduling in (False, True):
                context = Context(
                    graph, hardware, CompileOptions(scheduling=scheduling), Buffers(Storages(graph))
                )
                launches = plan_launches(context)
                arena = Arena(launches, context)
                tally = replay(launches, arena, PRESETS["mobile"])
                counts.append(
                    (
                        tally.misses / 1e3,
                        (tally.misses + tally.weight_misses) / 1e3,
                        len(launches),
                        arena.size / 2**20,
                    )
                )
            titles = (
                "activation misses, thousands",
                "misses with the weights', thousands",
                "launches",
                "arena, MiB",
            )
            for title, figures in list(zip(titles, zip(*counts, strict=True), strict=True))[
                : 4 if preset == "mobile" else 1
            ]:
                rows.setdefault(f"`{preset}`: {title}", []).append(figures)
    return table(
        {title: (figures, "d" if "launches" in title else ",.1f") for title, figures in rows.items()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("time", "publish", "misses"))
    parser.add_argument("results", type=Path, nargs="?")
    parser.add_argument("--tune", type=float, default=0, help="for each network; 0 keeps saved schedules")
    arguments = parser.parse_args()
    if arguments.what == "time":
        results = {name: time_network(name, arguments.tune) for name in NETWORKS}
        print(time_table(results), file=sys.stderr)
        json.dump(results, sys.stdout)
        return
    from benchmarks import timing

    text = (
        misses_table()
        if arguments.what == "misses"
        else time_table(json.loads(arguments.results.read_text()))
    )
    print(text)
    timing.publish(PAGE, "misses" if arguments.what == "misses" else "time", text)


if __name__ == "__main__":
    main()
