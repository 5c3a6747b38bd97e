"""The fused operators of transformers, against ONNX Runtime: at fixed sizes, and with ranges and caches."""

import numpy as np
import onnx
import pytest

import edgesmith
from edgesmith.errors import DataError, UnsupportedError
from edgesmith.ir.interpreter import Interpreter
from edgesmith.passes.pipeline import prepare
from tests.support.decoders import (
    BOOL,
    DEPTH,
    HEADS,
    SHARED,
    Decoder,
    assert_lean,
    attention_of,
    titles,
    transposed,
)
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime

INT32, WIDTH = onnx.TensorProto.INT32, HEADS * DEPTH
RESULTS = ["y", "present.key", "present.value"]
GROUPED = "com.microsoft.GroupQueryAttention"


def grouped(net, packed=False, rotary=False, more=(), **attributes):
    rows = [net.rows(HEADS + 2 * SHARED), "", ""] if packed else map(net.rows, (HEADS, SHARED, SHARED))
    last = net.op("Sub", net.op("ReduceSum", net.mask, [1], keepdims=0), 1)
    sizes = (net.op("Cast", x, to=INT32) for x in (last, net.total))
    tables = net.tables(DEPTH // 2) if rotary else ("", "")
    attributes |= {"num_heads": HEADS, "kv_num_heads": SHARED, "do_rotary": int(rotary)}
    caches = net.cache("key"), net.cache("value")
    net.out(GROUPED, *rows, *caches, *sizes, *tables, *more, outputs=RESULTS, **attributes)
    return net


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "rotary": True, "scale": 0.1},
        {"rotary": True, "rotary_interleaved": 1, "local_window_size": 3},
        {"rotary": True, "more": ["positions"]},
    ],
)
def test_grouped_queries_with_a_cache_that_grows(tmp_path, options):
    graph = grouped(Decoder(tmp_path), **options).checked(hidden=())
    assert_lean(graph, options.get("local_window_size"), 2 * options.get("rotary", 0))


@pytest.mark.parametrize(
    "options", [{"softcap": 0.5}, {"smooth_softmax": 1}, {"more": ["", "", [1.0, -1, 2, 0]]}]
)
def test_grouped_queries_with_changed_scores(tmp_path, options):
    grouped(Decoder(tmp_path), **options).checked(hidden=())


def test_a_mask_with_zeros_fails_once_the_cache_has_grown(tmp_path):
    net = grouped(Decoder(tmp_path))
    interpreter = Interpreter(prepare(net.imported().graph))
    (prompt, expected), (step, _) = net.runs((4, 1), hidden=(3,))
    assert_matches(
        {"y": interpreter.run_at_true_sizes(prompt)["y"][:, :3]}, {"y": expected["y"][:, :3]}, 1e-5
    )
    with pytest.raises(DataError):
        interpreter.run_at_true_sizes(step)


@pytest.mark.parametrize(
    ("past", "tokens", "lengths"), [(5, 1, [6, 3]), (9, 1, [2, 7]), (0, 3, [3, 3]), (9, 3, [7])]
)
def test_grouped_queries_with_a_cache_of_fixed_size(tmp_path, past, tokens, lengths):
    net, batch = Net(tmp_path), len(lengths)
    rows = [net.input(batch, tokens, heads * DEPTH) for heads in (HEADS, SHARED, SHARED)]
    caches = [net.input(batch, SHARED, past, DEPTH) for _ in range(2)]
    sizes = net.input(value=np.int32(lengths) - 1), np.int32(max(lengths))
    tables = net.normal(16, DEPTH // 2), net.normal(16, DEPTH // 2)
    net.out(
        GROUPED, *rows, *caches, *sizes, *tables, outputs=3, num_heads=HEADS, kv_num_heads=SHARED, do_rotary=1
    )
    net.check(compiled=False)
    edgesmith.convert(net.load(), tmp_path / "out.onnx")
    assert_matches(onnx_runtime((tmp_path / "out.onnx").read_bytes(), net.feed), net.expected(), 1e-5)


def test_an_input_that_would_change_the_result_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="its input 12"):
        grouped(Decoder(tmp_path), more=["", "", "", [1.0]]).imported()


