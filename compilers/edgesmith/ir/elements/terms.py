"""Terms: the value of one element, as a formula. Equal terms are equal values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from edgesmith.ir import ops
from edgesmith.ir.elements.facts import Facts, index_below
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.size import Size, Sizes, Symbolic
from edgesmith.ir.graph import Node, Op
from edgesmith.ir.tensor import BOOL, DType, Tensor, limits


@dataclass(frozen=True)
class Element:
    tensor: Tensor
    index: Sizes

    @classmethod
    def any(cls, x: Tensor) -> "Element":
        return cls(x, tuple(index_below(str(axis), count) for axis, count in enumerate(x.shape)))

    @property
    def place(self) -> Size:
        """In the flattened tensor."""
        shape = self.tensor.shape
        return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(self.index))

    def operand(self, x: Tensor) -> "Element":
        """The element of `x` that is broadcast to this one."""
        trailing = self.index[len(self.index) - x.rank :]
        return Element(x, tuple(at if size > 1 else 0 for at, size in zip(trailing, x.shape, strict=True)))


@dataclass(frozen=True)
class Applied:
    """An element-wise operator on operands of these types, of which some depend on the data."""

    op: Op
    operands: tuple["Term", ...]
    types: tuple[DType, ...]


# Truth values are 0 and 1.
Term: TypeAlias = Size | float | Element | Applied


def applied(node: Node, op: Op, operands: Sequence[Term], facts: Facts) -> Term | None:
    """None if no term says it."""
    if all(isinstance(x, int | float) for x in operands):
        values = [np.array(value, x.dtype) for value, x in zip(operands, node.inputs, strict=True)]
        with np.errstate(all="ignore"):
            result = np.asarray(op.evaluate(node, *values)).astype(node.output.dtype).item()
        return float(result) if node.output.is_float else int(result)
    sizes = [x for x in operands if isinstance(x, int | Symbolic)]
    if len(sizes) == len(operands):
        size = None if node.output.is_float else _on_sizes(op, node.output.dtype, sizes, facts)
        least, most = limits(node.output.dtype) if size is not None else (0, 0)
        return size if size is not None and least <= sz.low(size) and sz.high(size) <= most else None
    if any(isinstance(x, Symbolic) for x in operands):
        return None
    shorter = _shortened(op, operands, node.output.dtype)
    return Applied(op, tuple(operands), tuple(x.dtype for x in node.inputs)) if shorter is None else shorter


def _on_sizes(op: Op, dtype: DType, operands: Sequence[Size], facts: Facts) -> Size | None:
    a, b = operands[0], operands[-1]
    match op:
        case ops.Cast():
            return int(facts.less(0, a) or facts.less(a, 0)) if dtype == BOOL else a
        case ops.Unary("neg"):
            return -a
        case ops.Clamp():
            least, most = map(int, op.bounds(dtype))
            return least if facts.less(a, least) else most if facts.less(most, a) else a
        case ops.Binary("add" | "sub" | "mul" as function):
            return a + b if function == "add" else a - b if function == "sub" else a * b
        case ops.Binary("min" | "max" as function):
            smaller, larger = (b, a) if facts.prove(a - b) or facts.less(b, a) else (a, b)
            return smaller if function == "min" else larger
        case ops.Binary("lt"):
            return int(facts.less(a, b))
        case ops.Binary("le"):
            return int(not facts.less(b, a))
        case ops.Binary("eq"):
            return int(not facts.less(a, b) and not facts.less(b, a))
        case ops.Binary("div" | "rem" as function):
            found = facts.divided(a, b)
            return found[function == "rem"] if found else None
    return None


def _shortened(op: Op, operands: Sequence[Term], dtype: DType) -> Term | None:
    """Where one operand settles the result, or changes nothing."""
    if isinstance(op, ops.Select):
        return operands[1] if operands[1] == operands[2] else None
    if not isinstance(op, ops.Binary):
        return None
    neutral = {"add": 0, "mul": 1, "or": 0, "and": 1 if dtype == BOOL else -1}.get(op.function)
    settling = {"mul": 0, "and": 0, "or": 1 if dtype == BOOL else -1}.get(op.function)
    for known, other in (operands, operands[::-1]):
        if known == neutral:
            return other
        if known == settling and dtype.kind != "f":
            return known
    return None
