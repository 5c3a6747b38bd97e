"""Text tensors, as far as classifiers need them: each is held as indices into a list of labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgesmith.errors import UnsupportedError
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.ir import Array, Builder, Tensor
from edgesmith.ir.tensor import INT64

# They pass elements of their first input on without looking at them.
_MOVERS = (
    "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Gather", "Slice",
    "ai.onnx.ml.ArrayFeatureExtractor",
)  # fmt: skip


def as_labels(indices: Tensor, labels: Sequence[str]) -> Typed:
    return Typed(indices, INT64, tuple(labels))


def text_constant(builder: Builder, values: Array, name: str) -> Typed:
    indices = np.arange(values.size).reshape(values.shape)
    return as_labels(builder.constant(indices, INT64, name=name), [str(text) for text in values.flat])


def labels_read(call: OnnxCall) -> tuple[str, ...]:
    """The labels that the node's result stands for. Refuses a node that would compute with text."""
    for at, value in enumerate(call.inputs):
        if value and value.labels and (at or call.source.title not in _MOVERS):
            raise UnsupportedError("string tensors are supported only as a classifier's labels")
    return call.inputs[0].labels if call.inputs and call.inputs[0] else ()


def relabelled(result: Typed, labels: tuple[str, ...]) -> Typed:
    return replace(result, labels=labels) if labels else result
