"""How tensors are stored, the import options, and files that must be refused."""

import contextlib
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import edgesmith
from edgesmith.errors import EdgesmithError, ModelError, OptionError, UnsupportedError
from edgesmith.ir.interpreter import interpret
from tests.support.oracles import assert_matches, litert
from tests.support.tflite_builder import Net
from tests.support.tflite_cases import CASES, build

WEIGHTS = np.random.default_rng(1).integers(-7, 8, (4, 6))


def dense(weights, **fields):
    """`weights` makes the tensor in the Net that it is given."""
    net = Net()
    x = net.input([1, 6], name="x", **fields)
    return net.finish(net.op("FULLY_CONNECTED", x, weights(net), None, name="y"))


def plain(net):
    return net.constant(WEIGHTS, "float32", name="w")


def assert_like_plain(graph):
    net = dense(plain)
    assert_matches(interpret(graph, net.feeds), litert(net.to_bytes(), net.feeds), 1e-6)


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operator_code_may_be_in_either_field(imported, unset):
    net = dense(plain)
    setattr(net.model.operatorCodes[0], unset, 0)
    assert_matches(interpret(imported(net), net.feeds), litert(net.to_bytes(), net.feeds), 1e-6)


def bfloat16(net):
    upper_halves = WEIGHTS.astype("<f4").view("<u2")[:, 1::2].tobytes()
    return net.op("CAST", net.stored(upper_halves, (4, 6), "bfloat16"), dtype="float32")


@pytest.mark.parametrize(
    ("weights", "note"),
    [
        (lambda net: net.op("DEQUANTIZE", net.constant(WEIGHTS, "float16"), dtype="float32"), "float16"),
        (bfloat16, ""),
    ],
)
def test_narrow_floats_are_widened(imported, weights, note):
    graph = imported(dense(weights))
    assert_like_plain(graph)
    assert note in " ".join(graph.notes)


