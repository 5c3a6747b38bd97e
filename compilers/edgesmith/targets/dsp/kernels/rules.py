"""Rules that several dsp kernels have."""

from edgesmith.codegen.vector.kernel import byte_table
from edgesmith.ir.tensor import INT8
from edgesmith.kernels.findings import computed_parameter, first_misfit, fused_nodes, typed
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer


@rule()
def int8(layer: Layer) -> str | None:
    """computed int8 inputs and outputs, with one scale each."""
    x = layer.head.inputs[0]
    if x.is_constant:
        return typed(x)
    tensors = [x, layer.output, *(operand.tensor for operand in layer.operands)]
    return first_misfit(
        tensors, lambda x: x.dtype == INT8 and x.size and (x.quant is None or x.quant.axis is None)
    )


@rule()
def constant_weights(layer: Layer) -> str | None:
    """constant int8 weights and a constant bias."""
    weights = layer.head.inputs[1]
    return computed_parameter(layer.head) if weights.dtype == INT8 else f"{weights.dtype} weights"


@rule()
def fused_byte_map(layer: Layer) -> str | None:
    """no fused operators but those that map each int8 result alike."""
    fused = layer.nodes[1:]
    if fused and (layer.head.output.dtype != INT8 or byte_table(Layer(fused)) is None):
        return fused_nodes(fused)
    return None
