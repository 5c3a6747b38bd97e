"""What `dims` takes, and who refuses a range."""

import pytest

import edgesmith
from edgesmith.errors import OptionError, UnsupportedError
from edgesmith.options import ImportOptions
from tests.support import ranged_nets as nets
from tests.support.onnx_net import Net


@pytest.mark.parametrize(
    ("given", "kept"), [(" 1 .. 8", "1..8"), ((0, 8), "0..8"), ("8..8", 8), ("8", 8), (8, 8)]
)
def test_a_range_has_one_form(given, kept):
    assert ImportOptions(dims={"n": given}).dims == {"n": kept}


@pytest.mark.parametrize(
    "given", ["8..1", "1..", "..8", "0..0", "-1..8", "1...8", "1..99999999", 0, (1, 2, 3)]
)
def test_a_bad_range_is_refused(given):
    with pytest.raises(OptionError, match=r"dims\.n"):
        ImportOptions(dims={"n": given})


@pytest.fixture
def summed(tmp_path):
    net = Net(tmp_path)
    parts = [net.input(1, 2, declared=[1, name]) for name in ("past", "new")]
    net.out("Mul", net.op("Concat", *parts, axis=1), net.input(1, 4, declared=[1, "past + new"]))
    return net


def test_a_sum_is_derived_and_may_have_a_range_of_its_own(summed):
    assert summed.load(dims={"past": 3, "new": 2}).graph.inputs[2].source.shape == (1, 5)
    model = summed.load(dims={"past": "0..9", "new": "1..6", "past+new": "1..12"})
    assert model.graph.outputs[0].source.shape == (1, 12)
    sizes = [{"past": past, "new": new, "past + new": past + new} for past, new in [(0, 1), (9, 3), (6, 6)]]
    nets.check_sizes(summed, [nets.interpreter_of(model)], sizes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"past": "0..9", "new": 1, "past + new": 4}}, "is pinned, but"),
        ({"dims": {"past": "0..9", "new": 1, "past + new": "20..30"}}, r"add up to 1\.\.10"),
        ({"dims": {"past": "0..9", "new": 1}, "shapes": {"x0": [1, 3]}}, '--shape pins "past"'),
        ({"dims": {"past": "0..9", "x1:5": "1..2"}}, "no such free dimension"),
    ],
)
def test_contradictions_are_named(summed, options, message):
    with pytest.raises(OptionError, match=message):
        summed.load(**options)


def test_what_needs_fixed_sizes_says_so(summed, tmp_path):
    model = summed.load(dims={"past": "0..9", "new": 1})
    for target in ("dsp", "tta", "nnapi"):
        with pytest.raises(OptionError, match=f'{target} target cannot take a range, which "past" has'):
            edgesmith.compile(model, target)
    with pytest.raises(OptionError, match='--stream needs fixed sizes, but "past"'):
        edgesmith.compile(model, stream=1)
    with pytest.raises(UnsupportedError, match='"past" has a range'):
        edgesmith.convert(model, tmp_path / "out.onnx")
