"""Attention as one kernel, whose scores never leave the registers."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgesmith.codegen.expr import Expr, Variable, number
from edgesmith.codegen.lower.elementwise import requantised_by
from edgesmith.codegen.templates import render
from edgesmith.ir import Node, ops
from edgesmith.ir.ops.attention import FARTHEST
from edgesmith.ir.tensor import FLOAT, INT32
from edgesmith.kernels.layer_rules import plain_attention
from edgesmith.kernels.rules import rule
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Constant, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.epilogue import Epilogue
from edgesmith.targets.opencl.kernels.family import Family, Schedule, widest
from edgesmith.targets.opencl.kernels.tiles import ROW_PAD, WARP

TEMPLATE = Path(__file__).with_name("attention.cl.j2")
_MMA_QUERIES = 16
# The deepest head of V whose sums fit a warp's registers.
_MMA_DEPTH = 128


def _attention(node: Node) -> ops.Attention:
    assert isinstance(node.op, ops.Attention)
    return node.op


@rule()
def shallow_values(layer: Layer) -> str | None:
    """heads of V with at most 512 channels."""
    depth = _attention(layer.head).value.depth
    return f"{depth} channels" if depth > 512 else None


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


def _load_width(node: Node) -> int:
    op = _attention(node)
    heads = (op.query, op.key, op.value)
    sizes = [n for each in heads for n in (each.depth, each.start, each.stride)]
    return widest(math.gcd(*sizes, *(x.shape[2] for x in node.inputs[:3])), 4)


class AttentionFamily(Family):
    name = "attention"
    heads = (ops.Attention,)
    rules = (plain_attention, shallow_values)

    @property
    def key(self) -> str:
        op = _attention(self.layer.head)
        return f"{super().key} {op.query.count} heads of {op.query.depth} and {op.value.depth}"

    def candidates(self) -> Sequence[Schedule]:
        head, hardware = self.layer.head, self.context.hardware
        op, (queries, keys) = _attention(head), (x.shape[1] for x in head.inputs[:2])
        if hardware.kind == "cpu":
            return [Shape(min(hardware.vector_width, 1 << (queries - 1).bit_length()), 1, 0)._asdict()]
        shapes = [
            Shape(tile, slices, 0)
            for tile, slices in itertools.product((1, 4, 8, 16, 32, 64), (1, 2, 4, 8, 16, 32, 64))
            if tile < 2 * queries and 2 * slices <= keys
        ]
        if hardware.mma and not op.integer and _load_width(head) == 4 and op.value.depth <= _MMA_DEPTH:
            shapes += [Shape(_MMA_QUERIES, slices, 1) for slices in range(1, min(-(-keys // WARP), 8) + 1)]
        fitting = [
            shape
            for shape in shapes
            if shape.items(False) <= min(hardware.max_work_items, 256)
            and shape.local_bytes(op.value.depth) < hardware.local_bytes
        ]
        return [shape._asdict() for shape in sorted(fitting or [Shape(1, 1, 0)], key=self._cycles)]

    def _cycles(self, shape: Shape) -> float:
        """A rough estimate. A compute unit runs four warps at once, and needs twice that to hide its waits."""
        head, units = self.layer.head, self.context.hardware.compute_units
        op, (batch, queries, _), keys = _attention(head), head.output.shape, head.inputs[1].shape[1]
        groups = batch * op.query.count * -(-queries // shape.queries)
        block, each_key = (WARP, 0.5) if shape.mma else (4, 3)
        own_keys = -(-keys // (block * shape.slices)) * block
        warps = -(-groups // units) * -(-shape.items(False) // WARP)
        work = own_keys * each_key * (op.query.depth + op.value.depth) + 4 * op.value.depth
        return work * max(warps / 8, 1) + 20 * shape.slices

    def kernels(self, schedule: Schedule) -> list[Kernel]:
        return [AttentionKernel(self.layer, Shape(**schedule), self.context)]


class AttentionKernel(Kernel):
    family = "attention"
    takes_half = True
    reuse = 16

    def __init__(self, layer: Layer, shape: Shape, context: Context) -> None:
        super().__init__(layer)
        head, is_cpu = layer.head, context.hardware.kind == "cpu"
        op = self.op = _attention(head)
        self.queries, self.slices, self.mma = shape
        self.tiles = -(-head.output.shape[1] // shape.queries)
        self.groups, self.items = head.output.shape[0] * op.query.count * self.tiles, shape.items(is_cpu)
        self.pitch, self.local_bytes = shape.pitch(op.value.depth), shape.local_bytes(op.value.depth)
        self.has_barrier, self.macs, self.in_halves = not is_cpu, head.macs, context.options.float16
        # The queries in an item's vectors, the channels in a load, and the keys in a block.
        self.lanes, self.width, self.block = (shape.queries, 1, 8) if is_cpu else (1, _load_width(head), 4)
        self.registers = 48 + op.value.depth
        self.store_width = widest(op.value.depth, 4)
        self.epilogue = Epilogue(layer, self._requantised)
        self.epilogue.bind(self)
        self.tensors = dict(zip(("q", "k", "v", "mask"), head.inputs, strict=False))
        for name, tensor in self.tensors.items():
            self.read(name, tensor)
        if op.integer:
            self.constants["powers"] = Constant.of(op.integer.weights)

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
            keys=self.tensors["k"].shape[1],
            FARTHEST=FARTHEST,
            FLOAT=FLOAT,
        )

    def accesses(self, group: int) -> list[MemoryAccess]:
        op, count = self.op, self.op.query.count
        (batch, queries, _), keys = self.tensors["q"].shape, self.tensors["k"].shape[1]
        sample, head, tile = map(int, np.unravel_index(group, (batch, count, self.tiles)))
        rows = np.arange(tile * self.queries, min((tile + 1) * self.queries, queries))
        found = [MemoryAccess.of("powers", False, np.array(0), FARTHEST + 1)] * bool(op.integer)
        for name, heads in zip("qkv", (op.query, op.key, op.value), strict=True):
            _, length, channels = self.tensors[name].shape
            tokens = sample * length + (rows if name == "q" else np.arange(keys))
            first = heads.channels[head // (count // heads.count), 0]
            found.append(MemoryAccess.of(name, False, tokens * channels + first, heads.depth))
        if mask := self.tensors.get("mask"):
            places = np.ravel_multi_index((sample, head, rows), mask.shape[:3], mode="wrap")
            found.append(MemoryAccess.of("mask", False, places * keys, keys))
        columns = head * op.value.depth + np.arange(op.value.depth)
        return found + self.epilogue.accesses(self, sample * queries + rows[:, None], columns)
