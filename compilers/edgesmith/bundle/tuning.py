"""Chooses each kernel's variant by measurement, where the cost model's first choice may not be the fastest."""

import time
from collections.abc import Callable

from edgesmith.bundle.bundle import Bundle
from edgesmith.errors import OptionError
from edgesmith.options import VARIANTS

ROUNDS = 3
# A variant must take at most this share of the first choice's time, so that noise changes nothing.
CLEAR_GAIN = 0.97


def tune(build: Callable[[dict[str, int]], Bundle], seconds: float) -> dict[str, int]:
    """Each layer's fastest variant, where that beats the default. `build` compiles with the given variants.

    Each trial gives every layer its next variant, so a few builds try them all. No trial starts after
    the time is up, but one is always made.
    """
    deadline = time.monotonic() + seconds
    trials = [build({})]
    inputs = trials[0].seeded_inputs()
    if (basis := trials[0].measure(inputs, 1).report.basis) != "measured":
        raise OptionError(
            f"Tuning needs measured times, but this hardware's are {basis} here. Leave out --tune."
        )
    layers = [step.name for step in trials[0].report.steps]
    while len(trials) < VARIANTS and (len(trials) == 1 or time.monotonic() < deadline):
        trials.append(build(dict.fromkeys(layers, len(trials))))
    times = [dict.fromkeys(layers, float("inf")) for _ in trials]
    for _ in range(ROUNDS):
        for trial, best in zip(trials, times, strict=True):
            # The steps of an unrolled layer share a name, and so a variant.
            totals = dict.fromkeys(layers, 0.0)
            for step in trial.measure(inputs).report.steps:
                totals[step.name] += step.latency_ms
            best.update({name: min(best[name], total) for name, total in totals.items()})
    fastest = {name: min(range(len(trials)), key=lambda variant: times[variant][name]) for name in layers}
    return {
        name: variant
        for name, variant in fastest.items()
        if times[variant][name] < CLEAR_GAIN * times[0][name]
    }
