"""Quantised weights of float models stay packed, and mean what ONNX Runtime means by them."""

from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper

import edgesmith
from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.ir import ops
from edgesmith.ir.interpreter import Interpreter, interpret
from edgesmith.passes import prepare
from tests.support.conversion import through_nnef, through_onnx
from tests.support.oracles import assert_matches, onnx_runtime

INT4, UINT4 = map(helper.tensor_dtype_to_np_dtype, (TensorProto.INT4, TensorProto.UINT4))


def scales(net, *shape, dtype=np.float32):
    return net.random.uniform(0.005, 0.02, shape).astype(dtype)


def integers(net, low, high, *shape, dtype=np.uint8):
    return net.random.integers(low, high, shape).astype(np.int16).astype(dtype)


def packed_graph(net, tolerance=1e-5):
    """Checks the prepared graph against ONNX Runtime, and that no float matrix is left in it."""
    graph = prepare(net.load().graph)
    results = interpret(graph, net.feed)
    as_given = {port.name: results[port.name].astype(port.source.dtype) for port in graph.outputs}
    assert_matches(as_given, net.expected(), tolerance)
    assert not any(isinstance(node.op, ops.Dense | ops.MatMul | ops.Conv) for node in graph.nodes)
    assert not [note for note in graph.notes if "widened to float32" in note]
    return graph


def packed_nodes(graph):
    return [node for node in graph.nodes if isinstance(node.op, ops.PackedOp)]


