"""A slice of benchmarks/differential.py, and of ONNX's node cases on the targets that are not cpu."""

import random

import pytest

from tests.support.differential.trials import SETUPS, trial
from tests.support.onnx_cases import judge_together, node_cases

# Each setup takes its sources in turn, so that two batches have both formats.
BATCHES = [(name, number) for name in SETUPS for number in range(2)]


@pytest.mark.parametrize(("setup", "batch"), BATCHES)
def test_random_graphs_match_their_own_runtime(setup, batch):
    count, faults = trial(setup, batch)
    assert count and faults == []


@pytest.mark.parametrize(("target", "count"), [("cpu", 60), ("dsp", 40), ("opencl", 15)])
def test_a_sample_of_node_cases(target, count):
    outcomes = judge_together(random.Random(target).sample(node_cases(), count), target)
    assert [outcome for outcome in outcomes if outcome.verdict == "wrong"] == []
    assert sum(outcome.verdict == "passed" for outcome in outcomes) > count * 2 // 3
