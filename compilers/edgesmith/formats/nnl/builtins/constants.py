"""Types, constants and stored tensors."""

import math
from dataclasses import replace

import numpy as np

from edgesmith.formats.nnl import seeded
from edgesmith.formats.nnl.builtins.registry import builtin
from edgesmith.formats.nnl.faults import Fault
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.formats.nnl.values import DTYPES, List, Type, as_array, describe, fits, require_fit
from edgesmith.ir import DType, Quant, Tensor
from edgesmith.ir.tensor import FLOAT, held_dtype


def _register_quantised(dtype: DType) -> None:
    @builtin(dtype.name, is_layer=False)
    def quantised(layer: NnlLayer, scale: float | List, zero: int | List = 0, axis: int = 0) -> Type:
        scales, zeros = as_array(scale, FLOAT).ravel(), as_array(zero, dtype).ravel()
        if not (scales.size and np.isfinite(scales).all() and scales.all()):
            raise Fault("a scale must be finite and not zero", f"Write {dtype}(0.05, 0), for example.")
        if zeros.size not in (1, scales.size) or axis < 0:
            raise Fault(
                "its scales, zero points and axis do not fit", "Give as many of each, and an axis from 0."
            )
        return Type(dtype, Quant.of(scales, zeros, axis))


for _dtype in DTYPES.values():
    if _dtype.kind in "iu":
        _register_quantised(_dtype)


@builtin(is_layer=False)
def constant(layer: NnlLayer, value: int | float | bool | List, type: Type | None = None) -> Tensor:
    """One number fills the type's shape; a list must have it, or be flat."""
    data = as_array(value, held_dtype(type.dtype) if type else None)
    if type and type.shape is not None:
        if data.ndim == 0:
            tensor = layer.builder.broadcast(layer.builder.constant(data, data.dtype), type.shape)
            data = tensor.value
        elif data.shape in (type.shape, (math.prod(type.shape),)):
            data = data.reshape(type.shape)
        else:
            raise Fault(f"numbers of shape {list(data.shape)} do not fit {type}", "Add or remove some.")
    require_fit(type.quant if type else None, data.shape)
    return layer.builder.constant(data, data.dtype, quant=type.quant if type else None)


@builtin(is_layer=False)
def weight(layer: NnlLayer, name: str, type: Type | None = None) -> Tensor:
    shape = type.shape if type else None
    reach = seeded.reach_for(math.prod(shape[1:]) if shape else 1, 1)
    tensor = layer.network.weight(layer.network.path + name, shape, reach)
    if type is None:
        return tensor
    if not fits(tensor, type.dtype):
        raise Fault(f'"{tensor.name}" is {describe(tensor)}, not {type}', "State its own type, and cast it.")
    require_fit(type.quant, tensor.shape)
    return replace(layer.builder.cast(tensor, held_dtype(type.dtype)), quant=type.quant or tensor.quant)


@builtin("len", is_layer=False)
def length(layer: NnlLayer, items: List | range) -> int:
    return max(0, items.stop - items.start) if isinstance(items, range) else len(items)
