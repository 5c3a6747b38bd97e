"""Families of nodes, each with its support rules and its lowering, and the rules that many of them share."""

from collections.abc import Callable
from dataclasses import dataclass

from edgesmith.ir import Node, Op, Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.findings import conversion, first_misfit, scale_of, typed
from edgesmith.kernels.rules import Rule, rule
from edgesmith.targets.nnapi.model import LEVELS, Model, is_quantised


@dataclass(frozen=True)
class Pattern:
    """The nodes of the operators `heads` that meet a condition."""

    name: str
    heads: tuple[type[Op], ...]
    condition: Callable[[Node], bool] = lambda node: True

    def matches(self, node: Node) -> bool:
        return isinstance(node.op, self.heads) and self.condition(node)


@dataclass(frozen=True)
class Family:
    pattern: Pattern
    operations: str  # the NNAPI operations that its nodes become, for the docs
    lower: Callable[[Model, Node], Tensor]
    rules: tuple[Rule[Node], ...]
    since: int = LEVELS[0]


def of_type(*heads: type[Op]) -> Pattern:
    return Pattern(", ".join(head.__name__ for head in heads), heads)


def titled(head: type[Op], *titles: str) -> Pattern:
    return Pattern(", ".join(titles), (head,), lambda node: node.op.title in titles)


def tensors(node: Node) -> tuple[Tensor, ...]:
    return (*node.inputs, node.output)


def _unquantised(*operands: Tensor) -> str | None:
    misfits = (x for x in operands if not is_quantised(x))
    return next((typed(x) + " with no scale" * (not x.is_float and not x.quant) for x in misfits), None)


@rule()
def float_data(node: Node) -> str | None:
    """float32 data."""
    return first_misfit(node.inputs[:1], lambda x: x.dtype == FLOAT)


@rule()
def quantised_data(node: Node) -> str | None:
    """8-bit inputs and outputs with one scale each."""
    return _unquantised(*tensors(node))


@rule()
def plain_data(node: Node) -> str | None:
    """float32 data, or 8-bit data with one scale."""
    x, y = node.inputs[0], node.output
    if FLOAT in (x.dtype, y.dtype):
        return None if x.dtype == y.dtype else conversion(x, y)
    return _unquantised(x, y)


@rule()
def keeps_scale(node: Node) -> str | None:
    """an output with its input's scale and zero point."""
    x, y = node.inputs[0], node.output
    return None if y.dtype == FLOAT or y.quant == x.quant else f"from {scale_of(x)} to {scale_of(y)}"
