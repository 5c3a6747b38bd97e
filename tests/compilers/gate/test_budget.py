import pytest

from edgesmith.errors import OptionError
from edgesmith.gate import read_budget

CLEAN = """
data = "test.npz"
regression = { ram = "2%" }

[options]
dims = { N = 2 }

[cpu]
ram = 65536
accuracy = 0.9

[small]
target = "cpu"
hardware = "m4.toml"
options = { ram = 40960 }
latency = { ms = 20, hardware = "mine", basis = "estimated" }
regression = { flash = 0 }
"""


def budget_of(folder, text):
    (folder / "m4.toml").write_text('name = "mine"\nbase = "cortex-m4"')
    (folder / "budget.toml").write_bytes(text.encode())
    return read_budget(folder / "budget.toml")


def test_builds_inherit_what_stands_above_them_and_find_files_beside_the_budget(tmp_path):
    budget = budget_of(tmp_path, CLEAN)
    assert [(name, entry.target) for name, entry in budget.items()] == [("cpu", "cpu"), ("small", "cpu")]
    small = budget["small"]
    assert small.data == tmp_path / "test.npz"
    assert small.regression.model_dump(exclude_none=True) == {"ram": 0.02, "flash": 0}
    hardware = {"name": "mine", "base": "cortex-m4"}
    assert small.compile_options == {"dims": {"N": 2}, "ram": 40960, "hardware": hardware}


def test_a_file_as_people_type_it_means_the_same(tmp_path):
    typed = CLEAN.replace("ram = 65536", 'RAM = "64 KiB"').replace("0.9", '"90 %"').replace("2%", " 2.0 %")
    typed = (
        typed.replace('"estimated"', '"Estimated"')
        .replace('"cpu"', '"CPU"')
        .replace("[options]", "[Options]")
    )
    assert budget_of(tmp_path, "\ufeff# Limits\n\n" + typed.replace("\n", "\r\n")) == budget_of(
        tmp_path, CLEAN
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1 to 64 builds"),
        ("[cpu", "is not TOML"),
        ("rom = 1\n[cpu]\nram = 1", 'no key "rom"'),
        ("[cpu]", "sets no limit"),
        ("[cpu]\nrom = 1", r"\[cpu\]: rom"),
        ("[cpu]\nram = 1\nRAM = 2", "differ only in their case"),
        ("[gpu]\nram = 1", 'no target "gpu"'),
        ("[cpu]\nram = 1\nhardware = 'm0'", 'no hardware "m0"'),
        ("[cpu]\nram = 1\noptions = { threads = 0 }", "threads"),
        ("[cpu]\naccuracy = 0.9", "needs samples"),
        ("[cpu]\naccuracy = 90\ndata = 'x.npz'", 'like "90%"'),
        ("[cpu]\nram = 1\noptions = { quantize = 'int8' }", "go together"),
        ("[cpu]\naccuracy = false\ndata = 'x.npz'", 'like "90%"'),
        ("[cpu]\nregression = { accuracy = 0.5 }\ndata = 'x.npz'", 'like "2%"'),
        ("[cpu]\nregression = { ram = 1 }", 'like "2%"'),
        ("[cpu]\nregression = { flash = '5' }", 'like "2%"'),
        ("[cpu]\nlatency = { ms = 1, hardware = ' ', basis = 'measured' }", "latency.hardware"),
        ("[cpu]\nlatency = 20", "write it like"),
        ("[cpu]\nlatency = { ms = 20, basis = 'measured' }", "latency.hardware"),
        ("[cpu]\nlatency = { ms = 20, hardware = 'x' }", "latency.basis"),
        ("[cpu]\nlatency = { ms = nan, hardware = 'x', basis = 'measured' }", "latency.ms"),
        ("[cpu]\nlatency = { ms = 1, hardware = 'native', basis = 'measured' }", "another processor"),
    ],
)
def test_a_bad_budget_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(OptionError, match=message):
        budget_of(tmp_path, text)
