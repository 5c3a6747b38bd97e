import numpy as np
import pytest

import edgesmith
from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import Span, ops
from edgesmith.ir.interpreter import interpret
from tests.support.oracles import assert_matches

X = np.random.default_rng(0).normal(size=(1, 12, 6, 4)).astype("f")
EACH = "parallel i in 0..12, j in 0..6, c in 0..4"
# By name: the output's shape, the loops, and what NumPy says.
CASES = {
    "window": (
        "1, 6, 6, 4",
        "parallel i in 0..6, j in 0..6, c in 0..4 {"
        " y[0, i, j, c] = sum([1, -2, 3][u + 1] * x[0, 2 * i + u, j, c] ?? 5 for u in -1..2) }",
        sum(
            w * np.concatenate([X[:, :1] * 0 + 5, X], 1)[:, u : u + 12 : 2] for u, w in enumerate([1, -2, 3])
        ),
    ),
    "roll": (
        "x.shape",
        EACH + " { y[0, i, j, c] = x[0, (i - 1) % 12, j - j % 2, (c - 2) // 2 + 1] + i / 2 }",
        np.roll(X, 1, 1)[:, :, [0, 0, 2, 2, 4, 4]][..., [0, 0, 1, 1]] + np.arange(12)[:, None, None] / 2,
    ),
    "interleave": (
        "1, 12, 6, 8",
        EACH
        + " { y[0, i, j, 2 * c] = x[0, i, j, c]; y[0, i, j, 2 * c + 1] = max(x[0, i, j, k] for k in 0..4) }",
        np.stack([X, np.broadcast_to(X.max(-1, keepdims=True), X.shape)], -1).reshape(1, 12, 6, 8),
    ),
    "table": (
        "x.shape",
        EACH + " { y[0, i, j, c] = [5.0, 6.0][cast(x[0, i, j, c], int32)] ?? -1 }",
        np.select([np.trunc(X) == 0, np.trunc(X) == 1], [5, 6], -1),
    ),
    "element_wise": (
        "x.shape",
        EACH + " { v = x[0, i, j, c]; y[0, i, j, c] = v * [1, 2, 3, 4][c] if v > 0 else tanh(v) }",
        np.where(X > 0, X * [1, 2, 3, 4], np.tanh(X)),
    ),
}


def source(shape, loops, use="secret_name(x)"):
    head = "weights seed 1\ninput x: float32[1, 12, 6, 4]\n"
    return f"{head}operator secret_name(x) {{\noutput y: float32[{shape}]\n{loops}\n}}\noutput y = {use}"


@pytest.mark.parametrize("target", ["cpu", "dsp"])
def test_loops_mean_what_numpy_says(target, load):
    definitions = [
        f"operator {name}(x) {{ output y: float32[{shape}]; {loops} }}\noutput {name} = {name}(x) * 2"
        for name, (shape, loops, _) in CASES.items()
    ]
    model = load("\n".join(["input x: float32[1, 12, 6, 4]", *definitions]))
    expected = {name: (2 * case[2]).astype("f") for name, case in CASES.items()}
    assert_matches(interpret(model.graph, {"x": X}), expected)
    assert_matches(edgesmith.compile(model, target).run({"x": X}), expected)


def test_windows_costs_and_element_wise_forms(load):
    (node,) = load(source(*CASES["window"][:2])).graph.nodes
    assert (node.macs, node.op.spans(node, 1)) == (6 * 6 * 4 * 3, {1: Span(1, 3, 2, 1)})
    (node,) = load(source(*CASES["roll"][:2])).graph.nodes
    assert node.op.spans(node, 1) == {}
    nodes = load(source(*CASES["element_wise"][:2])).graph.nodes
    assert all(isinstance(node.op, ops.Elementwise) for node in nodes)


def test_it_streams_with_its_neighbours(load):
    text = source(*CASES["window"][:2], use="z")
    chain = "@fuse(rows=1) { z = x |> conv(4, 3, pad=1) |> secret_name |> relu |> conv(2, 3) }\noutput y"
    model = load(text.replace("output y = z", f"{chain} = z"))
    assert_matches(edgesmith.compile(model).run({"x": X}), interpret(model.graph, {"x": X}))


def test_bytes_index_a_table(load):
    model = load(
        "input p: uint8[5]\ninput t: float32[256]\n"
        "operator f(p, t) { output y: float32[5]; parallel i in 0..5 { y[i] = t[p[4 - i]] } }\noutput y = f(p, t)"
    )
    inputs = {"p": np.array([0, 1, 127, 128, 255], np.uint8), "t": np.arange(256, dtype="f")}
    assert edgesmith.compile(model).run(inputs)["y"].tolist() == [255, 128, 127, 1, 0]


@pytest.mark.parametrize(
    ("loops", "line", "words"),
    [
        ("parallel i in 0..12 { y[i] = x[0, i + 1, 0, 0] }", 5, "index is 12 when i = 11, but axis 1 of x"),
        ("parallel i in 0..12 { y[i - 1] = 0 }", 5, "index is -1 when i = 0, but axis 0 of y"),
        ("parallel i in 0..12 { y[i] = x[0, cast(x[0, i, 0, 0], int32), 0, 0] }", 5, "can be any number"),
        ("parallel i in 0..12, k in 0..2 { y[i] = k }", 5, 'every value of "k" writes the same'),
        ("parallel i in 0..24 { y[i // 2] = i }", 5, "y[0] is written twice: on line 5 when i = 0 and"),
        ("parallel i in 0..12 { y[i] = i }\ny[3] = 0", 6, "y[3] is written twice"),
        ("parallel i in 0..11 { y[i] = i }", 4, "y[11] is never written"),
        ("parallel i in 0..12 { y[i] = y[0] }", 5, "would race"),
        ("t = 0; parallel i in 0..12 { t = t + i }", 5, "would race"),
        (
            "parallel i in 0..12 { y[i] = sum(a * b for a in 0..10 ** 9, b in 0..10 ** 9) }",
            4,
            "over the limit",
        ),
    ],
)
def test_unsafe_loops_are_compile_errors(loops, line, words, load):
    with pytest.raises(ModelError, match=f"line {line}, column") as caught:
        load(source("12", loops))
    assert words in str(caught.value)


@pytest.mark.parametrize("file", ["out.onnx", "out.nnef", "out.nnl"])
def test_writers_refuse_it_by_name(file, load, tmp_path):
    with pytest.raises(UnsupportedError, match="secret_name"):
        edgesmith.convert(load(source(*CASES["window"][:2])), tmp_path / file)
