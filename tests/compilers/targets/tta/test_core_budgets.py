"""RAM and flash count the core's share as well as the host's."""

from pathlib import Path

import pytest

import edgesmith
from edgesmith import examples
from edgesmith.errors import BudgetError
from tests.support.oracles import assert_matches

MODEL = Path(examples.__file__).with_name("residual_int8.onnx")


def ram_of(bundle):
    report = bundle.report
    return report.memory.arena_bytes + sum(memory.used_bytes for memory in report.tta.memories)


@pytest.fixture(scope="module")
def fastest():
    return edgesmith.compile(MODEL, "tta")


def test_the_gate_counts_the_cores_memories(fastest, tmp_path):
    (tmp_path / "budget.toml").write_text(f"[tta]\nram = {ram_of(fastest) - 1}")
    (finding,) = edgesmith.check(MODEL, tmp_path / "budget.toml").findings
    assert (finding.passed, finding.value) == (False, ram_of(fastest))


def test_a_ram_budget_shrinks_them_down_to_the_size_that_a_refusal_names(fastest):
    with pytest.raises(BudgetError) as refusal:
        edgesmith.compile(MODEL, "tta", ram=fastest.report.memory.arena_bytes)
    least = refusal.value.details["smallest_ram_bytes"]
    assert least < ram_of(fastest)
    inputs = fastest.seeded_inputs()
    for ram in (least, ram_of(fastest) - 1):
        bundle = edgesmith.compile(MODEL, "tta", ram=ram)
        assert least <= ram_of(bundle) <= ram
        assert_matches(bundle.run(inputs), fastest.run(inputs))


def test_flash_holds_the_cores_program_and_records(fastest):
    memory, files = fastest.report.memory, fastest.build.files
    images = len(files["program.bin"]) + len(files["configuration.bin"])
    assert images < fastest.report.placement.device_code_bytes < memory.code_bytes
    with pytest.raises(BudgetError) as refusal:
        edgesmith.compile(MODEL, "tta", flash=memory.weights_bytes + images)
    assert refusal.value.details["smallest_flash_bytes"] > memory.weights_bytes + images
