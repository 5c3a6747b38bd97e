"""Descriptions and ADFs as hardware, and the messages for machines that cannot run a model."""

import re

import pytest

import edgesmith
from edgesmith.errors import OptionError
from edgesmith.ir import Window
from edgesmith.targets import get_target
from edgesmith.targets.tta.core.from_adf import machine_of
from edgesmith.targets.tta.hardware import PRESETS
from edgesmith.targets.tta.machine import MachineError, write_adf
from tests.support.layers import Layers, check

TTA = get_target("tta")


@pytest.fixture(scope="module")
def model():
    b = Layers(0, "int8")
    with b.source("wide"):
        x = b.conv(b.feed(1, 7, 6, 5), 9, Window.of([3, 3], dilations=[1, 2]))
    return b.model(b.dense(x, 4))


def test_tta64_keeps_within_its_limits():
    hardware = TTA.hardware(None)
    machine = machine_of(hardware)
    assert (hardware.name, hardware.lanes, hardware.requant_lanes) == ("tta64", 64, 16)
    assert len(machine.buses) <= 8 and max(bus.width for bus in machine.buses) <= 512
    assert hardware.data_bytes <= 256 * 1024 and hardware.instruction_bytes <= 64 * 1024
    assert (hardware.external_bytes_per_cycle, hardware.external_latency) == (8, 32)


def test_the_least_memories_that_the_message_names_do_and_no_less_does(model):
    with pytest.raises(
        MachineError, match='weight memory of 8 bytes is too small for Conv "wide"'
    ) as refused:
        edgesmith.compile(model, "tta", hardware={"image_bytes": 8, "weight_bytes": 8, "bias_bytes": 8})
    least = refused.value.details
    # A 3 x 5 window of 5 channels and one output; one filter; one row of 16 biases, multipliers and shifts.
    assert least == {"image_bytes": 76, "weight_bytes": 45, "bias_bytes": 192}
    check(model, target="tta", hardware=least)
    for name, size in least.items():
        with pytest.raises(MachineError, match=f"{name} = {size} is the least"):
            edgesmith.compile(model, "tta", hardware=least | {name: size - 1})


@pytest.mark.parametrize("name", ["instruction_bytes", "registers"])
def test_the_least_for_the_program_does(model, name):
    with pytest.raises(MachineError) as refused:
        edgesmith.compile(model, "tta", hardware={name: 1, "vector_registers": 0})
    (least,) = refused.value.details.values()
    assert re.search(rf"{name}.* {least} .*would do", str(refused.value))
    assert edgesmith.compile(model, "tta", hardware={name: least, "vector_registers": 0}).report.tta.layers


@pytest.mark.parametrize("image_bytes", [1, 10])
def test_the_least_memory_also_keeps_the_pages_within_their_limit(image_bytes):
    b = Layers(0, "int8")
    huge = b.model(b.conv(b.feed(1, 1024, 1024, 1), 1, Window.of([3, 3])))
    # One output pixel needs 10 bytes, but pages of two make 1,022 x 511. Pages of three need 3 x 5 + 3 bytes.
    with pytest.raises(MachineError, match=r"may have 500,000 .* image_bytes = 18 is the least") as refused:
        edgesmith.compile(huge, "tta", hardware={"image_bytes": image_bytes})
    assert refused.value.details == {"image_bytes": 18}


def test_one_bus_needs_no_vector_registers():
    b = Layers(0, "int8")
    hardware = {"buses": 1, "requant_latency": 1, "vector_registers": 0}
    model = b.model(b.sum(b.feed(1, 5, 5, 8), b.feed(1, 5, 5, 8)))
    assert check(model, target="tta", hardware=hardware, partitioner="greedy").report.tta.layers


def test_the_baseline_uses_one_lane(model):
    layers = edgesmith.compile(model, "tta", optimize=False).report.tta.layers
    assert [(layer.pixels, layer.channels) for layer in layers] == [(1, 1)] * 2


def test_a_missing_connection_is_named(model):
    with pytest.raises(
        MachineError, match=r"mac and requant share no vector bus\. Adding bus 0 .* of requant"
    ):
        edgesmith.compile(model, "tta", hardware={"connections": {"mac": [0, 5], "requant": [1, 5]}})


@pytest.mark.parametrize(
    ("description", "cause"),
    [({"lanes": 24}, "requant_lanes = 12 would do"), ({"connections": {"alu": [9]}}, "the buses are 0 to 7")],
)
def test_bad_descriptions(description, cause):
    with pytest.raises(OptionError, match=cause):
        TTA.hardware(description)


def test_an_edited_adf_is_the_machine(model):
    # As OpenASIP's tools would save it: without our processing instruction.
    text = re.sub(r"<\?edgesmith.*?\?>", "", write_adf(machine_of(PRESETS["tta16"])), flags=re.DOTALL)
    text = text.replace(f"<max-address>{56 * 1024 - 1}<", "<max-address>199<")
    report = check(model, target="tta", hardware={"adf": text}).report
    assert (report.hardware["lanes"], report.hardware["image_bytes"]) == (16, 200)
    assert report.tta.layers[0].pages > 1
    with pytest.raises(MachineError, match="unit requant needs the operation requant_narrow"):
        TTA.hardware({"adf": text.replace("requant_narrow", "other")})


def test_an_adf_gives_back_the_whole_description_that_it_was_written_from():
    own = {"clock_mhz": 125, "read_ports": 3, "immediate_bits": 12, "data_bits": 8, "dma_queue": 7}
    written = TTA.hardware({"base": "tta16", **own})
    adf = write_adf(machine_of(written))
    assert TTA.hardware({"adf": adf}) == written.model_copy(update={"adf": adf})
    faster = TTA.hardware({"adf": adf, "clock_mhz": 250, "lanes": 64})
    assert (faster.clock_mhz, faster.lanes, machine_of(faster).clock_mhz) == (250, 16, 250)


def test_an_adf_without_the_neural_units_is_refused(corpus):
    with pytest.raises(MachineError, match=r"lacks these function units: .*requant"):
        TTA.hardware({"adf": (corpus.parent / "tta/cases/machines/lotta_lite.adf").read_text()})
