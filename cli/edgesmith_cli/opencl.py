"""The opencl target's flags for scheduling and OpenCL 2.0, their summaries, and the device's self-test."""

import re
from collections import Counter
from typing import Annotated

import typer

from edgesmith.report.opencl import OpenClBuild, OpenClRun
from edgesmith_cli.output import print_json, print_table, say

Scheduling = Annotated[
    bool, typer.Option(help="opencl: fuse, interleave and order kernels that depend on each other.")
]
SimulateCache = Annotated[
    bool, typer.Option("--simulate-cache", help="opencl: count cache misses, with and without scheduling.")
]
Features = Annotated[
    list[str] | None,
    typer.Option(metavar="svm,pipes,enqueue|none", help="By default, those that --tune found faster."),
]
SelfTest = Annotated[
    bool, typer.Option("--opencl", help="Try an OpenCL device's 2.0 features, native and lowered.")
]
TestedDevice = Annotated[str | None, typer.Option(metavar="N|NAME", help="The device for --opencl.")]


def features_option(given: list[str] | None) -> list[str] | None:
    if given is None:
        return None
    names = re.findall(r"[^\s,;+]+", " ".join(given).lower())
    return [] if names == ["none"] else names


def run_self_test(device: str | None, as_json: bool) -> None:
    """Ends with status 1 if a sample fails."""
    # Targets are imported on demand, so that other commands start sooner.
    from edgesmith.targets.opencl.samples import self_test

    result = self_test(device)
    if as_json:
        print_json(result)
    else:
        say(f"{result.device} ({result.platform}, driver {result.driver})")
        rows = ([each.name, each.feature, each.native, each.lowered] for each in result.samples)
        print_table(["Sample", "Feature", "Native", "Lowered to 1.2"], rows)
        for sample in result.samples:
            for error in sample.errors:
                say(f"{sample.name} failed, {error}")
    if not result.passed:
        raise typer.Exit(1)


def print_build(build: OpenClBuild) -> None:
    if choices := Counter(dependence.choice for dependence in build.dependences):
        say("Pairs of layers: " + "; ".join(f"{count} {choice}" for choice, count in choices.most_common()))
    if cache := build.cache:
        without = (
            "" if cache.baseline_misses is None else f", against {cache.baseline_misses:,} without scheduling"
        )
        say(
            f"{cache.misses:,} misses of activations in a simulated cache of {cache.cache_bytes:,} bytes{without}"
        )


def print_run(run: OpenClRun) -> None:
    say("OpenCL 2.0: " + ", ".join(f"{use.feature} {use.mode}" for use in run.features))
