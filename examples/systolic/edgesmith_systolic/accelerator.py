"""Which nodes the array takes, what they cost, and the C that runs them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesmith.codegen.templates import render
from edgesmith.ir import Array, Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.kernels.rules import Refusal, first_refusal, rule
from edgesmith.report.models import Report
from edgesmith.targets.base import Request
from edgesmith.targets.hybrid.accelerator import (
    Accelerator,
    DeviceFiles,
    DeviceProgram,
    DeviceStep,
    Layout,
    Part,
    Placed,
)
from edgesmith_systolic.hardware import SystolicHardware
from edgesmith_systolic.spec import SystolicLayer, SystolicOptions, SystolicReport

SOURCE = "systolic.c"


@rule()
def float_data(node: Node) -> str | None:
    """float32 data and weights."""
    return next((x.dtype.name for x in node.inputs if x.dtype != FLOAT), None)


@rule()
def constant_weights(node: Node) -> str | None:
    """variable data, with constant weights and bias."""
    x, weights, bias = node.inputs
    if x.is_constant:
        return "constant data"
    return None if weights.is_constant and bias.is_constant else "computed weights or bias"


@dataclass(frozen=True, kw_only=True, eq=False)
class SystolicProgram(DeviceProgram):
    """Its constants are three for each layer: the tiles, their corners and the bias."""

    layers: list[SystolicLayer]


class SystolicArray(Accelerator[SystolicProgram]):
    about = "a systolic array"
    has_memories = True
    has_trace = True
    launch_us = 0.0  # it is a coprocessor that shares the host's memory

    def __init__(self, hardware: SystolicHardware, request: Request) -> None:
        self.hardware, self.name = hardware, request.name
        self.options = SystolicOptions.of(request.options)

    def refusal(self, node: Node) -> Refusal | None:
        if not isinstance(node.op, ops.Dense):
            return Refusal("operator", "the array takes dense layers", node.op.title)
        return first_refusal((float_data, constant_weights), node, "the array")

    def node_us(self, node: Node) -> float:
        array, (outputs, inputs) = self.hardware, node.inputs[1].shape
        cycles = 2 * array.rows + array.columns + node.output.size // outputs - 2
        return math.prod(array.tile_grid(inputs, outputs)) * cycles / array.clock_mhz

    def transfer_us(self, tensor: Tensor) -> float:
        return 0.0

    def program(self, part: Part) -> SystolicProgram:
        constants, layers = [], []
        for node in part.nodes:
            _, weights, bias = node.inputs
            tiles = self._tiles(weights.value)
            kept = tiles.any(axis=(2, 3)) | (not self.options.skip_zero_tiles)
            corners = np.argwhere(kept) * [self.hardware.rows, self.hardware.columns]
            constants += [tiles[kept], corners.astype(np.int32), bias.value]
            layers.append(SystolicLayer(name=node.name, tiles=len(corners), skipped_tiles=int((~kept).sum())))
        return SystolicProgram(
            constants=constants,
            scratch_bytes=sum(node.output.nbytes for node in part.nodes if node.output not in part.outputs),
            steps=[DeviceStep((node,), "systolic tiles") for node in part.nodes],
            layers=layers,
        )

    def context_bytes(self, programs: Sequence[SystolicProgram]) -> int:
        """A 64-bit cycle counter for each layer."""
        return 8 * sum(len(program.layers) for program in programs)

    def ram_bytes(self, layout: Layout[SystolicProgram]) -> int:
        return self.hardware.register_bytes

    def files(self, layout: Layout[SystolicProgram]) -> DeviceFiles:
        calls = [call for placed in layout.partitions for call in _calls(placed)]
        template = Path(__file__).with_name(f"{SOURCE}.j2")
        source = render(template, name=self.name, array=self.hardware, calls=calls)
        return DeviceFiles({SOURCE: source.encode()}, [SOURCE])

    def amend(self, report: Report, layout: Layout[SystolicProgram]) -> Report:
        layers = [layer for placed in layout.partitions for layer in placed.program.layers]
        section = SystolicReport(register_bytes=self.ram_bytes(layout), layers=layers)
        return report.model_copy(update={report.target: section})

    def _tiles(self, weights: Array) -> Array:
        """From [output][input] to [down][across][row][column], padded with zeros."""
        rows, columns = self.hardware.rows, self.hardware.columns
        padded = np.pad(weights.T, [(0, -weights.shape[1] % rows), (0, -weights.shape[0] % columns)])
        return padded.reshape(len(padded) // rows, rows, -1, columns).swapaxes(1, 2)


def _calls(placed: Placed[SystolicProgram]) -> list[dict[str, object]]:
    """The arguments of each layer's call, with addresses as offsets into the arena and the weights."""
    part = placed.part
    inner = [node.output for node in part.nodes if node.output not in part.outputs]
    starts = itertools.accumulate((x.nbytes for x in inner), initial=placed.scratch)
    offsets = dict(
        zip((*part.inputs, *part.outputs, *inner), (*placed.inputs, *placed.outputs, *starts), strict=False)
    )
    return [
        {
            "partition": part.number,
            "x": offsets[node.inputs[0]],
            "y": offsets[node.output],
            "constants": placed.constants[3 * at : 3 * at + 3],
            "tiles": layer.tiles,
            "vectors": math.prod(node.output.shape[:-1]),
            "inputs": node.inputs[1].shape[1],
            "outputs": node.inputs[1].shape[0],
        }
        for at, (node, layer) in enumerate(zip(part.nodes, placed.program.layers, strict=True))
    ]
