"""Folds a layer norm into the products that read it.

Its scale and shift go into their weights and biases. Weights whose mean is zero take away a row's mean, so the
product only has to divide each row of its sums by that row's deviation. A product on panels leaves its weights as
they are, and scales the row as it loads it.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.passes.affine import as_affine
from edgesmith.schedule.layer import Layer
from edgesmith.schedule.storage import Storage
from edgesmith.targets.opencl.context import Buffers
from edgesmith.targets.opencl.kernels.chain import is_tiny


@dataclass(frozen=True, eq=False)
class NormedLayer(Layer):
    """A dense layer or a pointwise convolution that reads the input of `norm`, in place of its output."""

    norm: Layer

    @property
    def source(self) -> Tensor:
        return self.norm.head.inputs[0]

    def folded(self) -> tuple[Array, Array]:
        """The weights, [columns, depth], and the bias."""
        assert isinstance(self.norm.head.op, ops.Normalise)
        _, filters, biases = self.head.inputs
        weights, bias = filters.value.reshape(biases.size, -1).astype(np.float64), biases.value
        scale, shift = affine_of(self.norm)
        weights, bias = weights * scale, bias + (weights * shift).sum(axis=1)
        if self.norm.head.op.centred:
            weights = weights - weights.mean(axis=1, keepdims=True)
        return weights.astype(FLOAT), bias.astype(FLOAT)


def affine_of(norm: Layer) -> tuple[Array, Array]:
    """The scale and the shift that are fused onto it."""
    scale, shift = np.ones(1), np.zeros(1)
    for _, factor, term in filter(None, map(as_affine, norm.nodes[1:])):
        scale, shift = scale * factor, shift * factor + term
    return scale, shift


def fold_norms(
    layers: Sequence[Layer], buffers: Buffers, takes: Callable[[Layer, Layer], bool]
) -> list[Layer]:
    """`takes` says whether a layer is a product of its input's rows by one matrix, that can absorb that norm."""
    readers: dict[Storage, list[Layer]] = defaultdict(list)
    for layer in layers:
        for storage in buffers.of(operand.tensor for operand in layer.operands):
            readers[storage].append(layer)
    result, outer = {layer: layer for layer in layers}, buffers.outer()
    for norm in filter(_is_foldable, layers):
        storage, _ = buffers.locate(norm.output)
        is_alone = storage not in outer and not storage.is_joined
        # A tiny norm is left to join a chain, which takes no ranges.
        if is_tiny(0, [norm.output]) and not buffers.storages.graph.ranges:
            continue
        if is_alone and all(
            takes(x, norm) and _reads_rows(x, norm.output, storage) for x in readers[storage]
        ):
            del result[norm]
            result.update({layer: NormedLayer(layer.nodes, norm) for layer in readers[storage]})
    return list(result.values())


def _is_foldable(layer: Layer) -> bool:
    if not isinstance(layer.head.op, ops.Normalise) or layer.output.dtype != FLOAT:
        return False
    steps = zip(layer.nodes, map(as_affine, layer.nodes[1:]), strict=False)
    return all(affine and affine[0] is before.output for before, affine in steps)


def _reads_rows(layer: Layer, normed: Tensor, storage: Storage) -> bool:
    """All of them, and only as its left factor."""
    x, *others = (tensor for node in layer.nodes for tensor in node.inputs)
    is_whole = x in storage.members and (x.size, x.shape[-1]) == (normed.size, normed.shape[-1])
    return is_whole and not any(tensor in storage.members for tensor in others)
