"""The geometry of a window over a batch of channels-last images."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from edgesmith.ir import Array, Node, Window, ops
from edgesmith.targets.opencl.kernels.family import planar


@dataclass(frozen=True)
class Image:
    count: int
    height: int
    width: int
    out_height: int
    out_width: int
    window: Window

    @classmethod
    def of(cls, node: Node) -> Self:
        assert isinstance(node.op, ops.Conv | ops.MaxPool)
        given, made = ((*x.shape[1:-1], 1)[:2] for x in (node.inputs[0], node.output))
        return cls(node.output.shape[0], given[0], given[1], made[0], made[1], planar(node.op.window))

    @property
    def is_pointwise(self) -> bool:
        return self.window.taps == 1 and self.window.strides == (1, 1) and not self.window.is_padded

    def pixels(self, places: Array, taps: Array) -> tuple[Array, Array]:
        """For output pixels and taps that broadcast: the input pixel, and whether that is on the image."""
        window = self.window
        image, row, column = np.unravel_index(places, (self.count, self.out_height, self.out_width))
        y = row * window.strides[0] + taps // window.size[1] * window.dilations[0] - window.before[0]
        x = column * window.strides[1] + taps % window.size[1] * window.dilations[1] - window.before[1]
        inside = (y >= 0) & (y < self.height) & (x >= 0) & (x < self.width)
        return (image * self.height + y) * self.width + x, inside
