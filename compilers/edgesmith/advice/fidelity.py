"""Judges whether a quantised build's output is near the float model's, by the best evidence that there is."""

import math
from collections.abc import Iterable

from edgesmith.ir import Graph, Port, ops
from edgesmith.quantize.detectors import in_order_of_score
from edgesmith.report.advice import Fidelity
from edgesmith.report.packing import PackingReport
from edgesmith.report.quantisation import AccuracyComparison, OutputError, QuantisationReport
from edgesmith.report.score import ScoreComparison, is_nearness, is_share, is_within, worst_allowed

# The least SNR, in dB. A value that is used as it is may be a tenth off; a vector whose largest element stays in
# its place may fall to a cosine of 0.98; class probabilities whose answers agree may be a third off.
VALUES_DB, SCORES_DB, PROBABILITIES_DB = 20, 14, 10
# Where many answers change, only an SNR this high shows that they were near ties.
CHANGING_DB = 23
LEAST_AGREEMENT = 0.9
# What a metric may lose: points of a share, or a part of an error in the output's units.
SHARE_LOSS, ERROR_GROWTH = 0.05, 0.25
PERPLEXITY_GROWTH = 0.25
_NEARNESS_LOSS = {"cosine": 0.02, "agreement": 1 - LEAST_AGREEMENT, "relative-error": 0.1}
# Fewer changed answers than this may be ties, however small the data set.
_TELLING_CHANGES = 3
_CALIBRATE = "--calibration would judge the output on real inputs."
_FAR, _NEAR = "The output is far from the float model's", "The output is near the float model's"


def fidelity_of(report: QuantisationReport, source: Graph, allowed_drop: float | None) -> Fidelity | None:
    """A metric outranks SNR. A drop that the user has allowed is not held against the build."""
    if not (report.layers or report.raised or report.chosen_float):
        return None
    ordered = in_order_of_score(source)
    ports = {p.name: p for p in source.model_outputs if p.tensor not in ordered or p.detects == "scores"}
    errors = {each.name: each for each in report.outputs if each.name in ports}
    found = []
    if report.score:
        found.append(_by_score(report.score, allowed_drop or 0))
        if allowed_drop is not None:
            return found[0]
        # Poor labels let any build match the float model's score, so the outputs are still held to a floor.
        floor = (each for each in errors.values() if _is_lost(each, ports[each.name]))
        return _worst([*found, *filter(None, (_by_noise(each, ports[each.name], False) for each in floor))])
    if report.accuracy and (counted := _by_accuracy(report.accuracy, allowed_drop)):
        found.append(counted)
        errors.pop(source.outputs[0].name, None)
    shares = _probabilities(source)
    ranked = sorted(errors.values(), key=lambda each: float("inf") if each.snr_db is None else each.snr_db)
    found += filter(None, (_by_noise(each, ports[each.name], each.name in shares) for each in ranked))
    return _worst(found)


def fidelity_of_packing(report: PackingReport, source: Graph) -> Fidelity | None:
    """A language model is judged by its next token. Random inputs do not show that an output is near."""
    if not report.matrices:
        return None
    if report.divergence is not None:
        growth = math.expm1(min(report.divergence, 20))
        evidence = f"its next token diverges by {report.divergence:.3f} nats on {report.inputs}"
        evidence += f", which is about {growth:.1%} more perplexity"
        if growth > PERPLEXITY_GROWTH or report.inputs != "random inputs":
            return _verdict(growth > PERPLEXITY_GROWTH, evidence)
        return Fidelity(verdict="unknown", message=f"{evidence.capitalize()}. {_CALIBRATE}")
    ports, shares = {port.name: port for port in source.model_outputs}, _probabilities(source)
    errors = sorted(report.outputs, key=lambda each: math.inf if each.snr_db is None else each.snr_db)
    if report.inputs in ("calibration data", "built-in text"):
        return _worst(
            filter(None, (_by_noise(x, ports[x.name], x.name in shares) for x in errors if x.name in ports))
        )
    seen = [
        f'On random inputs, "{x.name}" has an SNR of {x.snr_db:.1f} dB. '
        for x in errors
        if x.snr_db is not None
    ]
    return Fidelity(verdict="unknown", message="".join([*seen[:1], _CALIBRATE]))


