"""Every target and preset has a roof, and no layer lies above it."""

import pytest

import edgesmith
from edgesmith.report.models import RunReport, StepTime
from edgesmith.report.roofline import roofline
from edgesmith.targets import get_target, target_names

MACS = 4 * 4 * 8 * 4


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "net.nnl"
    path.write_text("weights seed 1\ninput x: float32[1, 4, 4, 4]\noutput y = conv(x, 8, 1, bias=false)")
    return edgesmith.compile(path, optimize=False).report


def chart(report, name, hardware, milliseconds):
    (step,), target = report.steps, get_target(name)
    steps = [StepTime(name=step.name, op=step.op, latency_ms=milliseconds, counters={})]
    fields = {"target": name, "device": "", "method": "", "counters": {}, "samples": 1, "repeat": 1}
    run = RunReport(latency_ms=milliseconds, basis="measured", steps=steps, **fields)
    return roofline(report, run, target.peak_rates(report, target.hardware(hardware)))


@pytest.mark.parametrize("name", target_names())
def test_every_preset_has_a_roof_over_its_points(report, name):
    for preset in get_target(name).presets():
        for milliseconds in (1, 1e-9):
            drawn = chart(report, name, preset, milliseconds)
            roof, (point,) = drawn.roof, drawn.points
            assert point.gmacs == pytest.approx(MACS / milliseconds / 1e6)
            assert point.gmacs <= min(roof.gmacs, point.macs_per_byte * roof.gb_per_s) * (1 + 1e-9)
            assert ("is raised" in roof.method) == (roof.basis == "estimated" and milliseconds < 1)


def test_a_roof_follows_the_description(report):
    # Two fused multiply-adds of eight floats a cycle, as Intel's and AMD's manuals give for AVX2.
    drawn = chart(report, "cpu", {"level": "x86-64-v3", "clock_mhz": 3000}, 1)
    assert (drawn.roof.gmacs, drawn.roof.basis) == (48, "estimated")
    assert chart(report, "nnapi", {"base": "api30", "float_gmacs": 7}, 1).roof.gmacs == 7
    assert chart(report, "opencl", "mobile", 1).roof.basis == "measured"
