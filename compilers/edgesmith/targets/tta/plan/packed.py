"""Splits a packed product in three: the host quantises its rows, the core sums each group, and the host scales."""

import functools

import numpy as np

from edgesmith.ir import Array, Graph, Node, Quant, Tensor, Window, ops
from edgesmith.ir.encoding import PackedWeights, in_blocks
from edgesmith.ir.ops.packed import Activations
from edgesmith.ir.rewrite import Rewriter
from edgesmith.ir.tensor import FLOAT, INT8, INT16, INT32
from edgesmith.passes.packed import steps as activation
from edgesmith.passes.packed.integer_form import IntegerForm, fixed_point_notes
from edgesmith.targets.tta.core.features import Core


def with_integer_products(graph: Graph, core: Core) -> Graph:
    def is_taken(node: Node) -> bool:
        form = isinstance(node.op, ops.PackedDense) and IntegerForm.of(node.op)
        return bool(form and form.fits and 8 * form.dtype.itemsize <= core.data_bits)

    taken = list(filter(is_taken, graph.nodes)) if core.has("32-bit elements") else []
    if not taken:
        return graph
    b, chosen = _Splitter(graph), set(taken)
    for note in fixed_point_notes(Graph(taken, [], [])):
        b.note(note)
    if any(isinstance(node.op, ops.PackedOp) and node.op.encoding.bits == 4 for node in taken):
        b.note("The TTA's weight memory holds bytes, so the 4-bit weights of products are widened to 8 bits.")
    return b.run(lambda node: b.product(node) if node in chosen else None)


class _Splitter(Rewriter):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.quantised = functools.cache(self._quantised)

    def _quantised(self, form: IntegerForm, x: Tensor, given: Tensor | None) -> activation.Steps:
        """With integer steps as [rows, groups, group]."""
        rows = self.reshape(x, (-1, form.depth))
        found = activation.steps_of(self, form.activations, form.scaled, rows, given, form.peak)
        flat = self.reshape(found.steps, (rows.shape[0], -1))
        groups = activation.in_blocks(self, flat, form.group)
        if form.dtype == INT16:
            return found._replace(steps=self.cast(groups, INT16))
        # By this operator, the self-test knows that a last bit of x may move a whole step.
        return found._replace(steps=self.add(ops.Quantize(INT8), groups, quant=Quant.of(1)))

    def product(self, node: Node) -> Tensor:
        op = node.op
        assert isinstance(op, ops.PackedDense)
        form, weights = IntegerForm.of(op), op.weights(node)
        given = self[node.inputs[-1]] if op.activations == Activations.GIVEN else None
        steps, scales, zero_points = self.quantised(form, self[node.inputs[0]], given)
        # Each group's block of the weights.
        blocks = np.arange(form.groups) * form.group // op.encoding.block
        codes, offsets = _signed_codes(weights, form)
        sums = self.cast(self._sums(steps, codes), FLOAT)
        if offsets.any():
            totals = self.reduce("sum", self.cast(steps, FLOAT), [-1])
            sums = self.binary(
                "sub", sums, self.binary("mul", totals, self.constant(offsets.T[blocks], FLOAT))
            )
        terms = self.binary(
            "mul", self.binary("mul", sums, self.constant(weights.real_scales().T[blocks])), scales
        )
        y = self.reduce("sum", terms, [1]) if form.groups > 1 else terms
        if zero_points:
            shift = self.binary("mul", zero_points, scales)
            y = self.binary("sub", y, self.binary("mul", shift, self.constant(weights.row_sums())))
        y = self.binary("add", y, self[node.inputs[op.bias_position]])
        return self.like(node, ops.Reshape(node.output.shape), y)

    def _sums(self, steps: Tensor, codes: Array) -> Tensor:
        """[rows, groups, channels], as a pointwise convolution in groups."""
        (rows, groups, group), channels = steps.shape, len(codes)
        filters = self.constant(codes.swapaxes(0, 1).reshape(-1, 1, 1, group))
        image, bias = self.reshape(steps, (1, 1, rows, -1)), self.constant(np.zeros(groups * channels, INT32))
        return self.reshape(
            self.add(ops.Conv(Window.of((1, 1)), groups), image, filters, bias), (rows, groups, -1)
        )


def _signed_codes(weights: PackedWeights, form: IntegerForm) -> tuple[Array, Array]:
    """int8 [channels, groups, group], and for each block what is still to be taken from them."""
    encoding, zero_points = weights.encoding, weights.real_zero_points()
    fits = zero_points.dtype == INT16 and encoding.bits == 4 and zero_points.max() < 128
    taken = zero_points if fits else np.full_like(zero_points, encoding.middle, INT16)
    codes = weights.unpacked_codes() - np.repeat(taken, encoding.block, axis=1)[:, : encoding.depth]
    return in_blocks(codes.astype(INT8), form.group), zero_points - taken
