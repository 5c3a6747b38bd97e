"""The nodes that can read their weights packed."""

from edgesmith.ir import Builder, Node, Tensor, ops
from edgesmith.ir.patches import patches
from edgesmith.ir.tensor import FLOAT


def weights_of(node: Node) -> Tensor | None:
    """The float32 weights of a product, or the table of a look-up."""
    if not isinstance(node.op, ops.Conv | ops.Dense | ops.MatMul | ops.Gather):
        return None
    weights = node.inputs[0 if isinstance(node.op, ops.Gather) else 1]
    return weights if weights.dtype == FLOAT and weights.rank > 1 and weights.size else None


def why_not_packed(node: Node) -> str | None:
    """For a node with weights, what keeps it from reading them packed."""
    op = node.op
    if isinstance(op, ops.Gather):
        return None if op.axis == 0 and node.inputs[0].rank == 2 else "tables that are not read by rows"
    if isinstance(op, ops.MatMul):
        weights = node.inputs[1]
        return None if weights.size == weights.shape[-2] * weights.shape[-1] else "batches of matrices"
    if isinstance(op, ops.Conv):
        if op.groups > 1:
            return "grouped convolutions"
        # Its patches take 4 bytes for each pixel and tap, where packing saves 3 for each output channel and tap.
        channels = node.output.shape[-1]
        if op.window.taps > 1 and 4 * node.output.size // channels > 3 * channels:
            return "convolutions whose patches would take more memory than packing saves"
    return None


def rows_of(b: Builder, node: Node, x: Tensor) -> Tensor:
    """The input `x` of a product, with the vectors that meet each row of its weights along the last axis."""
    if isinstance(node.op, ops.Conv):
        return patches(b, x, node.op.window)
    return b.reshape(x, (*node.output.shape[:-1], x.shape[-1]))