def _is_lost(error: OutputError, port: Port) -> bool:
    snr_db = error.snr_db if error.centred_snr_db is None else error.centred_snr_db
    return port.source.is_float and snr_db is not None and snr_db < PROBABILITIES_DB


def _worst(found: Iterable[Fidelity]) -> Fidelity:
    unknown = Fidelity(
        verdict="unknown",
        message="SNR says nothing of this model's outputs. Labelled validation data would judge them.",
    )
    return min(found, key=lambda each: each.verdict != "far", default=unknown)


def _verdict(is_far: bool, evidence: str) -> Fidelity:
    return Fidelity(verdict="far" if is_far else "near", message=f"{_FAR if is_far else _NEAR}: {evidence}.")


def _by_score(compared: ScoreComparison, allowed: float) -> Fidelity:
    before, after, metric = compared.float_score, compared.quantised_score, compared.quantised_score.metric
    loss = max(_NEARNESS_LOSS.get(metric, SHARE_LOSS if is_share(metric) else ERROR_GROWTH), allowed)
    is_far = not is_within(metric, after.value, worst_allowed(metric, before.value, loss))
    against = "" if is_nearness(metric) else f" against {before} in float"
    return _verdict(is_far, f"{metric} is {after}{against}, on {after.samples:,} samples")


def _by_accuracy(counted: AccuracyComparison, allowed: float | None) -> Fidelity | None:
    """None where the samples are too few to tell either way."""
    drop, changed = counted.float_accuracy - counted.int8_accuracy, 1 - counted.agreement
    lost = drop if drop > max(SHARE_LOSS, allowed or 0) + 1e-9 else 0
    # Answers that change for no loss were near ties, up to a point: a model at chance can lose nothing.
    most_changed = (1 - LEAST_AGREEMENT) * (1 if drop > 0 else 2)
    differing = changed if allowed is None and changed > most_changed + 1e-9 else 0
    is_far = round(max(lost, differing) * counted.samples) >= _TELLING_CHANGES
    if not is_far and counted.samples * (1 - LEAST_AGREEMENT) < _TELLING_CHANGES:
        return None
    return _verdict(
        is_far,
        f"{counted.agreement:.1%} of {counted.samples:,} answers agree, and accuracy is "
        f"{counted.int8_accuracy:.1%} against {counted.float_accuracy:.1%}",
    )


def _by_noise(error: OutputError, port: Port, is_probability: bool) -> Fidelity | None:
    """None for indices and for selections, such as boxes, which a change of order makes wholly different."""
    if port.detects != "scores" and (port.varying_axes or port.detects):
        return None
    if error.snr_db is None:
        return _verdict(False, f'"{error.name}" is exact')
    agreement = error.agreement
    if not (port.source.is_float or port.source.quant):
        if agreement is None or (port.source.size > 1 and not (port.labels or port.classes)):
            return None
        return _verdict(agreement < 1 - 2 * (1 - LEAST_AGREEMENT), f'{agreement:.0%} of "{error.name}" agree')
    snr_db = error.snr_db if error.centred_snr_db is None else error.centred_snr_db
    evidence = f'"{error.name}" has an SNR of {snr_db:.1f} dB' + " about its mean" * (
        snr_db < error.snr_db - 0.05
    )
    if agreement is not None and agreement < LEAST_AGREEMENT:
        least = SCORES_DB if port.detects else CHANGING_DB
        evidence = f"{agreement:.0%} of the answers agree, and {evidence}"
    elif is_probability or port.classes or port.detects:
        least = PROBABILITIES_DB
    else:
        least = VALUES_DB if agreement is None else SCORES_DB
    return _verdict(snr_db < least, evidence + f", where it needs {least} dB" * (snr_db < least))


def _probabilities(graph: Graph) -> set[str]:
    """The names of the outputs that a softmax or a sigmoid makes."""
    producers, names = graph.producers(), set()
    for port in graph.outputs:
        node = producers.get(port.tensor)
        while node and isinstance(node.op, ops.Reshape | ops.Transpose | ops.Concat | ops.Cast):
            node = producers.get(node.inputs[0])
        if node and (isinstance(node.op, ops.Softmax) or node.op.title == "Sigmoid"):
            names.add(port.name)
    return names
