"""The records of instruction sets, and a made-up one that no kernel has heard of."""

from dataclasses import replace

import pytest

import edgesmith
from edgesmith.ir import Window
from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.targets.cpu.isa import INSTRUCTION_SETS
from edgesmith.targets.cpu.isa.portable import PORTABLE
from edgesmith.targets.cpu.isa.records import DotProduct, InstructionSet
from tests.support.layers import Layers, check

# Eight products a lane, which no real instruction set here has.
TOY_TILE = """
{% import tile_macros as tile with context %}
{{ tile.start_sums() }}
{% call tile.each_step() %}
{% for i in range(height) %}
{% for j in range(width) %}
s{{ i }}_{{ j }} = toy_dot(s{{ i }}_{{ j }}, run + {{ offsets[i] }}, w + {{ 32 * j }});
{% endfor %}
{% endfor %}
{% endcall %}
"""
TOY_DOT = """
ES_INLINE toy_i toy_dot(toy_i sum, const int8_t *a, const int8_t *w) {
    for (int at = 0; at < 32; at++) sum.lane[at / 8] += a[at % 8] * w[at];
    return sum;
}
"""


@pytest.fixture
def toy(tmp_path):
    """Vectors whose only product is an int8 dot product for weights without zero points."""
    header, tile = tmp_path / "es_toy.h", tmp_path / "gemm_tile.c.j2"
    header.write_text(
        PORTABLE.header.read_text().replace("portable_", "toy_").replace("PORTABLE", "TOY") + TOY_DOT
    )
    tile.write_text(TOY_TILE)
    dot = DotProduct("dot", tile, INT8, depth=8, instructions=1, load="", broadcast="", note="octets")
    return replace(
        PORTABLE,
        name="toy",
        header=header,
        alignment=128,
        dot_products={INT8: [dot]},
        lane_products={},
        tiles=replace(PORTABLE.tiles, wrapped_pixels=4),
    )


@pytest.fixture
def toy_preset(toy, monkeypatch):
    monkeypatch.setitem(INSTRUCTION_SETS, "portable", InstructionSet("Made up", (toy, PORTABLE)))
    return "portable"


def test_a_new_instruction_set_runs_its_own_microkernel_and_says_where_it_falls_back(toy_preset):
    b = Layers(0, "int8")
    window = Window.of((3, 3), before=(1, 1), after=(1, 1))
    model = b.model(
        b.conv(b.feed(1, 5, 7, 33), 9, window),
        b.conv(b.feed(2, 4, 5, 6), 10, window, groups=2),
        b.dense(b.feed(3, 21), 5),
        b.dense(b.feed(3, 21), 5, weight_zero_point=7),
        b.conv(b.feed(1, 5, 7, 8), 8, window, groups=8),
    )
    report = check(model, hardware=toy_preset).report
    assert sorted((step.kernel, "toy lacks the int8 product" in step.reason) for step in report.steps) == [
        ("portable int8 depthwise", True),
        ("portable int8 gemm", True),
        *[("toy int8 gemm (octets)", False)] * 3,
    ]
    assert report.memory.arena_alignment == 128


def test_a_type_that_it_lacks_gets_portable_code_and_nothing_of_another_instruction_set(toy_preset):
    b = Layers(0, "float32")
    model = b.model(b.conv(b.feed(1, 18, 18, 32), 32, Window.of((3, 3))))
    bundle = edgesmith.compile(model, hardware=toy_preset)
    (step,) = bundle.report.steps
    assert step.kernel == "portable float32 gemm"
    assert "so it runs as portable code" in step.reason
    assert not any(b"intrin.h" in content or b"avx2_" in content for content in bundle.build.files.values())


def test_an_instruction_set_with_nothing_to_fall_back_on_is_refused(toy):
    with pytest.raises(ValueError, match=r'"Made up" cannot multiply every float32 layer.* PORTABLE'):
        InstructionSet("Made up", (toy,))
    floats = {FLOAT: PORTABLE.dot_products[FLOAT]}
    without_zero_points = replace(PORTABLE, dot_products={**toy.dot_products, **floats})
    with pytest.raises(ValueError, match="every int8 layer"):
        InstructionSet("Made up", (without_zero_points,))


def test_a_dot_product_that_would_misread_its_input_is_refused():
    with pytest.raises(ValueError, match="portable_dot32 cannot read int8 as it is"):
        replace(PORTABLE, dot_products={INT8: PORTABLE.dot_products[INT16]})


def test_each_header_defines_the_routines_that_its_record_names():
    for vectors in {vectors for isa in INSTRUCTION_SETS.values() for vectors in isa.vectors}:
        names = {
            name
            for lane in vectors.lane_products.values()
            for name in (lane.routine, lane.subtract, *lane.loads)
        }
        for dot in (dot for dots in vectors.dot_products.values() for dot in dots):
            assert dot.microkernel.is_file()
            names |= {dot.routine, dot.load, dot.broadcast, dot.convert, dot.subtract}
        header = vectors.header.read_text()
        assert not [name for name in names - {""} if f" {vectors.name}_{name}(" not in header]
