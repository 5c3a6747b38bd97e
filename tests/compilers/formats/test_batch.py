"""Which first axes are a batch: at import, and when a longer array is run."""

import numpy as np
import pytest

import edgesmith
from edgesmith.errors import DataError, ModelError, OptionError
from tests.support import tflite_builder
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime


def lstm(net, x, *state, **attributes):
    weights = net.normal(1, 16, 3), net.normal(1, 16, 4)
    return net.op("LSTM", x, *weights, *state, hidden_size=4, **attributes)


def length(net, x):
    return net.op("Cast", net.op("Gather", net.op("Shape", x), 0), to=1)


def swapped(net, x):
    return net.op("Transpose", x, perm=[1, 0, 2])


def attention(net, x):
    return net.op("MatMul", net.op("Softmax", net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))), x)


def part(net, x, start, stop=2**31):
    return net.op("Slice", x, [start], [stop], [0])


def delayed(net, x, steps):
    return part(net, net.op("Pad", x, [steps, 0, 0, 0, 0, 0]), 0, -steps)


# Each is a function of an input [free, 2, 3].
COMBINING = {
    "lstm": lstm,
    "mean": lambda net, x: net.op("Sub", x, net.op("ReduceMean", x, axes=[0])),
    "softmax": lambda net, x: net.op("Softmax", x, axis=0),
    "running sum": lambda net, x: net.op("CumSum", x, 0),
    "attention": lambda net, x: attention(net, swapped(net, x)),
    "convolution": lambda net, x: net.op(
        "Conv", net.op("Transpose", x, perm=[1, 2, 0]), net.normal(3, 3, 3), pads=[1, 1]
    ),
    "last step": lambda net, x: net.op("Gather", x, -1),
    "reversed": lambda net, x: net.op("Slice", x, [-1], [-(2**31)], [0], [-1]),
    "delayed": lambda net, x: net.op("Slice", net.op("Pad", x, [1, 0, 0, 0, 0, 0]), [0], [-1], [0]),
    "difference at a distance": lambda net, x: net.op("Sub", x, delayed(net, x, 2)),
    "very long delay": lambda net, x: net.op("Sub", x, delayed(net, x, 200_000)),
    "last four": lambda net, x: part(net, x, -4),
    "first three": lambda net, x: part(net, x, 0, 3),
    "first 48,000": lambda net, x: part(net, x, 0, 48_000),
    "rolled": lambda net, x: net.op("Concat", part(net, x, -4), part(net, x, 0, -4), axis=0),
    "dilated convolution": lambda net, x: net.op(
        "Conv", net.op("Transpose", x, perm=[1, 2, 0]), net.normal(3, 3, 3), pads=[4, 4], dilations=[4]
    ),
    "positions": lambda net, x: net.op(
        "Add", x, net.op("Unsqueeze", net.op("Range", 0.0, length(net, x), 1.0), [1, 2])
    ),
    "table of ten positions": lambda net, x: net.op("Add", x, net.normal(10, 2, 3)),
    "over the length": lambda net, x: net.op("Div", x, length(net, x)),
    "class of the sum": lambda net, x: net.op("ArgMax", net.op("CumSum", x, 0), axis=2),
}
INDEPENDENT = {
    "dense": lambda net, x: net.op("MatMul", net.op("Flatten", x), net.normal(6, 4)),
    "batch-major lstm": lambda net, x: swapped(net, net.op("Squeeze", lstm(net, swapped(net, x)), [1])),
    "attention": attention,
    "merged with another axis": lambda net, x: net.op(
        "Reshape", net.op("Softmax", net.op("Reshape", x, [-1, 3])), [-1, 6]
    ),
    "convolution": lambda net, x: net.op(
        "GlobalMaxPool", net.op("Conv", x, net.normal(4, 2, 3), pads=[1, 1])
    ),
    "flattened": lambda net, x: net.op("Reshape", net.op("Relu", net.op("Reshape", x, [-1])), [-1, 3, 2]),
    "padded and cropped": lambda net, x: net.op("Slice", net.op("Pad", x, [0, 2, 0, 0, 0, 0]), [0], [2], [1]),
    "twin branches": lambda net, x: net.op(
        "Sub", *net.op("Split", net.op("Relu", net.op("Concat", x, net.op("Neg", x), axis=0)), outputs=2)
    ),
    "best two": lambda net, x: net.op("TopK", x, [2], outputs=2)[0],
    "table": lambda net, x: net.op("Gather", net.normal(3, 5), net.op("ArgMax", x, axis=2)),
    "ones like it": lambda net, x: net.op("Concat", x, net.op("Expand", [1.0], net.op("Shape", x)), axis=1),
}
ONLY_ONE = {
    **{
        f"{mode} resize": lambda net, x, mode=mode: net.op(
            "Resize", net.op("Unsqueeze", x, [1]), "", "", [1, 1, 4, 6], mode=mode
        )
        for mode in ("nearest", "linear")
    },
    "reshape": lambda net, x: net.op("MatMul", net.op("Reshape", x, [1, -1]), net.normal(6, 4)),
    "first state": lambda net, x: lstm(net, swapped(net, x), "", "", net.normal(1, 1, 4)),
    "joined heads": lambda net, x: net.op("Concat", *[net.op("Reshape", x, [1, -1, 3])] * 2, axis=1),
}


