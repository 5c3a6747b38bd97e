"""Phrases for the offending values that rules return."""

from collections.abc import Callable, Iterable

from edgesmith.ir import Node, Tensor, Window


def extents(values: Iterable[int]) -> str:
    return "x".join(map(str, values)) or "scalar"


def typed(x: Tensor, noun: str = "data") -> str:
    """Such as "constant int8 data with a scale per channel"."""
    text = f"{'empty ' * (not x.size)}{'constant ' * x.is_constant}{x.dtype} {noun}"
    return text + " with a scale per channel" * (x.quant is not None and x.quant.axis is not None)


def first_misfit(tensors: Iterable[Tensor], fits: Callable[[Tensor], object]) -> str | None:
    return next((typed(x) for x in tensors if not fits(x)), None)


def conversion(x: Tensor, y: Tensor) -> str:
    return typed(x) if x.dtype == y.dtype else f"{typed(x, 'input')} and {typed(y, 'output')}"


def shapes_of(tensors: Iterable[Tensor]) -> str:
    return "shapes " + " and ".join(extents(x.shape) + " (constant)" * x.is_constant for x in tensors)


def scale_of(x: Tensor) -> str:
    if x.quant is None or x.quant.axis is not None:
        return "no single scale"
    return f"scale {x.q.scale:.6g} and zero point {x.zero_point}"


def window_of(window: Window) -> str:
    """Such as "window 3x3, stride 2x2, padding up to 1". It leaves out what has its default."""
    parts = [f"window {extents(window.size)}"]
    parts += [f"stride {extents(window.strides)}"] * (max(window.strides) > 1)
    parts += [f"dilation {extents(window.dilations)}"] * (max(window.dilations) > 1)
    parts += [f"padding up to {max(window.before + window.after)}"] * window.is_padded
    return ", ".join(parts)


def computed_parameter(node: Node) -> str | None:
    """Of a Conv or a Dense."""
    _, weights, bias = node.inputs
    if not weights.is_constant:
        return "computed weights"
    return None if bias.is_constant else "a computed bias"


def fused_nodes(nodes: Iterable[Node]) -> str:
    return "fused " + " and ".join(node.op.title for node in nodes)
