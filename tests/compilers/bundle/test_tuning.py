from types import SimpleNamespace

import pytest

import edgesmith
from edgesmith.errors import OptionError
from edgesmith.ir import Window
from edgesmith.options import CompileOptions
from edgesmith.targets.base import Request
from edgesmith.targets.c.tuning import tune_variants
from tests.support.layers import Layers, check


def model():
    b, window = Layers(0, "float32"), Window.of((3, 3)).padded_same((9, 11))
    with b.source("full"):
        x = b.conv(b.feed(1, 9, 11, 32), 32, window)
    with b.source("depthwise"):
        x = b.conv(x, 32, window, groups=32)
    with b.source("pointwise"):
        return b.model(b.conv(x, 24, Window.of((1, 1))))


def test_every_variant_is_other_code_with_the_same_answers():
    choices = [dict.fromkeys(("full", "depthwise", "pointwise"), variant) for variant in range(4)]
    reports = [check(model(), tuning=tuning).report for tuning in choices]
    assert len({report.memory.code_bytes for report in reports}) == 4


def test_a_tuned_build_can_be_repeated_from_its_report():
    tuned = check(model(), tune=0.01)
    assert edgesmith.compile(model(), **tuned.report.options).to_zip() == tuned.to_zip()


@pytest.mark.parametrize(("seconds", "chosen"), [(60, {"a": 2}), (0, {"a": 1})])
def test_only_a_clear_gain_is_kept_and_one_trial_is_always_made(seconds, chosen):
    times = {"a": [1, 0.9, 0.5, 0.8], "b": [1, 0.99, 1.1, 1]}

    def compile(graph, request):
        steps = [
            SimpleNamespace(name=name, latency_ms=row[request.options.tuning.get(name, 0)])
            for name, row in times.items()
        ]
        return SimpleNamespace(report=SimpleNamespace(basis="measured", steps=steps))

    target = SimpleNamespace(compile=compile, run=lambda build, job: build)
    request = Request("net", "net", CompileOptions())
    assert tune_variants(target, model().graph, request, seconds).tuning == chosen


def test_estimated_times_are_not_tuned_on():
    with pytest.raises(OptionError, match="needs measured times"):
        edgesmith.compile(model(), "dsp", tune=1)
