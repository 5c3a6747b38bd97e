"""Leaves of a packed product's activations the floats that their quantisation stands for."""

from edgesmith.codegen.expr import Expr, apply, number, select
from edgesmith.codegen.lower.layer_loops import LayerLoops
from edgesmith.codegen.lower.packed import quantiser
from edgesmith.ir import Node, Tensor, ops
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.tensor import FLOAT
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.kernel import Kernel
from edgesmith.targets.opencl.kernels.loops import kernels_of_loops, limited_axes


def rounding_kernels(layer: Layer, rounded: Tensor, context: Context) -> list[Kernel]:
    op, inputs, depth = layer.head.op, layer.head.inputs, rounded.shape[-1]
    assert isinstance(op, ops.PackedDense)
    # It has the product's operator only for the sake of its rows.
    node = Node(op, inputs, rounded)
    box = (*context.box(layer.output)[:-1], context.box(rounded)[-1])
    loops = LayerLoops(Layer((node,)), False, whole_operands=True, limits=limited_axes(Layer((node,)), box))
    x, width = loops.input(node, 0), op.activation_block
    given = loops.input(node, op.bias_position + 1) if op.activations == Activations.GIVEN else None
    with (
        loops.each_output(skip=[rounded.rank - 1]) as (*outer, _),
        loops.loop(0, -(-depth // width), parallel=True) as block,
    ):

        def read(k: Expr) -> Expr:
            at = block * width + k
            value = x[[*outer, apply("min", at, depth - 1)]]
            return select(at < depth, value, number(0, FLOAT)) if depth % width else value

        scale, _, step = quantiser(loops, op.activations, width, read, given)
        scale = loops.let(scale, "scale")
        with loops.loop(0, width, parallel=True) as k, loops.within(block * width + k, depth) as at:
            loops.write([*outer, at], step(read(k)).to(FLOAT) * scale)
    (kernel,) = kernels_of_loops(loops, box, context, only_folds=given is None)
    kernel.layers, kernel.family, kernel.macs, kernel.reason = (layer,), "rounding", 0, ""
    return [kernel]