def model(tmp_path, function, first, rest=(2, 3)):
    net = Net(tmp_path)
    net.out("Identity", function(net, net.input(10, *rest, declared=[first, *rest], name="x")))
    return net


@pytest.mark.parametrize("first", ["seq_len", "N", "n", None])
@pytest.mark.parametrize("name", COMBINING)
def test_an_axis_whose_entries_meet_is_asked_for(tmp_path, name, first):
    net = model(tmp_path, COMBINING[name], first)
    with pytest.raises(OptionError, match="not taken for a batch") as caught:
        net.load()
    wanted = {"dims": [first], "shapes": {}} if first else {"dims": [], "shapes": {"x": [None, 2, 3]}}
    assert caught.value.details == wanted
    net.check(compiled=False, **{"dims": {first: 10}} if first else {"shapes": {"x": [10, 2, 3]}})


@pytest.mark.parametrize("first", ["unk__68", "N", "batch_size", None])
@pytest.mark.parametrize("name", [*INDEPENDENT, *ONLY_ONE])
def test_a_batch_needs_no_flag(tmp_path, name, first):
    (port,) = model(tmp_path, (INDEPENDENT | ONLY_ONE)[name], first).load().graph.inputs
    assert port.source.shape == (1, 2, 3) and port.has_batch


@pytest.mark.parametrize("name", [name for name in COMBINING if name != "table of ten positions"])
def test_an_axis_named_batch_defaults_to_1_but_is_not_split_if_its_entries_meet(tmp_path, name):
    (port,) = model(tmp_path, COMBINING[name], "batch_size").load().graph.inputs
    assert port.source.shape == (1, 2, 3) and not port.has_batch


@pytest.mark.parametrize("declared", [[1, "N", 3], ["B", "N", 3], ["batch", "n", 3]])
def test_a_short_name_on_a_later_axis_is_asked_for_if_its_entries_meet(tmp_path, declared):
    net = Net(tmp_path)
    net.out("ReduceMax", net.input(1, 10, 3, declared=declared), axes=[1])
    with pytest.raises(OptionError, match="not taken for a batch") as caught:
        net.load()
    assert caught.value.details["dims"] == [declared[1]]
    assert net.load(dims={declared[1]: 10}).graph.inputs[0].has_batch


def test_a_short_name_beside_the_steps_is_the_batch(tmp_path):
    net = Net(tmp_path)
    net.out("Identity", lstm(net, net.input(10, 1, 3, declared=["t", "N", 3])))
    assert net.load(dims={"t": 10}).graph.inputs[0].source.shape == (10, 1, 3)


def test_a_model_that_needs_a_longer_axis_says_how_to_give_it(tmp_path):
    net = model(tmp_path, lambda net, x: net.op("Reshape", x, [5, 12]), "frames")
    with pytest.raises(ModelError, match="--dim frames=") as caught:
        net.load()
    assert caught.value.details["dims"] == ["frames"]


def test_steps_are_asked_for_beside_a_batch_that_only_fits_at_one(tmp_path):
    net = Net(tmp_path)
    x, extra = net.input(10, 1, 3, declared=["t", 1, 3]), net.input(1, 4, declared=["batch", 4])
    net.out("Add", lstm(net, x), net.op("Reshape", extra, [4]))
    with pytest.raises(OptionError, match="--dim t="):
        net.load()


