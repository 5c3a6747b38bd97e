"""Attention as one kernel, whose scores never leave the registers."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgesmith.codegen.expr import Expr, Variable, number
from edgesmith.codegen.lower.elementwise import requantised_by
from edgesmith.codegen.templates import render
from edgesmith.ir import Node, ops
from edgesmith.ir.extents.demand import Extent
from edgesmith.ir.ops.attention import FARTHEST
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Constant, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.epilogue import Epilogue
from edgesmith.targets.opencl.kernels.family import widest
from edgesmith.targets.opencl.kernels.tiles import ROW_PAD, WARP
from edgesmith.targets.opencl.ranges.spans import covering
from edgesmith.targets.opencl.views import View

TEMPLATE = Path(__file__).with_name("attention.cl.j2")


def attention_of(node: Node) -> ops.Attention:
    assert isinstance(node.op, ops.Attention)
    return node.op


class Shape(NamedTuple):
    """A group has `queries` of one head, and `slices` of its items share the keys."""

    queries: int
    slices: int
    mma: int  # 1 on the tensor cores

    def items(self, is_cpu: bool) -> int:
        return 1 if is_cpu else self.slices * (WARP if self.mma else self.queries)

    def pitch(self, depth: int) -> int:
        """Of a query's sums in local memory."""
        unit = WARP if self.mma else ROW_PAD
        return -(-depth // unit) * unit + ROW_PAD

    def local_bytes(self, depth: int) -> int:
        return 4 * self.slices * self.queries * (self.pitch(depth) + 2)


def load_width(node: Node, most: int = 4) -> int:
    op = attention_of(node)
    heads = (op.query, op.key, op.value)
    sizes = [n for each in heads for n in (each.depth, each.start, each.stride)]
    return widest(math.gcd(*sizes, *(x.shape[-1] for x in node.inputs[:3])), most)


class AttentionKernel(Kernel):
    family = "attention"
    takes_half = True
    reuse = 16
    parts = 1  # the groups that share a query's keys

    def __init__(self, layer: Layer, shape: Shape, context: Context) -> None:
        super().__init__(layer)
        head, is_cpu = layer.head, context.hardware.kind == "cpu"
        op = self.op = attention_of(head)
        self.queries, self.slices, self.mma = shape
        self.tiles = -(-head.output.shape[1] // shape.queries)
        self.groups, self.items = head.output.shape[0] * op.query.count * self.tiles, shape.items(is_cpu)
        # Between the groups of neighbouring tiles, heads and samples.
        self.group_steps = 1, self.tiles, self.tiles * op.query.count
        self.method = "mma" if shape.mma else "plain"
        self.pitch, self.local_bytes = shape.pitch(op.value.depth), shape.local_bytes(op.value.depth)
        self.has_barrier, self.macs, self.in_halves = not is_cpu, head.macs, context.options.float16
        # The queries in an item's vectors, the channels in a load, and the keys in a block.
        self.lanes, self.width, self.block = (shape.queries, 1, 8) if is_cpu else (1, load_width(head), 4)
        self.registers = 48 + op.value.depth
        self.store_width = widest(op.value.depth, 4)
        self.epilogue = Epilogue(layer, self._requantised)
        self.epilogue.bind(self)
        self.tensors = dict(
            zip(("q", "k", "v", "mask"), (*head.inputs[:3], *op.biases(head.inputs)), strict=False)
        )
        if op.is_sized(head.inputs):
            self.read("true_sizes", head.inputs[-1])
        for name, tensor in self.tensors.items():
            self.read(name, tensor)
        if op.integer:
            self.constants["powers"] = Constant.of(op.integer.weights)

    def follow(self, queries: Extent) -> None:
        """Numbers the groups so that those of a run's queries are neighbours."""
        each_tile = self.groups // self.tiles
        self.group_steps = each_tile, self.parts, self.parts * self.op.query.count
        self.live = covering(queries, self.queries, each_tile)

    def widened(self, bits: str, width: int) -> str:
        """The floats of some entries of a float16 cache."""
        if width == 8:
            return f"(float8)(es_widen4(as_uint4({bits}).lo), es_widen4(as_uint4({bits}).hi))"
        if width == 4:
            return f"es_widen4(as_uint2({bits}))"
        return f"es_widen4((uint2)({f'as_uint({bits})' if width == 2 else bits}, 0)).{'xy'[:width]}"

    def scale_of(self, cache: View, entry: str, depth: int) -> str:
        """Of an entry of an int8 cache."""
        if load_width(self.layers[0].head) == 4:
            return f"as_float({cache.load(f'{entry} + {depth}', 4)})"
        return f"as_float((char4)({', '.join(cache.load(f'{entry} + {depth + at}') for at in range(4))}))"

    def _requantised(self, total: Expr) -> Expr:
        if not (form := self.op.integer):
            return total
        return requantised_by(form.requant, total, Variable(INT32, None, "mantissa"), number(form.exponent))

    def body(self, views: Views) -> str:
        return render(
            TEMPLATE,
            kernel=self,
            views=views,
            op=self.op,
            form=self.op.integer,
            queries=self.tensors["q"].shape[1],
            keys=self.tensors["k"].shape[-2],
            is_sized=self.op.is_sized(self.layers[0].head.inputs),
            FARTHEST=FARTHEST,
            FLOAT=FLOAT,
        )

    def accesses(self, group: int) -> list[MemoryAccess]:
        op, count = self.op, self.op.query.count
        (batch, queries, _), keys = self.tensors["q"].shape, self.tensors["k"].shape[-2]
        axes = zip(self.group_steps, (self.tiles, count, batch), strict=True)
        tile, head, sample = (group // step % size for step, size in axes)
        rows = np.arange(tile * self.queries, min((tile + 1) * self.queries, queries))
        found = [MemoryAccess.of("powers", False, np.array(0), FARTHEST + 1)] * bool(op.integer)
        for name, heads in zip("qkv", op.stored_heads, strict=True):
            x, tokens = self.tensors[name], rows if name == "q" else np.arange(keys)
            first = heads.channels[head // (count // heads.count), 0] * (keys if x.rank == 4 else 1)
            starts = sample * (x.size // batch) + tokens * x.shape[-1] + first
            found.append(MemoryAccess.of(name, False, starts, heads.depth))
        if mask := self.tensors.get("mask"):
            places = np.ravel_multi_index((sample, head, rows), mask.shape[:3], mode="wrap")
            found.append(MemoryAccess.of("mask", False, places * keys, keys))
        columns = head * op.value.depth + np.arange(op.value.depth)
        return found + self.epilogue.accesses(self, sample * queries + rows[:, None], columns)
