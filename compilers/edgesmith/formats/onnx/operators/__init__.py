"""A handler for each ONNX operator, a file per family. One with none falls back on ONNX's function body."""

from edgesmith.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    bilinear,
    block_quantised,
    classical,
    constants,
    control,
    convolution,
    determinant,
    encoders,
    features,
    flex_attention,
    fourier,
    fused,
    grouped_queries,
    indexing,
    movement,
    ngrams,
    normalisation,
    optionals,
    pooling,
    products,
    quantised,
    recurrent,
    reduction,
    resize,
    sampling,
    selection,
    sequences,
    svm,
    tree_ensembles,
)
from edgesmith.formats.onnx.registry import OPERATORS

__all__ = ["OPERATORS"]
