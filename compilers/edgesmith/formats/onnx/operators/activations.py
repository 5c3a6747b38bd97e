"""Activations. The rarer ones come from ONNX's function bodies."""

import math
from collections.abc import Callable

import numpy as np

from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Builder, Tensor, ops
from edgesmith.ir.builder import axis_of


def _scaled_tanh(b: Builder, x: Tensor, alpha: float, beta: float) -> Tensor:
    return b.binary("mul", b.unary("tanh", b.binary("mul", x, beta)), alpha)


# For nodes that name an activation, in lower case: the defaults of its alpha and beta, and the function.
BY_NAME: dict[str, tuple[tuple[float, ...], Callable[..., Tensor]]] = {
    "relu": ((), lambda b, x: b.clamp(x, 0)),
    "tanh": ((), lambda b, x: b.unary("tanh", x)),
    "sigmoid": ((), lambda b, x: b.unary("sigmoid", x)),
    "softsign": ((), lambda b, x: b.binary("div", x, b.binary("add", b.unary("abs", x), 1))),
    "softplus": ((), compose.softplus),
    "leakyrelu": ((0.01,), compose.leaky_relu),
    "elu": ((1.0,), compose.elu),
    "thresholdedrelu": ((1.0,), lambda b, x, alpha: b.select(b.binary("lt", alpha, x), x, 0)),
    "hardsigmoid": ((0.2, 0.5), compose.hard_sigmoid),
    "affine": ((1.0, 0.0), lambda b, x, alpha, beta: b.binary("add", b.binary("mul", x, alpha), beta)),
    "scaledtanh": ((1.0, 1.0), _scaled_tanh),
}


@operator("Relu")
def relu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.clamp(node[0], 0)


@operator("Clip")
def clip(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x, low, high = node[0], node.optional(1), node.optional(2)
    least = node.real("min", -math.inf) if low is None else _number(b, low)
    greatest = node.real("max", math.inf) if high is None else _number(b, high)
    if least is not None and greatest is not None:
        return b.clamp(x, least, greatest)
    x = x if low is None else b.binary("max", x, b.reshape(low, ()))
    return x if high is None else b.binary("min", x, b.reshape(high, ()))


def _number(b: ImportBuilder, bound: Tensor) -> float | None:
    value = b.known(bound)
    return None if value is None or np.isnan(value).any() else value.item()


@operator("LeakyRelu")
def leaky_relu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.leaky_relu(b, node[0], node.real("alpha"))


@operator("PRelu")
def parametric_relu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.leaky_relu(b, node[0], node[1])


@operator("Elu")
def elu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.elu(b, node[0], node.real("alpha"))


@operator("HardSigmoid")
def hard_sigmoid(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.hard_sigmoid(b, node[0], node.real("alpha"), node.real("beta"))


@operator("HardSwish")
def hard_swish(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.hard_swish(b, node[0])


@operator("Softplus")
def softplus(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.softplus(b, node[0])


@operator("Gelu", "com.microsoft.Gelu")
def gelu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return compose.gelu(b, node[0], node.choice("approximate", ("none", "tanh"), "none") == "tanh")


@operator("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    x = b.binary("add", node[0], node[1]) if node.has_input(1) else node[0]
    return compose.gelu(b, x, approximate=node.source.kind == "FastGelu")


@operator("com.microsoft.QuickGelu")
def quick_gelu(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return b.binary("mul", node[0], b.unary("sigmoid", b.binary("mul", node[0], node.real("alpha", 1.702))))


@operator("Softmax", "LogSoftmax", "Hardmax")
def softmax(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return along_axis(b, node.source.kind, node[0], node.integer("axis"), node.opset)


def along_axis(b: ImportBuilder, kind: str, x: Tensor, axis: int, opset: int) -> Tensor:
    """Before opset 13, these run over `axis` and all that follow it as one."""
    axis = axis_of(x, axis)
    rows = b.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:]))) if opset < 13 else x
    function = {"Softmax": compose.softmax, "LogSoftmax": compose.log_softmax, "Hardmax": _hardmax}[kind]
    return b.reshape(function(b, rows, axis), x.shape) if x.size else x


def _hardmax(b: ImportBuilder, x: Tensor, axis: int = -1) -> Tensor:
    places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - axis - 1))
    return b.cast(b.binary("eq", b.add(ops.ArgReduce("max", axis), x), b.constant(places)), x.dtype)
