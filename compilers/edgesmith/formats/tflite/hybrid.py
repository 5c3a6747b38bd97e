"""Products of float activations by quantised weights, for which LiteRT quantises each row as it runs."""

from edgesmith.formats.tflite.call import TfliteCall
from edgesmith.formats.tflite.storage import blockwise_of
from edgesmith.ir import Tensor
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.scaled_integers import ScaledIntegers
from edgesmith.ir.tensor import FLOAT


def hybrid_product(
    call: TfliteCall, x: Tensor, by_columns: bool, bias: Tensor | None = None
) -> Tensor | None:
    """x by the second input. None unless that is one constant matrix, whose scales suit a packed product."""
    weights, source = call.input(1), call.operator.inputs[1]
    if x.dtype != FLOAT or not x.size or not weights.size or source is None:
        return None
    stored: ScaledIntegers | None
    if source.blocks:
        stored = blockwise_of(source)
    elif weights.is_constant and weights.quant and weights.dtype.itemsize == 1:
        stored = ScaledIntegers.of(weights)
    else:
        return None
    stored = stored.reshaped(weights.shape[-2:])
    matrix = stored and stored.transposed((1, 0) if by_columns else (0, 1)).packed()
    if not matrix or weights.rank > max(x.rank, 2):
        return None
    by_range = source.blocks or call.option("AsymmetricQuantizeInputs")
    bias = call.builder.reshape(bias, (-1,)) if bias and bias.size else None
    return call.builder.packed_dense(
        x, matrix, bias, Activations.ROW_RANGES if by_range else Activations.ROWS
    )
