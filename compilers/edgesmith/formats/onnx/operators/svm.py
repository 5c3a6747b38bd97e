"""libsvm's models in ai.onnx.ml. Both products, with the support vectors and the coefficients, are Dense."""

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Result, Typed
from edgesmith.formats.onnx.operators.classical import best_label, class_count, feature_rows, transformed
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32

# |x|^2 - 2 x.s + |s|^2 loses about gamma |s|^2 / 2^23 of a kernel value. Past this, differences are summed.
MAX_EXPANDED_SQUARE = 1000
# Below this gamma |s|^2, kernel values are all near 1, and only their distance from it keeps enough digits.
FLAT_SQUARE = 0.05
# The coefficients become a matrix of pairs by support vectors, whose size the file's does not bound.
MAX_COEFFICIENTS = 2**26
# libsvm keeps the probability of a pair this far from 0 and 1.
LEAST_PROBABILITY = 1e-7

_LIMITS = "`post_transform` NONE, SOFTMAX or LOGISTIC"


@operator("ai.onnx.ml.SVMRegressor", limits=_LIMITS)
def svm_regressor(b: ImportBuilder, node: OnnxCall) -> Typed:
    x, count = feature_rows(b, node), node.integer("n_supports")
    rho = _numbers(node, "rho", 1)
    if count:
        scores = _decisions(b, node, x, _numbers(node, "coefficients", 1, count), rho)
    else:
        scores = _dense(b, x, _numbers(node, "coefficients", 1, x.shape[1]), rho)
    if node.flag("one_class"):
        scores = b.select(b.binary("lt", 0, scores), 1.0, -1.0)
    return transformed(b, node, scores)


@operator("ai.onnx.ml.SVMClassifier", limits=f"With support vectors. {_LIMITS}")
def svm_classifier(b: ImportBuilder, node: OnnxCall) -> list[Result]:
    x, classes, counts = feature_rows(b, node), class_count(node), node.ints("vectors_per_class") or []
    if not any(counts):
        raise UnsupportedError("it has no support vectors; export a linear model as LinearClassifier")
    if classes < 2 or len(counts) != classes or min(counts) < 0:
        raise ModelError(f"its vectors_per_class do not give a count for each of its {classes} classes")
    pairs = classes * (classes - 1) // 2
    if pairs * sum(counts) > MAX_COEFFICIENTS:
        raise UnsupportedError(
            f"its {pairs:,} pairs of classes times {sum(counts):,} support vectors pass the limit of "
            f"{MAX_COEFFICIENTS:,}"
        )
    rho = _numbers(node, "rho", pairs)
    decisions = _decisions(b, node, x, _pair_coefficients(node, counts), rho)
    if node.reals("prob_a"):
        scores = _probabilities(b, node, decisions, classes)
    elif classes == 2:
        scores = b.binary("mul", decisions, b.constant([-1.0, 1.0]))
    else:
        scores = decisions
    return [best_label(b, node, _votes(b, decisions, classes)), transformed(b, node, scores)]


def _numbers(node: OnnxCall, name: str, *shape: int) -> Array:
    values = np.array(node.reals(name))
    if values.size != np.prod(shape, dtype=object):
        raise ModelError(f'its "{name}" has {values.size:,} values, where {list(shape)} are needed')
    if not np.all(np.isfinite(values)):
        raise ModelError(f'its "{name}" holds NaN or infinity')
    return values.reshape(shape)


def _dense(b: ImportBuilder, x: Tensor, weights: Array, bias: Array) -> Tensor:
    return compose.dense(b, x, b.constant(weights), b.constant(bias))


