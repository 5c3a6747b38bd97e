"""The layers that ONNX Runtime's optimiser fuses, as they are in a model that it has saved."""

from collections.abc import Sequence

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.dynamic import Quantised
from edgesmith.formats.onnx.operators.activations import BY_NAME
from edgesmith.formats.onnx.operators.convolution import convolve
from edgesmith.formats.onnx.operators.products import affine, multiply
from edgesmith.formats.onnx.operators.quantised import Scaling, dequantise, dynamic_product, quantise_by_range
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor


def _activated(b: ImportBuilder, x: Tensor, name: str, arguments: Sequence[float]) -> Tensor:
    if not name:
        return x
    if name == "Clip":
        low, high = arguments
        return b.clamp(x, low, high)
    if name == "HardSwish":
        return compose.hard_swish(b, x)
    if name.lower() not in BY_NAME:
        raise UnsupportedError(f'its activation is "{name}". Give the model from before it was optimised')
    defaults, function = BY_NAME[name.lower()]
    return function(b, x, *arguments[: len(defaults)], *defaults[len(arguments) :])


@operator("com.microsoft.FusedConv")
def fused_conv(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = convolve(b, node, node[0], node[1], node.optional(2))
    y = b.binary("add", y, node[3]) if node.has_input(3) else y
    return _activated(b, y, node.text("activation", ""), node.reals("activation_params"))


@operator("com.microsoft.FusedGemm", limits="Not with Selu or ParametricSoftplus")
def fused_gemm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    y = affine(b, node, node[0], node[1], node.optional(2), node.real("alpha", 1), node.real("beta", 1))
    name = node.text("activation", "")
    defaults = BY_NAME[name.lower()][0] if name.lower() in BY_NAME else ()
    keys = ("activation_alpha", "activation_beta")
    return _activated(b, y, name, [node.real(*pair) for pair in zip(keys, defaults, strict=False)])


@operator("com.microsoft.FusedMatMul")
def fused_matmul(b: ImportBuilder, node: OnnxCall) -> Tensor:
    def factor(x: Tensor, letter: str) -> Tensor:
        x = b.move_axis(x, 0, -2) if node.flag(f"transBatch{letter}") else x
        return b.move_axis(x, -1, -2) if node.flag(f"trans{letter}") and x.rank > 1 else x

    y, alpha = multiply(b, factor(node[0], "A"), factor(node[1], "B")), node.real("alpha", 1)
    return y if alpha == 1 else b.binary("mul", y, alpha)


def _dynamic_product(
    b: ImportBuilder, factor: Quantised | None, x: Tensor, steps: Tensor, by: Scaling, bias: Tensor | None
) -> Tensor:
    """`x` is what quantisation leaves of the left factor."""
    if steps.dtype.kind not in "iu":
        raise ModelError(f"its input {steps} must be 8-bit integers")
    y = factor and dynamic_product(b, factor, steps, by.scale, by.zero)
    y = y or multiply(b, x, dequantise(b, steps, by))
    return y if bias is None else b.binary("add", y, bias)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(b: ImportBuilder, node: OnnxCall) -> Tensor:
    steps, scale, zero = quantise_by_range(b, node[0])
    x, scaling = dequantise(b, steps, Scaling(scale, zero)), Scaling(node[2], node.optional(3), -1)
    return _dynamic_product(b, Quantised(node[0], scale, zero), x, node[1], scaling, node.optional(4))


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = dequantise(b, node[0], Scaling(node[2], node.optional(4), -1))
    factor = b.dynamic.found(node[0], node.optional(4))
    factor = factor if factor and factor.scale is node[2] else None
    return _dynamic_product(b, factor, x, node[1], Scaling(node[3], node.optional(5), -1), node.optional(6))
