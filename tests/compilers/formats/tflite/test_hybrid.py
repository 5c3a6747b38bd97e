"""Float activations by quantised weights: the weights stay packed, and the results are LiteRT's."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

import edgesmith
from edgesmith.errors import ModelError
from edgesmith.ir import ops
from edgesmith.ir.interpreter import interpret
from edgesmith.passes import prepare
from tests.support.oracles import assert_matches, litert
from tests.support.tflite_builder import RELU, VALID, Net


def int8(net, shape, quant):
    """Converters leave out -128, which LiteRT's kernels cannot negate."""
    return net.constant(net.rng.integers(-127, 128, shape), "int8", quant)


def int4(net, shape, quant=None):
    return net.stored(net.rng.bytes(np.prod(shape) // 2), shape, "int4", quant)


def blockwise(net, rows, depth, block=32):
    weights = int4(net, (rows, depth))
    scales = net.constant(net.rng.uniform(0.01, 0.02, (rows, depth // block)), "float16")
    net.graph.tensors[weights.index].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales.index, -1, block),
    )
    return weights


def packed_bits(net, folder, kernels=OpResolverType.BUILTIN_REF):
    graph = prepare(edgesmith.load(net.save(folder)).graph)
    assert_matches(interpret(graph, net.feeds), litert(net.to_bytes(), net.feeds, kernels), 1e-5)
    assert not any(isinstance(node.op, ops.Dense | ops.MatMul | ops.Conv) for node in graph.nodes)
    return [node.op.encoding.bits for node in graph.nodes if isinstance(node.op, ops.PackedOp)]


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_products_quantise_each_row_as_litert_does(tmp_path, asymmetric):
    net = Net()
    values = net.rng.normal(0.5, 1, (2, 3, 64))
    values[0, 1] = 0
    x, options = net.input([2, 3, 64], values=values), {"asymmetric_quantize_inputs": asymmetric}
    by_channel = net.rng.uniform(0.01, 0.02, 6), 0, 0

    def dense(weights, bias=None, **more):
        return net.op("FULLY_CONNECTED", x, weights, bias, **options, **more)

    net.finish(
        dense(int8(net, [6, 64], (0.01, 0)), net.random([6]), fused_activation_function=RELU),
        dense(int8(net, [6, 64], by_channel), keep_num_dims=True),
        dense(int4(net, (6, 64), by_channel)),
        net.op("BATCH_MATMUL", x, int8(net, [64, 6], (0.01, 0)), **options),
        net.op("BATCH_MATMUL", x, int8(net, [1, 6, 64], (0.01, 0)), adj_y=True, **options),
    )
    assert packed_bits(net, tmp_path) == [8, 8, 4, 8, 8]


def test_a_blockwise_product_matches_the_only_kernel_that_litert_has_for_it(tmp_path):
    net = Net()
    net.finish(net.op("FULLY_CONNECTED", net.input([3, 64]), blockwise(net, 6, 64), net.random([6])))
    assert packed_bits(net, tmp_path, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES) == [4]


def test_tables_and_dequantised_weights_stay_packed(tmp_path):
    net = Net()
    ids, by_row = net.input([3], "int32", values=[5, 0, 2]), (net.rng.uniform(0.01, 0.02, 6), 0, 0)

    def dequantised(*shape):
        weights = net.tensor(shape)
        net.call("DEQUANTIZE", [net.random(shape, "int8", by_row)], [weights])
        return weights

    geometry = {
        "padding": VALID,
        "stride_w": 1,
        "stride_h": 1,
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
    }
    tables = net.random([6, 2, 8], "int8", by_row), int4(net, (6, 16), by_row), blockwise(net, 6, 64)
    net.finish(
        *(net.op("EMBEDDING_LOOKUP", ids, table, dtype="float32") for table in tables),
        net.op("FULLY_CONNECTED", net.input([2, 16]), dequantised(6, 16), None),
        net.op("CONV_2D", net.input([1, 3, 3, 16]), dequantised(6, 1, 1, 16), net.random([6]), **geometry),
    )
    assert packed_bits(net, tmp_path) == [8, 4, 4, 8, 8]


def test_too_few_scales_are_refused(tmp_path):
    net = Net()
    weights = blockwise(net, 6, 64)
    net.graph.tensors[weights.index].quantization.details.blockSize = 16
    net.finish(net.op("FULLY_CONNECTED", net.input([1, 64]), weights, None))
    with pytest.raises(ModelError, match="does not have 24 scales"):
        edgesmith.load(net.save(tmp_path))
