"""A kernel is the C function for one layer.

The bundle writes its signature, and the kernel its body, which sees:

    y             the first output row to write
    y1, y2, ...   its further outputs, if any
    x0, x1, ...   the layer's operands, each at the first row that `Operand.reads` names
    c0, c1, ...   its constants, each aligned like the arena
    scratch       `void *`, aligned like the arena, if it asked for any
    first, stop   the output rows to compute; 0 and `Layer.rows` when the layer is called whole
    stopK         for `code_within`: along axis K of the output, the index at which it may end; at least 1
    part, parts   if it `divides`: which of so many calls this is, that run at once on the same rows

A row is one index of `Layer.axis`, or of the axis of an operand's span.
Operands and outputs are aligned only to their element size. A kernel writes nothing but its output rows
and scratch, and no two parts write the same element.
It may read up to `MachineModel.slack` bytes past an operand or a constant.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from edgesmith.codegen.emit import Emitter, Hint
from edgesmith.codegen.lower import lower
from edgesmith.codegen.lower.layer_loops import Scratch
from edgesmith.codegen.text import c_type
from edgesmith.ir import Array, ops
from edgesmith.ir.ops.ring import RingAccess
from edgesmith.schedule.layer import KernelCost, Layer

INCLUDE = Path(__file__).parent / "include"
# Every bundle has these.
HEADERS = (INCLUDE / "es_scalar.h", INCLUDE / "es_math.h")
DOUBLE_HEADER = INCLUDE / "es_math64.h"
RANGES_HEADER = INCLUDE / "es_ranges.h"  # for the programs around a network with ranges


@dataclass(frozen=True)
class Code:
    body: str
    constants: list[Array] = field(default_factory=list)
    headers: tuple[Path, ...] = ()  # copied into the bundle and included, in this order
    can_fail: bool = False  # the body may return a status, such as ES_BAD_INDEX
    vector_scratch: bool = False  # only vectors touch the scratch, so it may be in tightly coupled memory
    routines: tuple[
        str, ...
    ] = ()  # definitions of functions that the body calls; equal ones are written once


class Kernel(KernelCost):
    label: str  # for the report
    reason = ""  # why no tuned kernel takes the layer
    can_shrink = False
    is_small = False

    def shrink(self) -> None:
        """Makes it unroll less, for a flash budget."""
        self.is_small, self.reason = True, f"{self.reason} It unrolls less, to fit the flash.".strip()

    def label_for(self, rows: int) -> str:
        """For a kernel that works differently when its calls are small."""
        return self.label

    @abstractmethod
    def code(self, rows: int, split: bool) -> Code:
        """For one call that computes all rows or, if `split`, for calls of any range of at most `rows`."""

    def followed(self, axes: Collection[int]) -> Mapping[int, int]:
        """Of these output axes, which are not its rows': those along which `code_within` can end early.

        Each comes with the most indices that it may compute past that end.
        """
        return {}

    def code_within(self, rows: int, split: bool, axes: Collection[int]) -> Code:
        """As `code`, with an end at run time along each of these axes, which `followed` gave."""
        return self.code(rows, split)


class LoopKernel(Kernel):
    """Any layer, as scalar loops."""

    label = "loops"
    CYCLES_PER_ELEMENT = 2.0

    def __init__(self, layer: Layer, reason: str = "", emitter: Emitter | None = None) -> None:
        super().__init__(layer)
        self.reason, self._emitter = reason, emitter or Emitter()

    @staticmethod
    def takes(layer: Layer) -> bool:
        """These read their own output back, or only copy frames, so nothing can be fused onto them."""
        reads_back = (ops.Softmax, ops.Scatter, ops.ArgSort, ops.Couple, ops.Forest, ops.Append, RingAccess)
        return len(layer.nodes) == 1 or not isinstance(layer.head.op, reads_back)

    def cost(self, rows: int) -> float:
        layer = self.layer
        if isinstance(layer.head.op, RingAccess):
            return self.CYCLES_PER_ELEMENT * layer.head.op.frames(layer.head).size
        if isinstance(layer.head.op, ops.Append):
            return self.CYCLES_PER_ELEMENT * layer.head.inputs[2].size
        read = max((operand.tensor.size for operand in layer.operands), default=0)
        elements = max(layer.head.macs, read) + layer.outputs[0].size * len(layer.nodes)
        return self.CYCLES_PER_ELEMENT * elements * rows / layer.rows

    @cached_property
    def _work(self) -> list[Scratch]:
        """The widest first, which aligns each. The commonest layers have none, and are not lowered to see that."""
        if isinstance(self.layer.head.op, ops.Elementwise | ops.Conv | ops.Dense):
            return []
        return sorted(lower(self.layer, False).scratch, key=lambda each: -each.memory.dtype.itemsize)

    def scratch(self, rows: int) -> int:
        return sum(each.nbytes for each in self._work)

    @property
    def prologue(self) -> str:
        lines, offset = [], 0
        for each in self._work:
            place = f"(void *)((unsigned char *)scratch + {offset})" if offset else "scratch"
            lines.append(f"    {c_type(each.memory.dtype)} *const {each.memory.name} = {place};\n")
            offset += each.nbytes
        return "".join(lines)

    def overwrites(self, operand: int) -> bool:
        layer = self.layer
        tensor, output = layer.operands[operand].tensor, layer.outputs[0]
        if layer.head.op.updates_state:
            return operand == 0
        same_place = isinstance(
            layer.head.op,
            ops.Elementwise
            | ops.MaskPadding
            | ops.Softmax
            | ops.QuantSoftmax
            | ops.Normalise
            | ops.QuantNormalise,
        )
        return same_place and (tensor.shape, tensor.dtype) == (output.shape, output.dtype)

    @property
    def headers(self) -> tuple[Path, ...]:
        return (DOUBLE_HEADER,) if any(node.uses_double for node in self.layer.nodes) else ()

    def followed(self, axes: Collection[int]) -> Mapping[int, int]:
        is_plain = len(self.layer.outputs) == 1 and not self.layer.head.op.updates_state
        return dict.fromkeys(sorted(lower(self.layer, False, limits=axes).limited), 0) if is_plain else {}

    def code(self, rows: int, split: bool) -> Code:
        return self.code_within(rows, split, ())

    def code_within(self, rows: int, split: bool, axes: Collection[int]) -> Code:
        loops = lower(self.layer, split, limits=axes)
        body = self.prologue + self._emitter.text(loops.body, self._hint())
        return Code(body, loops.constants, (*self.headers, *self._emitter.headers), loops.can_fail)

    def _hint(self) -> Hint:
        return "independent" if isinstance(self.layer.head.op, ops.Elementwise) else None


class SmallLoopKernel(LoopKernel):
    """Plain loops that the C compiler may neither unroll nor vectorise."""

    def _hint(self) -> Hint:
        return "rolled"
