from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from edgesmith.gate import Baseline, Entry, Figures, judge, summaries
from edgesmith.gate.figures import Timing

TIMING = Timing(
    device="Hexagon v66", latency_ms=2, basis="estimated", counters={"packets": 500}, counters_basis="counted"
)
NOW = Figures(
    target="dsp",
    hardware="v66",
    ram_bytes=1000,
    flash_bytes=5000,
    offloaded=1,
    accuracy=0.9,
    samples=200,
    timing=TIMING,
)
MEASURED = NOW.model_copy(
    update={"timing": TIMING.model_copy(update={"basis": "measured", "device": "EPYC 7B13"})}
)


def finding(limits, now=NOW, before=None):
    entry = Entry.model_validate({"target": "dsp", "data": "x.npz", **limits}, context={"folder": ""})
    verdict = judge("m", {"b": entry}, {"b": now}, before and Baseline(builds={"b": before}))
    assert verdict.passed == verdict.findings[0].passed
    return verdict.findings[0]


def latency(hardware="v66", basis="estimated", **limit):
    return {"latency": {"hardware": hardware, "basis": basis, **limit}}


@pytest.mark.parametrize(
    ("met", "missed"),
    [
        ({"ram": 1000}, {"ram": 999}),
        ({"flash": 5000}, {"flash": 4999}),
        ({"accuracy": "90%"}, {"accuracy": "90.1%"}),
        (latency(ms=2), latency(ms=1.99)),
        (latency(basis="counted", packets=500), latency(basis="counted", packets=499)),
    ],
)
def test_a_limit_holds_up_to_its_figure(met, missed):
    assert finding(met).passed
    assert not finding(missed).passed


@pytest.mark.parametrize(
    ("limits", "now", "message"),
    [
        (latency(basis="measured", ms=9), NOW, "this one is estimated"),
        (latency("v68", ms=9), NOW, 'is for "v68"'),
        (latency(basis="counted", cycles=10**9), NOW, "counts no cycles"),
        (latency("v66", "measured", ms=9), MEASURED, 'was on "EPYC 7B13"'),
        (latency("EPYC 7B1", "measured", ms=9), MEASURED, 'was on "EPYC 7B13"'),
        (latency(ms=9), Figures(target="dsp", problem="No emulator."), "No emulator."),
        ({"ram": "1G"}, Figures(target="dsp", problem="No plan fits."), "No plan fits."),
        ({"offloaded": 0}, Figures(target="cpu"), "Nothing is offloaded"),
        ({"regression": {"ram": "1%"}}, NOW, "baseline has no ram"),
    ],
)
def test_a_missing_or_mismatched_figure_never_passes(limits, now, message):
    found = finding(limits, now)
    assert (found.passed, found.value) == (False, None)
    assert message in found.message


def test_a_measured_time_is_held_to_the_device_that_ran_it():
    assert finding(latency("epyc 7b13", "measured", ms=9), MEASURED).passed


@pytest.mark.parametrize(
    ("check", "earlier", "passes"),
    [
        ("ram", {"ram_bytes": 953}, True),
        ("ram", {"ram_bytes": 952}, False),
        ("ram", {"hardware": "other"}, False),
        ("accuracy", {"accuracy": 0.95}, True),
        ("accuracy", {"accuracy": 0.955}, False),
        ("accuracy", {"samples": 100}, False),
        ("latency", {}, True),
        ("latency", {"timing": MEASURED.timing}, False),
        ("latency", {"timing": None}, False),
    ],
)
def test_regression_is_against_a_like_baseline(check, earlier, passes):
    assert finding({"regression": {check: "5%"}}, before=NOW.model_copy(update=earlier)).passed == passes


def test_names_stay_text_in_the_summaries():
    name = "<b>x</b> | *y* [z](u) `&amp;`"
    entry = Entry.model_validate({"target": "dsp", "ram": 1, "flash": "1M"})
    verdict = judge(f"{name}\0", {name: entry}, {name: NOW}, None)
    suite = ElementTree.fromstring(summaries.junit(verdict)).find("testsuite")
    assert (suite.get("name"), suite.get("tests"), suite.get("failures")) == (name, "2", "1")
    assert [case.find("failure") is not None for case in suite] == [True, False]
    page = ElementTree.fromstring(
        f"<p>{MarkdownIt().enable('table').render(summaries.markdown(verdict))}</p>"
    )
    assert [row[0].text for row in page.find("table/tbody")] == [name, name]


@pytest.mark.parametrize("check", ["ram", "flash"])
def test_a_baseline_without_the_accelerators_share_holds_the_hosts(check):
    host = getattr(NOW, f"{check}_bytes")

    def passes(size, before):
        now = NOW.model_copy(update={f"{check}_bytes": size + 700, f"device_{check}_bytes": 700})
        return finding({"regression": {check: 0}}, now, before).passed

    assert passes(host, NOW) and not passes(host + 1, NOW)
    assert not passes(host, NOW.model_copy(update={f"device_{check}_bytes": 0}))


@pytest.mark.parametrize(
    ("earlier", "passed", "lacks_baseline"),
    [
        ({"old": {"ram_bytes": 999}}, False, False),
        ({"old": {}}, True, False),
        ({"roomy": {"ram_bytes": 2000}, "tight": {"ram_bytes": 999}}, False, False),
        ({"old": {"ram_bytes": 999, "hardware": "v68"}}, True, True),
        ({"kept": {"ram_bytes": 999}}, True, True),
    ],
)
def test_a_new_name_is_held_to_the_alike_builds_whose_names_have_gone(earlier, passed, lacks_baseline):
    entry = Entry.model_validate({"target": "dsp", "regression": {"ram": 0}})
    baseline = Baseline(builds={name: NOW.model_copy(update=change) for name, change in earlier.items()})
    found = judge(
        "m", {"new": entry, "kept": entry}, {"new": NOW, "kept": NOW}, baseline, seeds=True
    ).findings[0]
    assert (found.passed, found.lacks_baseline) == (passed, lacks_baseline)
