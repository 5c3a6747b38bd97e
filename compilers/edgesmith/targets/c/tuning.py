"""Tunes a C bundle: chooses each layer's kernel variant by the times of its steps."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from edgesmith.errors import OptionError
from edgesmith.ir import Graph
from edgesmith.options import VARIANTS, CompileOptions
from edgesmith.report.models import RunReport
from edgesmith.runtime.protocol import Job
from edgesmith.runtime.self_test import seeded_run
from edgesmith.runtime.tuning import ROUNDS, Search, search_until
from edgesmith.targets.base import Build, Request, Target

# Trials run each layer whole on one thread, so that each has a time of its own.
_UNCONSTRAINED = {"tune": None, "ram": None, "flash": None, "threads": 1}


def tune_variants(target: Target[Any], graph: Graph, request: Request, seconds: float) -> CompileOptions:
    """Each trial is a build that gives every layer its next variant, so a few builds try them all."""
    deadline, (sizes, arrays) = time.monotonic() + seconds, seeded_run(graph, 1)
    inputs = [arrays[port.name][None] for port in graph.model_inputs if port.tensor.size]
    builds: list[tuple[Build, dict[str, int]]] = []

    def add_build(variants: dict[str, int]) -> None:
        options = request.options.model_copy(update=_UNCONSTRAINED | {"tuning": variants})
        builds.append((target.compile(graph, replace(request, options=options, whole_layers=True)), variants))

    def measure(build: Build) -> RunReport:
        job = Job(inputs, 1, repeat=None, sizes=sizes)
        if request.on:
            with target.deploy(build, request.on) as run:
                report = run(job).report
        else:
            report = target.run(build, job).report
        assert report is not None
        if report.basis != "measured":
            where = f"on {report.device}" if request.on else "here"
            raise OptionError(
                f"Tuning needs measured times, but this hardware's are {report.basis} {where}. Leave out --tune."
            )
        return report

    def record(build: Build, variants: dict[str, int]) -> None:
        # The steps of an unrolled layer share a name, and so a variant.
        totals = dict.fromkeys(searches, 0.0)
        for step in measure(build).steps[: len(build.report.steps)]:
            totals[step.name] += step.latency_ms
        for name, total in totals.items():
            searches[name].record(variants.get(name, 0), total)

    def time_trials(trials: Sequence[tuple[Search, int]]) -> None:
        chosen = dict(trials)
        add_build({name: chosen[search] for name, search in searches.items()})
        record(*builds[-1])

    add_build({})
    searches = {step.name: Search(VARIANTS) for step in builds[0][0].report.steps}
    record(*builds[0])
    search_until(deadline, list(searches.values()), time_trials)
    for build, variants in builds * (ROUNDS - 1):
        record(build, variants)
    tuning = {name: search.best for name, search in searches.items() if search.best}
    return request.options.model_copy(update={"tune": None, "tuning": tuning})
