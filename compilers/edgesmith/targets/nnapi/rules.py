"""How support is stated: families of nodes, each with its rules and its way into NNAPI."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

from edgesmith.ir import Node, Tensor
from edgesmith.ir.tensor import FLOAT
from edgesmith.targets.nnapi.model import LEVELS, Model, is_quantised

Check = Callable[[Node], bool]
NEVER = LEVELS[-1] + 1


@dataclass(frozen=True)
class Rule:
    """The check's docstring completes "this target takes only ...", in the report and in the docs."""

    holds: Check
    until: int = NEVER  # the first level that does without it
    requantising: bool = False  # --allow-requantize lifts it

    @property
    def wording(self) -> str:
        return " ".join((inspect.getdoc(self.holds) or "").split()).rstrip(".")


def rule(until: int = NEVER, requantising: bool = False) -> Callable[[Check], Rule]:
    return lambda check: Rule(check, until, requantising)


@dataclass(frozen=True)
class Family:
    """Rules are tried in order, so each may rely on earlier ones."""

    title: str  # the IR operators, for the docs
    matches: Check
    operations: str  # what they become, for the docs
    lower: Callable[[Model, Node], Tensor]
    rules: tuple[Rule, ...]
    since: int = LEVELS[0]


def of_type(*types: type) -> Check:
    return lambda node: isinstance(node.op, types)


def titled(*titles: str) -> Check:
    return lambda node: node.op.title in titles


def tensors(node: Node) -> tuple[Tensor, ...]:
    return (*node.inputs, node.output)


@rule()
def float_data(node: Node) -> bool:
    """float32 data."""
    return node.inputs[0].dtype == FLOAT


@rule()
def quantised_data(node: Node) -> bool:
    """8-bit inputs and outputs with one scale each."""
    return all(map(is_quantised, tensors(node)))


@rule()
def plain_data(node: Node) -> bool:
    """float32 data, or 8-bit data with one scale."""
    pair = node.inputs[0], node.output
    return all(x.dtype == FLOAT for x in pair) or all(map(is_quantised, pair))


@rule()
def keeps_scale(node: Node) -> bool:
    """an output with its input's scale and zero point."""
    return node.output.dtype == FLOAT or node.output.quant == node.inputs[0].quant
