"""The inputs, attributes and builder that the handler of one NNEF operation works with."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.nnef.reading.syntax import Operation
from edgesmith.ir import Builder, DType, Tensor, ops
from edgesmith.ir.tensor import BOOL, FLOAT, INT32
from edgesmith.limits import MAX_TENSOR_BYTES

TYPES: dict[str | None, DType] = {"scalar": FLOAT, "integer": INT32, "logical": BOOL}


class NnefBuilder(Builder):
    """Also knows the tensors by name, and which of them are dequantised weights."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: dict[str, Tensor] = {}
        self.stored: dict[Tensor, Tensor] = {}

    def dequantised(self, weights: Tensor) -> Tensor:
        real = self.add(ops.Dequantize(), weights)
        self.stored[real] = weights
        return real

    def aligned(self, *tensors: Tensor) -> list[Tensor]:
        """NNEF aligns shapes at the first axis, and the IR at the last."""
        rank = max(x.rank for x in tensors)
        return [self.reshape(x, x.shape + (1,) * (rank - x.rank)) if x.rank else x for x in tensors]

    def rounded(self, x: Tensor) -> Tensor:
        """With ties away from zero, as Khronos's interpreter and tract round."""
        size = self.unary("abs", x)
        whole = self.unary("floor", size)
        carry = self.cast(self.binary("le", 0.5, self.binary("sub", size, whole)), FLOAT)
        return self.binary("mul", self.unary("sign", x), self.binary("add", whole, carry))


@dataclass(frozen=True)
class NnefCall:
    builder: NnefBuilder
    operation: Operation

    def __getitem__(self, attribute: str) -> Any:
        return self.operation.attributes[attribute]

    def get(self, attribute: str, default: Any) -> Any:
        """For an attribute that only some of the operations that share a translation have."""
        return self.operation.attributes.get(attribute, default)

    @property
    def dtype(self) -> DType:
        if self.operation.generic not in TYPES:
            raise UnsupportedError(f"tensors of type {self.operation.generic} are not supported")
        return TYPES[self.operation.generic]

    @property
    def inputs(self) -> list[Tensor]:
        """In the order of the operation's parameters, with arrays of tensors spread out."""
        groups = (value if isinstance(value, list) else [value] for value in self.operation.inputs.values())
        return [self._tensor(value) for group in groups for value in group]

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    def per_axis(self, attribute: str, rank: int, default: Any = None) -> list[Any]:
        """An array with an entry for each axis. An empty one means `default` for each, if there is one."""
        values = list(self.get(attribute, []))
        if not values and default is not None:
            return [default] * rank
        if len(values) != rank:
            raise ModelError(f"its {attribute} {values} must have {rank} entries for {self.x}")
        return values

    def axes(self, rank: int, attribute: str = "axes") -> list[int]:
        value = self[attribute]
        axes = value if isinstance(value, list) else [value]
        if not all(0 <= axis < rank for axis in axes) or len(set(axes)) < len(axes):
            raise ModelError(f"its {attribute} {value} must be distinct and from 0 to {rank - 1}")
        return axes

    def _tensor(self, value: Any) -> Tensor:
        if not isinstance(value, str):
            return self.builder.constant(value, {bool: BOOL, int: INT32}.get(type(value), FLOAT))
        if value not in self.builder.tensors:
            raise UnsupportedError("tensors of type string are not supported")
        return self.builder.tensors[value]


Translation = Callable[[NnefCall], Tensor | list[Tensor]]


def require_size(shape: Sequence[int]) -> None:
    """Refuses too large an output, before tables as long as its axes are built."""
    if min(shape, default=1) < 1:
        raise ModelError(f"it would give a tensor of {list(shape)}, but sizes must be positive")
    if math.prod(shape) * np.dtype(FLOAT).itemsize > MAX_TENSOR_BYTES:
        raise UnsupportedError(f"its output {list(shape)} is over the limit of 2 GiB for one tensor")
