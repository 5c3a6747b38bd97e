"""From a tuned kernel's sums to its layer's output: bias, requantisation and the fused nodes."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesmith.codegen.expr import Expr, Variable, apply
from edgesmith.codegen.lower.elementwise import requantised
from edgesmith.codegen.lower.layer_loops import LayerLoops
from edgesmith.codegen.templates import render
from edgesmith.ir import Array, Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.dialect import OpenClEmitter
from edgesmith.targets.opencl.kernel import Constant, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.footprint import footprint
from edgesmith.targets.opencl.views import ValueView, cl_type

TEMPLATE = Path(__file__).with_name("epilogue.cl.j2")


class Epilogue:
    """The output is seen as rows of `channels`. Its arrays are named y, bias, x0... and c0..."""

    def __init__(
        self, layer: Layer, finish: Callable[[Expr], Expr] | None = None, bias: Tensor | None = None
    ) -> None:
        """`finish` makes the head's value of a sum, and `bias` takes the place of the head's own."""
        head, self.output = layer.head, layer.output
        self.channels = self.output.shape[-1]
        self.total_dtype = FLOAT if head.output.dtype == FLOAT else INT32
        bias = bias or (head.inputs[2] if isinstance(head.op, ops.Conv | ops.Dense) else None)
        self._bias = bias.value if bias else None
        copy = Node(ops.Unary("copy"), (head.output,), replace(head.output))
        tail = Layer(layer.nodes[1:] or (copy,))
        self._operands = {f"x{at}": operand.tensor for at, operand in enumerate(tail.operands)}
        self._own = [name for name, tensor in self._operands.items() if tensor is head.output]
        program = self._program = LayerLoops(tail, split=False, whole_operands=True)
        row = Variable(INT32, (0, self.output.size // self.channels - 1), "es_row")
        channel = Variable(INT32, (0, self.channels - 1), "es_channel")
        value: Expr = Variable(self.total_dtype, None, "es_total")
        if finish:
            value = finish(value)
        elif requant := getattr(head.op, "requant", None):
            value = requantised(requant, value, head.output.dtype, lambda data: program.pick(data, [channel]))
        self._head = program.mutable(value.to(head.output.dtype), "head")
        program.merge_axes()
        program.write(_index(program.output.shape, row, channel, self.channels), None)

    def bind(self, kernel: Kernel) -> None:
        """Give the kernel the arrays that this needs."""
        kernel.outputs["y"] = self.output
        kernel.inputs |= {name: x for name, x in self._operands.items() if name not in self._own}
        kernel.constants |= {f"c{at}": Constant.of(data) for at, data in enumerate(self._program.constants)}
        if self._bias is not None:
            kernel.constants["bias"] = Constant.of(self._bias)

    def store(self, views: Views, totals: str, row: str, channel: str, width: int) -> str:
        """A block that finishes and stores a vector of sums. `channels` is a multiple of the width."""
        registers = dict.fromkeys(self._own, ValueView(self._head.name, self._head.dtype, 1))
        registers["y"] = ValueView("es_results.lanes[es_lane]", self.output.dtype, 1)
        return render(
            TEMPLATE,
            statements=OpenClEmitter({**views, **registers}).text(self._program.body),
            totals=totals if self._bias is None else f"{totals} + {views['bias'].load(channel, width)}",
            row=row,
            channel=channel,
            width=width,
            channels=self.channels,
            total_dtype=self.total_dtype,
            dtype=self.output.dtype,
            cl_type=cl_type,
            y=views["y"],
        )

    def accesses(self, kernel: Kernel, rows: Array, channels: Array) -> list[MemoryAccess]:
        """Of the stores at these places, which broadcast against each other."""
        found = footprint(kernel, self._program.body, {"es_row": rows, "es_channel": channels})
        return [MemoryAccess.of("bias", False, np.asarray(channels))] * (self._bias is not None) + found


def _index(shape: tuple[int, ...], row: Expr, channel: Expr, channels: int) -> list[Expr]:
    """An output place as an index into `shape`, whose axes are runs of the output's."""
    if shape[-1] == channels:
        return [*_unravelled(row, shape[:-1]), channel]
    return _unravelled(row * channels + channel, shape)


def _unravelled(flat: Expr, shape: tuple[int, ...]) -> list[Expr]:
    places = [flat / math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [
        apply("rem", at, size) if axis else at
        for axis, (at, size) in enumerate(zip(places, shape, strict=True))
    ]
