"""The integer sums of packed products on the core, against the interpreter."""

from tests.support.layers import check
from tests.support.packed import every_form


def test_the_core_sums_and_the_host_scales():
    report = check(*every_form(channels=40), "tta", tolerance=1e-4).report
    assert sum(each.macs for each in report.partitions if each.device == "tta") == report.macs
    assert any("widened to 8 bits" in note for note in report.notes)