def test_unnamed_first_axes_can_have_different_sizes(tmp_path):
    net = Net(tmp_path)
    queries, keys = (net.input(rows, 3, declared=[None, 3]) for rows in (2, 5))
    net.out("Gemm", queries, keys, transB=1)
    with pytest.raises(OptionError, match="--shape x1="):
        net.load()
    net.check(compiled=False, shapes={"x0": [2, 3], "x1": [5, 3]})


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("seq_len", 1, {"dims": {"seq_len": 1}}),
        ("seq_len", "batch", {"dims": {"seq_len": 1}}),
        (None, 1, {"shapes": {"x": [1, 1, 3]}}),
        (1, 1, {}),
    ],
)
def test_a_port_knows_that_it_holds_one_step(tmp_path, first, second, options):
    net = Net(tmp_path)
    net.out("Identity", lstm(net, net.input(1, 1, 3, declared=[first, second, 3], name="x")))
    assert not net.load(**options).graph.inputs[0].has_batch


def test_a_fixed_batch_of_one_step_is_a_batch(tmp_path):
    assert (
        model(tmp_path, lambda net, x: lstm(net, swapped(net, x)), 1, (1, 3)).load().graph.inputs[0].has_batch
    )


@pytest.mark.parametrize(("first", "dims"), [("seq_len", {"seq_len": 1}), ("batch_size", {})])
def test_steps_are_not_run_as_samples(tmp_path, first, dims):
    net = model(tmp_path, lstm, first, (1, 3))
    edgesmith.compile(net.load(dims=dims)).save(tmp_path / "bundle")
    bundle = edgesmith.Bundle.load(tmp_path / "bundle")
    with pytest.raises(DataError, match=r"not a batch.*length of 10.*\[10, 1, 1, 3\]"):
        bundle.run(net.feed)
    with pytest.raises(DataError, match=r"not a batch.*length of 10.*\[10, 1, 1, 3\]"):
        edgesmith.api.fit_to_bundle(net.feed, bundle)
    samples = {"x": net.feed["x"][:, None]}
    assert len(edgesmith.api.fit_to_bundle(samples, bundle)) == 10
    assert_matches(bundle.run(samples), onnx_runtime(net.path, samples))


def test_steps_run_in_a_row_where_the_state_is_kept(tmp_path):
    net = Net(tmp_path)
    x, start = net.input(10, 1, 3, declared=["t", 1, 3]), net.input(value=np.zeros((1, 1, 4), np.float32))
    y, last = net.out(
        "GRU", x, net.normal(1, 12, 3), net.normal(1, 12, 4), "", "", start, hidden_size=4, outputs=2
    )
    bundle = edgesmith.compile(net.load(dims={"t": 1}, state={start: last}))
    assert_matches(bundle.run({x: net.feed[x]}, consecutive=True), {y: net.expected()[y]})
    with pytest.raises(DataError, match="--consecutive"):
        bundle.run({x: net.feed[x]})


@pytest.mark.parametrize("axis", [0, 1])
def test_tflite_and_nnl(tmp_path, axis):
    net = tflite_builder.Net()
    x = net.input([1, 3], name="x", shapeSignature=[-1, 3])
    net.finish(net.op("CUMSUM", x, net.ints(axis)))
    (tmp_path / "model.nnl").write_text(f"input x: float32[rows, 3]\noutput y = softmax(x, axis={axis})\n")
    for path in net.save(tmp_path), tmp_path / "model.nnl":
        if axis:
            assert edgesmith.load(path).graph.inputs[0].has_batch
        else:
            with pytest.raises(OptionError, match="not taken for a batch"):
                edgesmith.load(path)


def test_the_sequence_of_an_exported_lstm_is_asked_for(cases):
    with pytest.raises(OptionError, match="--dim seq_len="):
        edgesmith.load(cases / "faults/seq_lstm.onnx")


@pytest.mark.parametrize(("row", "has_batch"), [("b", True), ("n - 1 - b", False), ("b - 4", False)])
def test_a_custom_operator_keeps_the_batch_that_it_reads_and_writes_alike(tmp_path, row, has_batch):
    (tmp_path / "model.nnl").write_text(f"""
        input x: float32[batch, 3]
        operator pairs(x) {{
            n, width = x.shape
            output y: float32[x.shape]
            parallel b in 0..n, i in 0..width {{
                y[b, i] = x[b, i] + (x[{row}, i + 1] ?? 0)
            }}
        }}
        output y = pairs(x)
    """)
    assert edgesmith.load(tmp_path / "model.nnl").graph.inputs[0].has_batch == has_batch
