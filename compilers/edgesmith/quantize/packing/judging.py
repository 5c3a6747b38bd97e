"""Measures what packing costs: in each matrix, and at the outputs."""

import math
from collections.abc import Sequence

import numpy as np

from edgesmith.ir import Array, Graph
from edgesmith.ir.encoding import PackedWeights
from edgesmith.quantize.answers import Answers
from edgesmith.quantize.noise import OutputRatio, Ratio
from edgesmith.quantize.packing.inputs import Inputs
from edgesmith.quantize.packing.rounding import Feedback
from edgesmith.quantize.packing.watching import Runner, Watched
from edgesmith.report.quantisation import OutputError

# A matrix's error is that of at most this many of its rows.
_JUDGED_ROWS = 128


def matrix_snr(weights: Array, packed: PackedWeights, feedback: Sequence[Feedback]) -> float | None:
    """In the layer's output if its inputs were watched, or else in the weights."""
    rows = slice(None, None, -(-len(weights) // _JUDGED_ROWS))
    exact = weights[rows]

    def power(values: Array) -> float:
        parts = [(values[:, each.part], each.moments) for each in feedback]
        if not parts:
            return float(np.square(values, dtype=np.float64).sum())
        return sum(float(np.sum((part @ moments) * part, dtype=np.float64)) for part, moments in parts)

    with np.errstate(over="ignore", invalid="ignore"):
        ratio = Ratio(power(exact), power(exact - packed.rows(rows).decoded()))
    return ratio.decibels if 0 < ratio.noise < math.inf and math.isfinite(ratio.signal) else None


def output_errors(packed: Graph, inputs: Inputs, watched: Watched) -> tuple[list[OutputError], float | None]:
    """Also, for a language model, the mean Kullback-Leibler divergence of its next token from the float model's."""
    runner, divergences = Runner(packed), []
    found = {port.name: (OutputRatio(), Answers()) for port in packed.model_outputs}
    for run, expected in watched.held_out:
        for name, actual in runner.run(run).items():
            pair = [expected[name], actual]
            if (
                run.in_use is not None
                and actual.ndim > 1
                and actual.size == run.in_use.size * actual.shape[-1]
            ):
                pair = [each.reshape(run.in_use.size, -1)[run.in_use] for each in pair]
            for total in found[name]:
                total.add(*pair)
            if inputs.logits and name == inputs.logits.name:
                before, after = map(_log_softmax, pair)
                divergences += np.nansum(np.exp(before) * (before - after), axis=-1).ravel().tolist()
    errors = [
        OutputError(
            name=name,
            snr_db=ratio.decibels,
            centred_snr_db=ratio.centred.decibels,
            agreement=answers.agreement,
        )
        for name, (ratio, answers) in found.items()
    ]
    return errors if watched.held_out else [], round(
        max(float(np.mean(divergences)), 0), 5
    ) if divergences else None


def _log_softmax(logits: Array) -> Array:
    moved = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(moved - np.log(np.exp(moved).sum(axis=-1, keepdims=True)))
