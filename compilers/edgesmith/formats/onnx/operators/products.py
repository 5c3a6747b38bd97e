"""Matrix products."""

import math
import re
from collections import Counter

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor
from edgesmith.ir.tensor import DOUBLE, INT32

# An Einsum operand with a label for each axis. Those that an ellipsis covers are "-1", "-2" and so on.
Term = tuple[Tensor, list[str]]


def multiply(b: ImportBuilder, left: Tensor, right: Tensor) -> Tensor:
    if left.dtype != right.dtype or not left.rank or not right.rank:
        raise ModelError(f"it cannot multiply {left} by {right}")
    if left.is_float or left.dtype == INT32:
        return compose.matmul(b, left, b.stored(right, 0, 1) if right.rank == 2 else right)
    # The IR's integer products sum in 32 bits.
    if left.shape[-1] != right.shape[max(right.rank - 2, 0)]:
        raise ModelError(f"it cannot multiply {left} by {right}")
    if right.rank == 1:
        return b.reduce("sum", b.binary("mul", left, right), [-1], keep=False)
    if left.rank > 1:
        right = b.reshape(right, (*right.shape[:-2], 1, *right.shape[-2:]))
    return b.reduce("sum", b.binary("mul", b.reshape(left, (*left.shape, 1)), right), [-2], keep=False)


@operator("MatMul")
def matmul(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return multiply(b, node[0], node[1])


@operator("Gemm")
def gemm(b: ImportBuilder, node: OnnxCall) -> Tensor:
    return affine(b, node, node[0], node[1], node.optional(2), node.real("alpha"), node.real("beta"))


def affine(
    b: ImportBuilder,
    node: OnnxCall,
    x: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    alpha: float,
    beta: float,
) -> Tensor:
    """alpha * x @ matrix + beta * bias, with the node's transA and transB."""
    if not x.rank or matrix.rank != 2:
        raise ModelError(f"it cannot multiply {x} by {matrix}")
    x = b.move_axis(x, -1, -2) if node.flag("transA") and x.rank > 1 else x
    bias = None if bias is None or beta == 0 else _scaled(b, bias, beta)
    stored = b.stored(matrix, 0, 1)
    if x.is_float and stored.is_constant and stored.size:
        weights = stored if node.flag("transB") else b.transpose(stored, (1, 0))
        row = weights.shape[:1]
        if bias is not None and alpha == 1 and bias.shape in (row, (1, *row)):
            return compose.dense(b, x, weights, b.reshape(b.stored(bias, 0) if bias.rank == 1 else bias, row))
        y = compose.dense(b, x, weights)
    else:
        y = multiply(b, x, b.transpose(matrix, (1, 0)) if node.flag("transB") else matrix)
    y = _scaled(b, y, alpha)
    return y if bias is None else b.binary("add", y, bias)


def _scaled(b: ImportBuilder, x: Tensor, factor: float) -> Tensor:
    if not x.is_float and not factor.is_integer():
        raise ModelError(f"it cannot scale {x} by {factor}")
    return x if factor == 1 else b.binary("mul", x, b.cast(b.constant(factor, DOUBLE), x.dtype))


@operator("Einsum")
def einsum(b: ImportBuilder, node: OnnxCall) -> Tensor:
    equation = node.text("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    if left.count(",") + 1 != len(node.inputs):
        raise ModelError(f'its equation "{equation}" does not have {len(node.inputs)} operands')
    terms = [(x, _labels(text, x.rank)) for x, text in zip(node.tensors, left.split(","), strict=True)]
    uses = Counter(label for _, labels in terms for label in labels)
    spread = sorted((label for label in uses if not label.isalpha()), key=int)
    if arrow:
        output = _labels(right, len(right) - 3 + len(spread) if "..." in right else len(right))
    else:
        output = spread + sorted(label for label, count in uses.items() if count == 1 and label.isalpha())
    if len(set(output)) != len(output) or not set(output) <= uses.keys():
        raise ModelError(f'the output of its equation "{equation}" repeats a label or has a new one')
    terms = [_diagonals(b, *term) for term in terms]
    result = terms.pop(0)
    while terms:
        other = terms.pop(0)
        result = _contract(b, result, other, {*output, *(label for _, labels in terms for label in labels)})
    return _arranged(b, _summed(b, result, set(output)), output)


def _labels(text: str, rank: int) -> list[str]:
    match = re.fullmatch(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)", text)
    covered = rank - len(text.replace("...", ""))
    if not match or covered < 0 or (covered and not match[2]):
        raise ModelError(f'"{text}" in its equation does not label {rank} axes')
    return [*match[1], *map(str, range(-covered, 0)), *match[3]]


def _diagonals(b: ImportBuilder, x: Tensor, labels: list[str]) -> Term:
    """A label that stands twice in a term keeps only the diagonal of its axes."""
    for label, count in Counter(labels).items():
        if count > 1:
            same = [axis for axis, name in enumerate(labels) if name == label]
            rest = [axis for axis in range(x.rank) if axis not in same]
            size = x.shape[same[0]]
            flat = b.reshape(b.transpose(x, rest + same), [*(x.shape[axis] for axis in rest), size**count])
            x = compose.take(b, flat, -1, np.arange(size) * sum(size**power for power in range(count)))
            labels = [*(labels[axis] for axis in rest), label]
    return x, labels


def _summed(b: ImportBuilder, term: Term, kept: set[str]) -> Term:
    x, labels = term
    dropped = [axis for axis, label in enumerate(labels) if label not in kept]
    return b.reduce("sum", x, dropped, keep=False), [label for label in labels if label in kept]


def _arranged(b: ImportBuilder, term: Term, order: list[str]) -> Tensor:
    return b.transpose(term[0], [term[1].index(label) for label in order])


def _contract(b: ImportBuilder, left: Term, right: Term, kept: set[str]) -> Term:
    """Two terms as one matrix product."""
    left, right = _summed(b, left, kept | set(right[1])), _summed(b, right, kept | set(left[1]))
    batch = [label for label in left[1] if label in right[1] and label in kept]
    inner = [label for label in left[1] if label in right[1] and label not in kept]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]
    sizes: dict[str, int] = {}
    for x, labels in (left, right):
        sizes |= {
            label: size for label, size in zip(labels, x.shape, strict=True) if sizes.get(label, 1) == 1
        }

    def matrices(term: Term, first: list[str], second: list[str]) -> Tensor:
        x = _arranged(b, term, batch + first + second)
        lead = x.shape[: len(batch)]
        x = b.broadcast(x, (*lead, *(sizes[label] for label in first + second)))
        return b.reshape(x, (*lead, *(math.prod(sizes[label] for label in part) for part in (first, second))))

    product = multiply(b, matrices(left, rows, inner), matrices(right, inner, columns))
    labels = batch + rows + columns
    return b.reshape(product, [sizes[label] for label in labels]), labels
