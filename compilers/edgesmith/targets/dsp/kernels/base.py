"""What the HVX kernels share. Their costs are estimated packets."""

from pathlib import Path
from typing import Any

import numpy as np

from edgesmith.codegen.kernel import Code
from edgesmith.codegen.templates import render_body
from edgesmith.ir import Array
from edgesmith.kernels.selection import TunedKernel
from edgesmith.targets.dsp.hardware import DspHardware

INCLUDE = Path(__file__).parents[1] / "include"
TEMPLATES = Path(__file__).parent / "templates"

VECTOR = 128  # bytes
LANES = 32  # 32-bit sums in a vector
# The farthest that a kernel reads past an operand: a pair of vectors from its last byte, in aligned loads.
SLACK = 3 * VECTOR


class HvxKernel(TunedKernel[DspHardware]):
    def render(self, template: str, constants: list[Array], header: str = "", **values: Any) -> Code:
        names = ["es_hvx.h", "es_hvx_requant.h", *filter(None, [header])]
        body = render_body(TEMPLATES / template, **values)
        return Code(body, constants, tuple(INCLUDE / name for name in names))


def divide_up(size: int, unit: int) -> int:
    return -(-size // unit)


def round_up(size: int, unit: int) -> int:
    return divide_up(size, unit) * unit


def padded(array: Array, axis: int, unit: int) -> Array:
    """With zeros along an axis, up to a multiple of the unit."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % unit)
    return np.pad(array, widths)


def interleaved(table: Array) -> Array:
    """256 entries in the order in which `es_look_up` takes them."""
    return table.reshape(2, 2, VECTOR // 2).swapaxes(1, 2).ravel()


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).view(np.uint8)