@pytest.mark.parametrize("block", [1, 3])
def test_sparse_weights(imported, block):
    blocks = WEIGHTS.reshape(4, -1, block)
    kept = np.arange(blocks.size // block).reshape(4, -1) % 3 != 1
    rows = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT([0, *kept.sum(axis=1).cumsum().tolist()]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=schema.Uint8VectorT(kept.nonzero()[1].tolist()),
    )
    levels = [schema.DimensionMetadataT(denseSize=4), rows, schema.DimensionMetadataT(denseSize=block)]
    layout = schema.SparsityParametersT([0, 1, 2], [1], levels)
    content = blocks[kept].astype("float32").tobytes()
    net = dense(lambda net: net.op("DENSIFY", net.stored(content, (4, 6), "float32", sparsity=layout)))
    assert_matches(interpret(imported(net), net.feeds), litert(net.to_bytes(), net.feeds))


def test_weights_past_the_flatbuffer(imported):
    net = dense(plain)
    content = net.model.buffers[1].data.tobytes()
    net.model.buffers[1] = schema.BufferT(offset=4096, size=len(content))
    whole = net.to_bytes().ljust(4096, b"\0") + content
    assert_like_plain(imported(whole))
    with pytest.raises(ModelError, match="cut short"):
        imported(whole[:-1])


@pytest.mark.parametrize(
    ("options", "batch"), [({}, 1), ({"dims": {"batch": 3}}, 3), ({"shapes": {"x": [5, 6]}}, 5)]
)
def test_a_free_batch(imported, options, batch):
    net = dense(plain, shapeSignature=[-1, 6])
    x = np.random.default_rng(0).random((batch, 6), np.float32)
    expected = litert(net.to_bytes(), {"x": x[:, None]})["y"][:, 0]
    assert_matches(interpret(imported(net, **options), {"x": x}), {"y": expected})


def test_other_free_dimensions_must_be_pinned(imported):
    net = Net()
    net.finish(net.op("RELU", net.input([1, 1, 1, 3], name="image", shapeSignature=[-1, -1, -1, 3])))
    with pytest.raises(OptionError, match="--shape image=1xSIZExSIZEx3"):
        imported(net)
    assert imported(net, shapes={"image": [1, 4, 5, 3]}).outputs[0].tensor.shape == (1, 4, 5, 3)


def test_an_input_and_an_output_pair_as_state(imported):
    net = Net()
    total = net.op("ADD", net.input([2], name="x"), net.input([2], name="before"), name="after")
    graph = imported(net.finish(net.op("NEG", total), total), state={"before": "after"})
    assert [(state.current.name, state.following.name) for state in graph.states] == [("before", "after")]


def test_a_model_is_cut_before_what_is_refused(imported):
    net = Net()
    x = net.input([1, 4, 4])
    net.finish(net.op("Decode", net.op("NEG", x, name="box encodings"), net.op("LOGISTIC", x, name="scores")))
    graph = imported(net, outputs=["box encodings", "scores"])
    assert [port.name for port in graph.outputs] == ["box encodings", "scores"]
    with pytest.raises(OptionError, match=r'"score", but the model has no such tensor.*"scores"'):
        imported(net, outputs=["score"])


def test_all_unsupported_operators_are_named_at_once(imported):
    net = Net()
    y = net.op(
        "FlexErf", net.op("MULTINOMIAL", net.op("MULTINOMIAL", net.input([4]), name="a"), name="b"), name="c"
    )
    with pytest.raises(UnsupportedError) as caught:
        imported(net.finish(y))
    assert 'MULTINOMIAL, at nodes "a", "b"\n  FlexErf (custom), at node "c"' in str(caught.value)


def test_a_shape_that_depends_on_the_data(imported):
    net = Net()
    net.finish(net.op("RESHAPE", net.input([4]), net.input([2], "int32", name="size"), name="y"))
    with pytest.raises(
        UnsupportedError, match=re.escape('"y" (RESHAPE): its shape ("size") depends on the data')
    ):
        imported(net)


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (lambda net: net.constant(WEIGHTS * np.nan, "float32", name="w"), 'tensor "w" are NaN'),
        (lambda net: net.stored(bytes(8), (4, 6), "float32", name="w"), "needs 96 bytes"),
        (lambda net: net.stored(bytes(8), (2**20, 2**20), "float32"), "impossible shape"),
        (lambda net: net.tensor((4, 6), name="w"), '"w" has no stored values'),
        (lambda net: net.stored(bytes(8), (1,), "string"), "type STRING"),
        (lambda net: net.constant(WEIGHTS, "int8", (np.nan, 0)), "scale that is negative, infinite or NaN"),
        (lambda net: net.constant(WEIGHTS, "int8", ([1, 2, 3], 0)), "3 scales"),
        (lambda net: net.constant(WEIGHTS, "int8", (1, 300)), "zero point outside"),
        (
            lambda net: net.op("FILL", net.ints([2**14, 2**14]), net.constant(1, "float32"), dtype="float32"),
            "64 MiB",
        ),
        (lambda net: net.constant(WEIGHTS[:, :5], "float32"), r'"y" \(FULLY_CONNECTED\): it cannot reshape'),
    ],
)
def test_bad_weights(imported, weights, words):
    with pytest.raises(ModelError, match=words):
        imported(dense(weights))


def test_awkward_names(tmp_path):
    net = Net()
    names = ["a:0", "a_0", "a:0", "", 'int */ "\n#error', "输入"]
    inputs = [net.input([2], name=name) for name in names]
    bundle = edgesmith.compile(net.finish(net.op("PACK", *inputs, values_count=6, name="y")).save(tmp_path))
    ports = ["a:0", "a_0", "a:0_2", "tensor_3", *names[4:]]
    values = np.arange(12, dtype=np.float32).reshape(6, 2)
    assert_matches(bundle.run(dict(zip(ports, values, strict=True))), {"y": values})


def corrupted(content, rng):
    """A few bytes or aligned words replaced, by chance values or by those at the edges of a field."""
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = rng.integers(8, len(data) - 4)
        if rng.random() < 0.5:
            data[at] = rng.choice([0, 1, 2, 255, rng.integers(256)])
        else:
            word = rng.choice([0, 1, 3, 2**31 - 1, 2**31, 2**32 - 1, 2**16, 2**24])
            data[at & ~3 : (at & ~3) + 4] = int(word).to_bytes(4, "little")
    return bytes(data)


@pytest.mark.parametrize("name", list(CASES)[::12])
def test_a_corrupt_file_gives_a_sound_graph_or_a_message(imported, name):
    content, rng = build(name, 0).to_bytes(), np.random.default_rng(0)
    refused = 25
    for _ in range(25):
        with contextlib.suppress(EdgesmithError):
            imported(corrupted(content, rng))
            refused -= 1
    assert refused