@pytest.mark.parametrize("is_masked", [False, True])
def test_the_standard_operators(tmp_path, is_masked):
    net = Decoder(tmp_path, opset=23)
    net.x = net.op("RMSNormalization", net.x, net.normal(WIDTH))
    tables = [net.weight(table) for table in net.tables(DEPTH // 4)]
    q, k = (
        net.op(
            "RotaryEmbedding",
            net.rows(n),
            *tables,
            net.positions,
            num_heads=n,
            rotary_embedding_dim=DEPTH // 2,
        )
        for n in (HEADS, SHARED)
    )
    mask = ""
    if is_masked:
        mask = net.op("Unsqueeze", net.op("Cast", net.mask, to=BOOL), [1, 2])
        mask = net.op("Expand", mask, net.vector(1, 1, net.new, net.total))
    inputs = q, k, net.rows(SHARED), mask, net.cache("key"), net.cache("value")
    net.out("Attention", *inputs, outputs=RESULTS, is_causal=1, q_num_heads=HEADS, kv_num_heads=SHARED)
    graph = net.checked()
    assert_lean(graph, rotaries=2)
    assert titles(graph)["Normalise"] == 1


@pytest.mark.parametrize("batch", [1, 2])
def test_multi_head_attention_with_a_cache(tmp_path, batch):
    net = Decoder(tmp_path, batch=batch)
    tables = [net.weight(table) for table in net.tables(DEPTH // 2)]
    q, k = (
        net.op("com.microsoft.RotaryEmbedding", net.rows(HEADS), places, *tables, interleaved=batch - 1)
        for places in (net.positions, net.vector(net.past))
    )
    inputs = q, k, net.rows(HEADS), "", net.op("Cast", net.mask, to=INT32), ""
    caches = net.cache("key", HEADS), net.cache("value", HEADS)
    net.out(
        "com.microsoft.MultiHeadAttention",
        *inputs,
        *caches,
        outputs=RESULTS,
        num_heads=HEADS,
        unidirectional=1,
    )
    assert_lean(net.checked(), rotaries=2)


def test_projected_attention_with_one_cache_for_keys_and_values(tmp_path):
    net = Decoder(tmp_path)
    weights = net.normal(WIDTH, 3 * WIDTH) / 8, net.normal(3 * WIDTH)
    inputs = net.x, *weights, net.op("Cast", net.mask, to=INT32), net.cache("both", HEADS, (2,))
    net.out(
        "com.microsoft.Attention", *inputs, outputs=["y", "present.both"], num_heads=HEADS, unidirectional=1
    )
    graph = net.checked()
    assert attention_of(graph).op.causal and titles(graph)["Append"] == 1


def test_fixed_sizes_with_each_kind_of_mask(tmp_path):
    net = Net(tmp_path)
    x, other = net.input(2, 3, 8), net.input(2, 5, 8)
    masks = (
        np.int32([2, 3]),
        np.int32([3, 3, 1, 0]),
        np.int32([[1, 0, 1], [1, 1, 0]]),
        np.int32([np.eye(3)] * 2),
    )
    for mask in masks:
        weights = net.normal(8, 20), net.normal(20), net.input(value=mask), "", net.normal(1, 2, 3, 3)
        net.out("com.microsoft.Attention", x, *weights, num_heads=2, qkv_hidden_sizes=[4, 4, 12], scale=0.2)
    net.out(
        "com.microsoft.MultiHeadAttention", x, other, other, net.normal(24), np.int32([4, 2]), num_heads=2
    )
    cached = net.input(2, 2, 5, 4)
    net.out("com.microsoft.MultiHeadAttention", x, cached, cached, net.normal(24), num_heads=2)
    tables = net.normal(9, 1), net.normal(9, 1)
    net.out("com.microsoft.RotaryEmbedding", cached, [3], *tables, rotary_embedding_dim=2, num_heads=2)
    net.check(compiled=False)


def test_an_optimised_encoder_with_ranges(tmp_path):
    net = Net(tmp_path)
    ids, kinds, mask = (net.input(value=np.int32([[1]]), declared=["batch", "length"]) for _ in range(3))
    tables = net.normal(9, 8), net.normal(7, 8), net.normal(2, 8), net.normal(8), net.normal(8)
    x, lengths = net.op("com.microsoft.EmbedLayerNormalization", ids, kinds, *tables, mask, outputs=2)
    y = net.op("com.microsoft.Attention", x, net.normal(8, 24), net.normal(24), lengths, num_heads=2)
    y = net.op("com.microsoft.SkipLayerNormalization", y, x, *net.normal(3, 8))
    y = net.op(
        "com.microsoft.BiasGelu", net.op("SimplifiedLayerNormalization", y, net.normal(8)), net.normal(8)
    )
    net.out(
        "com.microsoft.SkipSimplifiedLayerNormalization",
        y,
        x,
        *net.normal(2, 8),
        outputs=["y", "", "", "sum"],
    )
    graph = prepare(net.load(dims={"batch": "1..3", "length": "1..7"}).graph)
    attention = attention_of(graph)
    assert attention.op.is_sized(attention.inputs) and attention.inputs[3].shape == (3, 1, 1, 7)
    assert not transposed(graph)
    for shape in ((1, 1), (2, 4), (3, 7)):
        given = {name: np.int32(net.random.integers(0, top, shape)) for name, top in ((ids, 9), (kinds, 2))}
        given[mask] = np.int32(np.arange(shape[1]) <= net.random.integers(0, shape[1], (shape[0], 1)))
        expected = onnx_runtime(net.model().SerializeToString(), given)
        assert_matches(Interpreter(graph).run_at_true_sizes(given), expected, 1e-5)


def test_a_buffer_that_tensor_scatter_fills_is_written_in_place(tmp_path):
    net = Decoder(tmp_path, opset=24)
    start, names = net.input(value=[0], name="start"), ("past.key", "past.value")
    caches = {name: np.zeros((1, SHARED, 8, DEPTH), np.float32) for name in names}
    k, v = (
        net.out(
            "TensorScatter", net.input(value=caches[old], name=old), net.heads(SHARED), start, outputs=[new]
        )
        for old, new in zip(names, RESULTS[1:], strict=True)
    )
    lengths = net.op("Add", start, net.new)
    net.out("Attention", net.heads(HEADS), k, v, "", "", "", lengths, is_causal=1, outputs=["y"])
    net.inputs = [x for x in net.inputs if x.name not in ("mask", "positions")]
    net.nodes = [x for x in net.nodes if not {"mask", net.total, net.past} & {*x.input, *x.output}]
    graph = prepare(net.load(dims={"new": "1..5"}, state={"past.*": "present.*"}).graph)
    assert titles(graph)["Append"] == 2 and attention_of(graph).inputs[1].rank == 4
    interpreter = Interpreter(graph)
    for past, count in ((0, 3), (3, 1), (2, 5)):
        given = {"x": net.normal(1, count, WIDTH), "start": np.array([past])}
        expected = onnx_runtime(net.model().SerializeToString(), given | caches)
        caches = {name: expected.pop(name.replace("past", "present")) for name in names}
        assert_matches(interpreter.run_at_true_sizes(given), expected, 1e-5)
    with pytest.raises(DataError):
        interpreter.run_at_true_sizes(given | {"start": np.array([4])})
