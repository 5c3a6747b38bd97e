"""Histograms, differences and the sentence on what limits a build."""

from types import SimpleNamespace as Fake

import numpy as np
import pytest

from edgesmith.report.classes import top_scores
from edgesmith.report.difference import _groups
from edgesmith.report.histograms import BINS, histogram
from edgesmith.report.limits import offloaded_share, what_limits


def test_a_histogram_is_numpys_over_the_finite_values():
    values = np.random.default_rng(0).normal(3, 2, (1 << 20) + 5)
    found = histogram(0, np.append(values, [np.nan, -np.inf]))
    np.testing.assert_array_equal(found.counts, np.histogram(values, BINS)[0])
    assert (found.mean, found.deviation) == pytest.approx((values.mean(), values.std()))


@pytest.mark.parametrize(
    ("values", "counts"), [([True, False, True], [1, 2]), ([7.5, 7.5], [2]), (np.int8([-1, 1, 1]), [1, 0, 2])]
)
def test_few_values_get_few_bins(values, counts):
    assert histogram(0, np.asarray(values)).counts == counts


def test_scores_that_are_not_numbers_come_last():
    scores = top_scores(np.array([np.nan, 0.1, 0.7]), ["a", "b", "c"])
    assert [(score.label, score.score) for score in scores] == [("c", 0.7), ("b", 0.1), ("a", None)]


def test_steps_that_were_fused_differently_are_compared_as_one_layer():
    def report(*steps):
        return Fake(steps=[Fake(name=sources[0], sources=list(sources)) for sources in steps])

    before, after = report("ab", "c", "d", "x"), report("a", "bc", "d", "y")
    assert _groups(before, after) == [[[0, 1], [0, 1]], [[2], [2]], [[3], []], [[], [3]]]


def test_the_sentence_names_the_largest_cause():
    steps = [Fake(name=f"s{at}", op="Conv", nodes=[at], macs=10, kernel="npu", reason="") for at in range(4)]
    report = Fake(
        target="npu",
        macs=40,
        options={},
        trade_off=[],
        steps=steps,
        partitions=[Fake(device="npu", nodes=[0, 1, 2], macs=30), Fake(device="cpu", nodes=[3], macs=10)],
        placement=Fake(step_ms=[], nodes=[Fake(node=3, reason="stride 5: this target takes 1 to 4")]),
    )

    def limit(*times, bound="compute"):
        return what_limits(
            report,
            Fake(
                steps=[
                    Fake(name=step.name, op=step.op, latency_ms=time, roofline=Fake(bound=bound))
                    for step, time in zip(steps, times, strict=True)
                ]
            ),
        )

    assert offloaded_share(report) == 0.75
    assert what_limits(report).startswith("4 Conv steps take 100% of the multiply-accumulates")
    assert (
        limit(1, 1, 1, 7)
        == '70% of the time stays on the CPU, most of all Conv "s3": stride 5: this target takes 1 to 4.'
    )
    assert limit(1, 7, 1, 1) == 'Conv "s1" takes 70% of the time.'
    assert limit(1, 7, 1, 1, bound="memory").startswith("Memory traffic bounds 100% of the time")
