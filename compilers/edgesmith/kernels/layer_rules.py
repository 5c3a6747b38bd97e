"""Rules that the kernels of several targets have."""

from edgesmith.ir import ops
from edgesmith.kernels.findings import computed_parameter, fused_nodes, shapes_of
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer


@rule()
def no_float64(layer: Layer) -> str | None:
    """no float64."""
    return next((f"{node.op.title} in float64" for node in layer.nodes if node.uses_double), None)


@rule()
def constant_parameters(layer: Layer) -> str | None:
    """constant weights and bias."""
    return computed_parameter(layer.head) if isinstance(layer.head.op, ops.Conv | ops.Dense) else None


@rule()
def window_2d(layer: Layer) -> str | None:
    """2-D windows."""
    op = layer.head.op
    if isinstance(op, ops.Conv | ops.MaxPool | ops.AveragePool) and op.window.rank != 2:
        return f"a {op.window.rank}-D window"
    return None


@rule()
def one_filter_per_channel(layer: Layer) -> str | None:
    """one filter for each input channel."""
    op, channels, filters = layer.head.op, layer.head.inputs[0].shape[-1], layer.output.shape[-1]
    if not isinstance(op, ops.Conv) or op.groups == channels == filters:
        return None
    return f"{filters} filters over {channels // op.groups} of {channels} channels each"


@rule()
def same_shapes(layer: Layer) -> str | None:
    """two computed tensors of the same shape."""
    inputs = layer.head.inputs
    fits = all(x.shape == layer.output.shape and not x.is_constant for x in inputs)
    return None if fits else shapes_of(inputs)


@rule()
def plain_attention(layer: Layer) -> str | None:
    """a fixed number of queries, each against all keys, with the heads side by side."""
    op = layer.head.op
    return op.decoder_feature(layer.head.inputs) if isinstance(op, ops.Attention) else None


@rule()
def unfused(layer: Layer) -> str | None:
    """no operator fused onto it."""
    return fused_nodes(layer.nodes[1:]) if len(layer.nodes) > 1 else None