def _pair_coefficients(node: OnnxCall, counts: list[int]) -> Array:
    """[pair, vector]. The file has a row for each of a vector's other classes, in their order."""
    classes, starts = len(counts), np.cumsum([0, *counts])
    stored = _numbers(node, "coefficients", classes - 1, sum(counts))
    matrix = np.zeros((classes * (classes - 1) // 2, sum(counts)))
    for row, first, second in zip(matrix, *np.triu_indices(classes, 1), strict=True):
        for own, other in ((first, second - 1), (second, first)):
            row[starts[own] : starts[own + 1]] = stored[other, starts[own] : starts[own + 1]]
    return matrix


def _decisions(b: ImportBuilder, node: OnnxCall, x: Tensor, coefficients: Array, rho: Array) -> Tensor:
    vectors = _numbers(node, "support_vectors", coefficients.shape[1], x.shape[1])
    kind = node.choice("kernel_type", ("LINEAR", "POLY", "RBF", "SIGMOID"))
    if kind == "LINEAR":
        return _dense(b, x, coefficients @ vectors, rho)
    gamma, offset, degree = _numbers(node, "kernel_params", 3) if node.reals("kernel_params") else (0, 0, 0)
    if kind == "RBF":
        exponents, is_flat = _exponents(b, x, vectors, gamma)
        if is_flat:
            return _dense(b, b.unary("expm1", exponents), coefficients, rho + coefficients.sum(axis=1))
        return _dense(b, b.unary("exp", exponents), coefficients, rho)
    products = _dense(b, x, gamma * vectors, np.full(len(vectors), offset))
    kernel = b.unary("tanh", products) if kind == "SIGMOID" else _power(b, products, degree)
    return _dense(b, kernel, coefficients, rho)


def _exponents(b: ImportBuilder, x: Tensor, vectors: Array, gamma: float) -> tuple[Tensor, bool]:
    """-gamma |x - s|^2, and whether the kernel is flat. The origin moves to the vectors' mean."""
    if gamma < 0:
        raise ModelError(f"its gamma is {gamma:g}, but an RBF kernel's cannot be negative")
    centre = vectors.mean(axis=0).astype(FLOAT)
    moved = (vectors - centre) * np.sqrt(gamma)
    squares = np.sum(moved**2, axis=1)
    if squares.max() > MAX_EXPANDED_SQUARE:
        b.note(
            f'The support vectors of "{b.sources[0]}" lie far apart for its gamma, so distances are summed '
            "from differences. That is slower, and stays float. Scale the features before training."
        )
        apart = b.binary("sub", b.reshape(x, (x.shape[0], 1, x.shape[1])), b.constant(vectors))
        distances = b.reduce("sum", b.binary("mul", apart, apart), [2], keep=False)
        return b.binary("mul", distances, -gamma), False
    point = b.binary("mul", b.binary("sub", x, b.constant(centre)), float(np.sqrt(gamma)))
    square = b.reduce("sum", b.binary("mul", point, point), [1])
    return b.binary("sub", _dense(b, point, 2 * moved, -squares), square), squares.mean() < FLAT_SQUARE


def _power(b: ImportBuilder, x: Tensor, degree: float) -> Tensor:
    """Whole powers by squaring, which compilers vectorise."""
    if degree < 1 or degree % 1:
        return b.binary("pow", x, degree)
    result = x
    for bit in f"{int(degree):b}"[1:]:
        result = b.binary("mul", result, result)
        if bit == "1":
            result = b.binary("mul", result, x)
    return result


def _pairs_of(classes: int) -> tuple[Array, Array]:
    """[class, other class]: the number of their pair, and whether the class is its first."""
    pairs = np.zeros((classes, classes), INT32)
    pairs[np.triu_indices(classes, 1)] = np.arange(classes * (classes - 1) // 2)
    return pairs + pairs.T, np.triu(np.ones((classes, classes), bool), 1)


def _without_diagonal(square: Array) -> Array:
    return square[~np.eye(len(square), dtype=bool)].reshape(len(square), -1)


def _votes(b: ImportBuilder, decisions: Tensor, classes: int) -> Tensor:
    """A positive decision is a vote for the pair's first class, any other for its second."""
    pairs, is_first = map(_without_diagonal, _pairs_of(classes))
    won = b.cast(b.binary("lt", 0, decisions), FLOAT)
    balance = b.add(ops.Resample(1), won, b.constant(pairs), b.constant(np.where(is_first, 1.0, -1.0)))
    return b.binary("add", balance, b.constant(np.arange(classes), FLOAT))


def _probabilities(b: ImportBuilder, node: OnnxCall, decisions: Tensor, classes: int) -> Tensor:
    """With r[i, j] the probability of i against j: Q[i, j] = -r[i, j] r[j, i], Q[i, i] = sum of r[j, i]^2."""
    count = decisions.shape[1]
    slopes, offsets = (b.constant(_numbers(node, name, count)) for name in ("prob_a", "prob_b"))
    logits = b.binary("add", b.binary("mul", decisions, slopes), offsets)
    # Both sides get a sigmoid of their own, since 1 - r has no digits left where r is near 1.
    first, second = (
        b.clamp(b.unary("sigmoid", side), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        for side in (b.unary("neg", logits), logits)
    )
    pairs, is_first = _pairs_of(classes)
    squares = b.concat([b.binary("mul", side, side) for side in (first, second)], 1)
    losses = _without_diagonal(pairs + count * is_first).astype(INT32)
    diagonal = b.add(ops.Resample(1), squares, b.constant(losses), b.constant(np.ones(losses.shape)))
    entries = b.concat([b.unary("neg", b.binary("mul", first, second)), diagonal], 1)
    places = pairs + np.diag(count + np.arange(classes))
    return b.add(ops.Couple(), b.add(ops.Gather(1), entries, b.constant(places, INT32)))
