"""The values that NNL computes with while it builds a network."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes
import numpy as np

from edgesmith.formats.nnl.faults import MAX_ITEMS, MAX_RANK, MAX_TEXT, Fault
from edgesmith.ir import Array, DType, Quant, Shape, Tensor
from edgesmith.ir.tensor import BOOL, FLOAT, INT32, limits

# none, a boolean, a number, text, a range, a Tensor, or one of the classes below.
Value = Any

_PLAIN = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
)  # fmt: skip
DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _PLAIN} | {
    "bfloat16": np.dtype(ml_dtypes.bfloat16)
}


def fits(x: Tensor, dtype: DType) -> bool:
    """Whether a tensor may stand where this type is declared. Floats of any width stand for each other."""
    return x.dtype == dtype or (x.is_float and dtype.kind not in "iub")


@dataclass(frozen=True)
class Type:
    """`int8`, `int8(0.5, -128)` or `float32[1, 10]`."""

    dtype: DType
    quant: Quant | None = None
    shape: Shape | None = None

    def __str__(self) -> str:
        return self.dtype.name + ("" if self.shape is None else str(list(self.shape)))


@dataclass(frozen=True)
class Function:
    """A block, an operator or a built-in, as a value."""

    name: str


class List(tuple[Value, ...]):
    """A list that records its total size with nested lists, since `a = [a, a]` doubles that at each step."""

    leaves: int
    depth: int

    @classmethod
    def of(cls, items: Iterable[Value]) -> Self:
        made = cls(items)
        inner = [item for item in made if isinstance(item, List)]
        made.leaves = len(made) + sum(item.leaves for item in inner)
        made.depth = 1 + max((item.depth for item in inner), default=0)
        if made.leaves > MAX_ITEMS or made.depth > MAX_RANK:
            cause = f"this list is over the limit of {MAX_ITEMS:,} items, {MAX_RANK} deep"
            raise Fault(cause, 'Put the numbers in a weights file, and read them with weight("name").')
        return made


CONSTANTS: dict[str, Value] = {"true": True, "false": False, "none": None, "inf": math.inf, "nan": math.nan}


def is_whole(value: Value) -> bool:
    return type(value) is int


def is_number(value: Value) -> bool:
    return type(value) in (int, float)


def checked(value: Value) -> Value:
    if is_whole(value) and abs(value) >= 2**64:
        raise Fault("this whole number is over the limit of 64 bits", "Write it with a decimal point.")
    if isinstance(value, str) and len(value) > MAX_TEXT:
        raise Fault(f"this text is over the limit of {MAX_TEXT:,} characters", "Use a shorter name.")
    return value


def describe(value: Value) -> str:
    match value:
        case Tensor():
            return f"a {value.dtype}{list(value.shape)} tensor"
        case List():
            plain = len(value) <= 8 and all(map(is_number, value))
            return str(list(value)) if plain else f"a list of {len(value)}"
        case range():
            return f"{value.start}..{value.stop}"
        case Type():
            return f"the type {value}"
        case Function():
            return f"{value.name} itself"
        case None:
            return "none"
        case bool() | int() | float() | str():
            return json.dumps(value, ensure_ascii=False)[:60]
    return f"a {type(value).__name__.lower()}"


def sizes(values: Iterable[Value]) -> Shape:
    shape = tuple(values)
    for size in shape:
        if not is_whole(size) or not 0 <= size < 2**31:
            raise Fault(
                f"{describe(size)} is not a size", "Give a whole number from 0 on; // divides to one."
            )
    if len(shape) > MAX_RANK:
        raise Fault(f"{len(shape)} axes are over the limit of {MAX_RANK}", "Merge some of them.")
    return shape


def as_array(value: Value, dtype: DType | None = None) -> Array:
    """A number or nested lists of numbers. By default: float32 if any has a point, or else int32 or bool."""
    cells = np.array(value, object)
    kinds = set(map(type, cells.ravel()))
    if not kinds <= {bool, int, float}:
        raise Fault(f"{describe(value)} is not a tensor", "Give a tensor, a number, or even rows of numbers.")
    if dtype is None:
        dtype = BOOL if kinds == {bool} else INT32 if kinds and float not in kinds else FLOAT
    if dtype.kind in "iub":
        low, high = limits(dtype)
        for cell in cells.ravel():
            if not low <= cell <= high or cell != int(cell):
                raise Fault(f"{describe(cell)} is not a value of {dtype}", "Convert with cast(x, float32).")
    return cells.astype(dtype)


def require_fit(quant: Quant | None, shape: Shape) -> None:
    if quant and quant.axis is not None and shape[quant.axis : quant.axis + 1] != (len(quant.scales),):
        cause = f"{len(quant.scales)} scales along axis {quant.axis} do not fit the shape {list(shape)}"
        raise Fault(cause, "Give one scale, or one for each index of the axis.")
