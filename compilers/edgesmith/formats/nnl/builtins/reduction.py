"""Layers that look along whole axes."""

from typing import Literal

from edgesmith.formats import compose
from edgesmith.formats.nnl.builtins.elementwise import real
from edgesmith.formats.nnl.builtins.integer import Rescaling
from edgesmith.formats.nnl.builtins.registry import Ints, builtin
from edgesmith.formats.nnl.network import NnlLayer
from edgesmith.ir import Shape, Tensor, ops
from edgesmith.ir.builder import axis_of


def _without(layer: NnlLayer, y: Tensor, axes: Shape) -> Tensor:
    return layer.builder.reshape(y, [size for axis, size in enumerate(y.shape) if axis not in axes])


def _register_reduction(kind: ops.ReduceKind) -> None:
    @builtin(f"reduce_{kind}")
    def reduce(
        layer: NnlLayer, x: Tensor, axes: Ints, keep: bool = False, requant: Rescaling | None = None
    ) -> Tensor:
        reduced = tuple(sorted({axis_of(x, axis) for axis in ((axes,) if isinstance(axes, int) else axes)}))
        resolved = requant.resolved(x.dtype, layer.quant or x.quant, None) if requant else None
        y = layer.add(ops.Reduce(kind, reduced, resolved), x)
        return y if keep else _without(layer, y, reduced)


def _register_place(kind: Literal["min", "max"]) -> None:
    @builtin(f"arg_{kind}")
    def place(layer: NnlLayer, x: Tensor, axis: int = -1, keep: bool = False, last: bool = False) -> Tensor:
        y = layer.add(ops.ArgReduce(kind, axis_of(x, axis), last), x)
        return y if keep else _without(layer, y, (axis_of(x, axis),))


for _kind in ("sum", "mean", "prod", "min", "max"):
    _register_reduction(_kind)
_register_place("min")
_register_place("max")


@builtin()
def softmax(layer: NnlLayer, x: Tensor, axis: int = -1) -> Tensor:
    return compose.softmax(layer.builder, real(layer, x), axis)


@builtin()
def log_softmax(layer: NnlLayer, x: Tensor, axis: int = -1) -> Tensor:
    return compose.log_softmax(layer.builder, real(layer, x), axis)


@builtin()
def cumsum(layer: NnlLayer, x: Tensor, axis: int = -1) -> Tensor:
    return layer.add(ops.CumSum(axis_of(x, axis)), x)


@builtin()
def arg_sort(layer: NnlLayer, x: Tensor, count: int, descending: bool = True) -> Tensor:
    return layer.add(ops.ArgSort(count, descending), x)


@builtin()
def couple(layer: NnlLayer, x: Tensor) -> Tensor:
    return layer.add(ops.Couple(), x)