def n_bits(net, x, depth, bits=4, block=32, zeros=None, more=(), dtype=np.float32, **attributes):
    rows, blocks = 12, -(-depth // block)
    zero_points = {
        None: "",
        "packed": integers(net, 0, 256, rows, -(-blocks * bits // 8)),
        "floats": net.random.uniform(0, 2**bits, (rows, blocks)).astype(dtype),
    }
    codes, own = (
        integers(net, 0, 256, rows, blocks, block * bits // 8),
        scales(net, rows, blocks, dtype=dtype),
    )
    return net.out(
        "com.microsoft.MatMulNBits", x, codes, own, zero_points[zeros], *more,
        K=depth, N=rows, bits=bits, block_size=block, **attributes,
    )  # fmt: skip


def test_matmul_n_bits(net):
    x, odd = net.input(2, 3, 96), net.input(1, 75)
    n_bits(net, x, 96)
    n_bits(net, x, 96, block=16, zeros="floats", more=("", net.normal(12)))
    n_bits(net, x, 96, more=(np.arange(96, dtype=np.int32) // 32,))
    n_bits(net, x, 96, bits=8, zeros="packed")
    n_bits(net, x, 96, bits=2)
    n_bits(net, odd, 75, zeros="packed")
    n_bits(net, odd, 75, block=128)
    assert [node.op.encoding.bits for node in packed_nodes(packed_graph(net))] == [4, 4, 4, 8, 4, 4, 4]


def test_accuracy_level_4_quantises_activations_by_the_weights_blocks(net):
    x = net.input(3, 128)
    n_bits(net, x, 128, accuracy_level=4)
    n_bits(net, x, 128, block=64, zeros="packed", accuracy_level=4)
    packed_graph(net)


def test_a_float16_model_keeps_float16_scales(net):
    n_bits(net, net.input(value=net.normal(3, 64).astype(np.float16)), 64, dtype=np.float16)
    (node,) = packed_nodes(packed_graph(net, tolerance=2e-3))
    assert node.op.weights(node).nbytes == 12 * 2 * 18


def test_what_does_not_fit_is_refused(net):
    n_bits(net, net.input(1, 64), 64, more=(np.arange(64, dtype=np.int32) % 2,))
    with pytest.raises(UnsupportedError, match="g_idx reorders"):
        net.load()
    net.nodes, net.outputs = [], []
    net.out(
        "com.microsoft.MatMulNBits",
        "x0",
        integers(net, 0, 9, 4, 1, 16),
        scales(net, 8),
        K=64,
        N=4,
        block_size=32,
    )
    with pytest.raises(ModelError, match="should have 128 values"):
        net.load()


def test_gather_block_quantised(net):
    net.opset, kind = 21, "com.microsoft.GatherBlockQuantized"
    ids = net.input(value=np.array([[0, 6, -1]]))
    net.out(kind, integers(net, -8, 8, 7, 48, dtype=INT4), ids, scales(net, 7, 3), block_size=16)
    zeros = integers(net, 0, 16, 7, 3, dtype=UINT4)
    net.out(kind, integers(net, 0, 16, 7, 40, dtype=UINT4), ids, scales(net, 7, 3), zeros, block_size=16)
    net.out(kind, integers(net, 0, 256, 7, 32), ids, scales(net, 7, 2), block_size=32)
    net.out(
        kind, integers(net, 0, 256, 7, 32), ids, scales(net, 7, 4), integers(net, 0, 256, 7, 2), block_size=16
    )
    net.out(kind, integers(net, 0, 256, 7, 32), ids, scales(net, 7, 2), block_size=16, bits=8)
    assert [node.op.encoding.bits for node in packed_nodes(packed_graph(net))] == [4, 4, 4, 4, 8]


def weight_only(net):
    net.opset, x, image = 21, net.input(3, 40), net.input(1, 8, 4, 4)

    def weights(steps, *scaling, **attributes):
        return net.op("DequantizeLinear", steps, *scaling, **attributes)

    net.out(
        "MatMul",
        x,
        weights(integers(net, -8, 8, 40, 6, dtype=INT4), scales(net, 3, 6), axis=0, block_size=16),
    )
    stored = (
        integers(net, 0, 16, 6, 40, dtype=UINT4),
        scales(net, 6, 5),
        integers(net, 0, 16, 6, 5, dtype=UINT4),
    )
    net.out("Gemm", x, weights(*stored, axis=1, block_size=8), net.normal(6), transB=1)
    net.out("MatMul", x, weights(integers(net, -128, 128, 40, 6, dtype=np.int8), scales(net, 6), axis=1))
    net.out("MatMul", x, weights(integers(net, 0, 256, 1, 40, 6), 0.01, np.uint8(99)))
    table = weights(integers(net, -128, 128, 9, 40, dtype=np.int8), scales(net, 9), axis=0)
    net.out("Gather", table, net.input(value=np.array([8, 1])))
    net.out("MatMul", x, net.op("Transpose", table))
    for size, stride in ((1, 2), (3, 1)):
        filters = weights(integers(net, -128, 128, 24, 8, size, size, dtype=np.int8), scales(net, 24), axis=0)
        net.out("Conv", image, filters, net.normal(24), pads=[size // 2] * 4, strides=[stride] * 2)


def test_weight_only_qdq(net):
    weight_only(net)
    nodes = packed_nodes(packed_graph(net))
    assert [node.op.encoding.bits for node in nodes] == [4, 4, 8, 8, 8, 8, 8, 8]
    assert nodes[4].inputs[1:3] == nodes[5].inputs[1:3]


def test_weights_that_are_widened_are_noted(net):
    steps = integers(net, -128, 128, 8, 6, dtype=np.int8)
    net.out("MatMul", net.input(3, 8), net.op("DequantizeLinear", steps, scales(net, 8), axis=0))
    graph = prepare(net.load().graph)
    assert_matches(interpret(graph, net.feed), net.expected())
    assert graph.notes == [
        "Quantised weights are widened to float32 for weights whose scales change along the sum: 1 tensor, "
        "now of 192 bytes."
    ]


def dynamic(net, x):
    """Weights have 7 bits, which ONNX Runtime's kernels sum without saturating on any processor."""
    coded, scale, zero = net.op("DynamicQuantizeLinear", x, outputs=3)
    signed, unsigned = integers(net, -60, 60, 8, 5, dtype=np.int8), integers(net, 70, 190, 8, 5)
    for steps, own, own_zero in (
        (signed, scales(net, 5), np.zeros(5, np.int8)),
        (unsigned, 0.01, np.uint8(120)),
    ):
        both = net.op("Mul", scale, own)
        sums = net.op("Cast", net.op("MatMulInteger", coded, steps, zero, own_zero), to=TensorProto.FLOAT)
        net.out("Add", net.op("Mul", sums, both), net.normal(5))
    net.out(
        "com.microsoft.MatMulIntegerToFloat", coded, signed, scale, scales(net, 5), zero, "", net.normal(5)
    )
    net.out("com.microsoft.DynamicQuantizeMatMul", x, unsigned, scales(net, 5), integers(net, 120, 130, 5))


def test_dynamic_quantisation(net):
    dynamic(net, net.input(2, 3, 8))
    coded, scale, zero = net.op("DynamicQuantizeLinear", net.input(1, 4, 9), outputs=3)
    sums = net.op(
        "ConvInteger", coded, integers(net, 70, 190, 6, 4, 3), zero, np.uint8(128), pads=[1, 1], strides=[2]
    )
    net.out("Mul", net.op("Mul", scale, 0.01), net.op("Cast", sums, to=TensorProto.FLOAT))
    graph = packed_graph(net)
    assert len(packed_nodes(graph)) == 5
    assert not any(node.op == ops.Binary("add") for node in graph.nodes)


def test_padding_stays_out_of_a_dynamic_range(net):
    dynamic(net, net.op("Add", net.input(1, 3, 8, declared=[1, "tokens", 8]), -10.0))
    net.feed["x0"] += 10
    graph = prepare(net.load(dims={"tokens": "1..6"}).graph)
    assert len(packed_nodes(graph)) == 4
    assert_matches(Interpreter(graph).run_at_true_sizes(net.feed), net.expected(), 1e-5)


def test_tied_embeddings_are_one_tensor(net):
    x, ids = net.input(2, 16), net.input(value=np.array([3, 4]))
    table, steps = net.normal(9, 16), integers(net, 0, 256, 9, 16)
    net.out("Gather", table, ids)
    net.out("Mul", net.op("MatMul", x, table.T.copy()), 0.5)
    net.out("DequantizeLinear", net.op("Gather", steps, ids), 0.01, np.uint8(99))
    net.out("MatMul", x, net.op("DequantizeLinear", steps.T.copy(), 0.01, np.uint8(99)))
    graph = prepare(net.load().graph)
    assert_matches(interpret(graph, net.feed), net.expected())
    assert sorted(x.dtype.name for x in graph.constants() if x.size == 9 * 16) == ["float32", "uint8"]


def test_convert_keeps_weights_packed_in_onnx_and_notes_that_other_formats_widen_them(net, tmp_path):
    weight_only(net)
    dynamic(net, net.input(2, 8))
    n_bits(net, net.input(2, 64), 64, accuracy_level=4)
    graph, expected, folder = net.load().graph, net.expected(), tmp_path / "written"
    folder.mkdir()
    for result in through_onnx(graph, net.feed, folder) + through_nnef(
        graph, net.feed, folder, with_tract=False
    ):
        assert_matches(result, expected, 1e-5)
    assert len(packed_nodes(prepare(edgesmith.load(folder / "model.onnx").graph))) == 13
    assert "NNL has no packed weights" in " ".join(edgesmith.convert(net.path, folder / "model.nnl"))
    assert_matches(interpret(edgesmith.load(folder / "model.nnl").graph, net.feed), expected, 1e-5)


@pytest.mark.long
def test_dynamically_quantised_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    ids = np.array([[101, 1996, 4937, 2938, 2006, 1996, 13523, 1012, 102]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    bundle = edgesmith.compile(path, dims={"sequence_length": 9})
    assert bundle.report.memory.weights_bytes < 1.05 * Path(path).stat().st_size
    # A last bit can move an activation by a step, as it does between ONNX Runtime's own kernels.
    assert_matches(bundle.run(inputs), onnx_runtime(path, inputs), 0.05)
