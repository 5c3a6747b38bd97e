"""How good a model's answers are by one metric, and what each metric's values mean."""

import math
import re

from pydantic import Field

from edgesmith.report.record import Basis, Record

TOP_1 = "top-1"

_ERRORS_IN_UNITS = ("mae", "rmse")


def is_nearness(metric: str) -> bool:
    """Whether it compares with the float model, and so needs no labels."""
    return metric in ("cosine", "agreement", "relative-error")


def is_share(metric: str) -> bool:
    return metric not in _ERRORS_IN_UNITS


def higher_is_better(metric: str) -> bool:
    return metric not in (*_ERRORS_IN_UNITS, "relative-error")


def worst_allowed(metric: str, value: float, loss: float) -> float:
    """A share may worsen by `loss` itself. An error in the output's units may grow by that part of it."""
    if higher_is_better(metric):
        return value - loss
    return value + loss if is_share(metric) else value * (1 + loss)


def loss_between(metric: str, value: float, worst: float) -> float:
    """The inverse of `worst_allowed`."""
    if higher_is_better(metric):
        return value - worst
    return worst - value if is_share(metric) else worst / value - 1 if value else 0


def is_within(metric: str, value: float, limit: float) -> bool:
    """With slack for rounding, so that 90% of 200 samples meets a limit of 0.9."""
    slack = 1e-9 if is_share(metric) else 1e-9 * limit
    return value >= limit - slack if higher_is_better(metric) else value <= limit + slack


def shown(metric: str, value: float) -> str:
    if metric == "cosine":
        # Three digits of its distance from 1, up to nine decimals.
        decimals = max(2 - math.floor(math.log10(max(1 - value, 1e-7))), 4)
        return re.sub(r"(?<=\d{4})0+$", "", f"{value:.{decimals}f}")
    return f"{value:.2%}" if is_share(metric) else f"{value:.5g}"


class MetricScore(Record):
    metric: str = Field(description='As `--metric` takes it, such as "top-5" or "map".')
    title: str = Field(description='What was counted, such as "AUC of the reconstruction error".')
    value: float
    is_share: bool = Field(description="1 is 100%. Otherwise the value is in the output's units.")
    higher_is_better: bool
    samples: int
    basis: Basis = "counted"

    def __str__(self) -> str:
        return shown(self.metric, self.value)


class ScoreComparison(Record):
    """On the same samples."""

    float_score: MetricScore
    quantised_score: MetricScore
    method: str
