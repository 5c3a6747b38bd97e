"""A convolution's input as the rows of a matrix product."""

import itertools

from edgesmith.ir import ops
from edgesmith.ir.builder import Builder
from edgesmith.ir.tensor import Tensor
from edgesmith.ir.window import Window


def patches(b: Builder, x: Tensor, window: Window) -> Tensor:
    """x [N, *space, C] as [N, *places, taps * C], with zeros as padding."""
    places = window.output(x.shape)
    if window.is_padded:
        x = b.add(ops.Pad((0, *window.before, 0), (0, *window.after, 0), 0), x)

    def seen(tap: tuple[int, ...]) -> Tensor:
        steps = zip(tap, window.dilations, window.strides, places, strict=True)
        cuts = (
            slice(at * gap, at * gap + (count - 1) * stride + 1, stride) for at, gap, stride, count in steps
        )
        return b.slice(x, dict(enumerate(cuts, 1)))

    return b.concat([seen(tap) for tap in itertools.product(*map(range, window.size))], -1)
