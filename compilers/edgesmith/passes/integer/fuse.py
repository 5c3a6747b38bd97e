"""Turns float operators between Dequantize and Quantize into integer operators.

A Quantize that takes ties to even is ONNX's: there the pattern is the notation for an integer operator,
and a result within one step is right. One that takes them away from zero is TFLite's: there the pattern
really is float arithmetic, so only rewrites that change no result are made.

Integer nodes are added beside the float ones as the graph is walked; those left unread are dropped.
"""

import functools
from dataclasses import replace

import numpy as np

from edgesmith.ir import Array, Graph, Node, Op, Quant, Rounding, Tensor, ops
from edgesmith.ir.ops.attention import SCORE_QUANT
from edgesmith.ir.ops.quant_normalise import LONGEST_ROW
from edgesmith.ir.rewrite import joined_sources
from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.passes.integer import forms, split_norm
from edgesmith.passes.integer.constants import Constants
from edgesmith.passes.integer.demand import Demand, data_inputs, demand_of, find_demands, is_plain, selects
from edgesmith.passes.integer.long_norm import long_norm
from edgesmith.passes.integer.normalise import AffineNorm, affine_norm, is_within_a_step
from edgesmith.passes.integer.resize import is_resize, resized, resized_finely
from edgesmith.passes.integer.signed import Retyper
from edgesmith.passes.integer.tables import Table
from edgesmith.passes.norms import mean_axes, squared


def fuse_quantised(graph: Graph, rounding: Rounding = Rounding.EVEN, strict: bool = True) -> Graph:
    """`rounding` is that of the integer operators. Dequantize nodes of constants must be unfolded.

    Unless `strict`, a norm with a very steep gain is fused too, although it may err by more than a step, and so is
    one with very long rows.
    """
    if not any(isinstance(node.op, ops.Quantize) for node in graph.nodes):
        return graph
    fuser = _Fuser(graph, rounding, strict)
    return fuser.run(fuser.visit)


class _Fuser(Retyper):
    def __init__(self, graph: Graph, rounding: Rounding, strict: bool) -> None:
        super().__init__(graph)
        self.rounding, self.strict = rounding, strict
        self.producers = graph.producers()
        self.readers = graph.consumers()
        self.read_once = graph.sole_consumers()
        self.demands = find_demands(graph)
        self.constants = Constants()
        self.in_score_steps = functools.cache(self._in_score_steps)  # all layers share one mask
        # Three int8 representations of a tensor of the old graph:
        self.exact: dict[Tensor, Tensor] = {}  # the tensor that dequantises to it
        self.tables: dict[Tensor, Table] = {}  # as a function of one int8 tensor
        self.ready: dict[Tensor, Tensor] = {}  # in the form that its readers demand
        self.centred: dict[
            Tensor, tuple[Tensor, int]
        ] = {}  # an int8 tensor less its mean, in int16, and the axis
        # A resize's result in int16, with the quantisation of the int8 tensor that it started from.
        self.fine: dict[Tensor, tuple[Tensor, Quant]] = {}

    def visit(self, node: Node) -> Tensor | None:
        if self.constants.visit(node):
            return None
        op, first, y = node.op, node.inputs[0], node.output
        if isinstance(op, ops.Elementwise):
            self._tabulate(node)
            self._centre(node)
        if isinstance(op, ops.Dequantize) and is_plain(first):
            self.exact[y] = self.retyped(self[first], INT8)
        elif demand := demand_of(node):
            result = self._obtain(first, demand)
            return result and self.retyped(result, y.dtype)
        elif selects(op) and (moved := self._select_exactly(node)):
            self.exact[y] = moved
        elif is_resize(node):
            self._resize(node)
        elif y in self.demands and y not in self.tables:
            result = self._meet(node, self.demands[y])
            if result:
                self.ready[y] = result
        return None

    def _obtain(self, x: Tensor, demand: Demand) -> Tensor | None:
        """The old tensor in the demanded form, if that takes no float arithmetic."""
        if x in self.ready:
            return self.ready[x]
        table = Table.dequantising(self.exact[x]) if x in self.exact else self.tables.get(x)
        if not table:
            return None
        with self.source(*joined_sources([*(node.sources for node in table.nodes()), self.sources])):
            return table.emit(self, demand)

    def _tabulate(self, node: Node) -> None:
        tables, values = [], []
        for x in node.inputs:
            constant = self.constants.value(x)
            if constant is not None and constant.size == 1:
                values.append(constant.reshape(1))
            elif x in self.tables or x in self.exact:
                tables.append(self.tables.get(x) or Table.dequantising(self.exact[x]))
                values.append(tables[-1].values)
            else:
                return
        argument = tables[0].argument
        if argument.shape != node.output.shape or any(table.argument is not argument for table in tables):
            return
        if any(x.quant and x.quant.axis is not None for x in (*node.inputs, node.output)):
            return
        if isinstance(node.op, ops.Rescale) and len(node.op.requant.mantissas) > 1:
            return
        with np.errstate(all="ignore"):
            result = np.asarray(node.op.evaluate(node, *values)).astype(node.output.dtype).reshape(256)
        self.tables[node.output] = Table(argument, result, node, tuple(tables))

    def _select_exactly(self, node: Node) -> Tensor | None:
        parts = [part for x in data_inputs(node) if (part := self._operand(x))]
        if len(parts) < len(data_inputs(node)) or any(part.quant != parts[0].quant for part in parts):
            return None
        op = node.op
        if isinstance(op, ops.Pad):
            if op.value:
                return None
            op = replace(op, value=parts[0].zero_point)
        if isinstance(op, ops.MaskPadding):
            if op.fill and not op.only_loses(self.readers[node.output]):
                return None
            op = replace(op, fill=int(Demand(parts[0].q).stored(op.fill)))
        return self._select(node, op, parts, node.output.name)

    def _select(self, node: Node, op: Op, parts: list[Tensor], name: str) -> Tensor:
        return self.add(op, *parts, *(self[x] for x in node.inputs[len(parts) :]), name=name)

    def _meet(self, node: Node, demand: Demand) -> Tensor | None:
        """The node's output in the demanded form."""
        if isinstance(node.op, ops.Clamp):
            return self.ready.get(node.inputs[0])
        if selects(node.op):
            return self._select_as_demanded(node, demand)
        if demand.ties != Rounding.EVEN:
            return None
        with self.source(*joined_sources([node.sources, demand.sources])):
            if result := self._in_split_norm(node, demand) or self._inner_softmax(node, demand):
                return result
        if norm := affine_norm(node, self.producers, self.constants.value):
            fused, form = norm.nodes, self._norm(norm, demand)
        else:
            layer, bias = self._without_bias(node)
            fused, form = (layer, node), self._form(layer, bias, demand)
        if not form:
            return None
        with self.source(*joined_sources([*(each.sources for each in fused), demand.sources])):
            return self.add(*form, quant=demand.quant, name=demand.name)

    def _norm(self, norm: AffineNorm, demand: Demand) -> forms.Form | None:
        x = self.exact.get(norm.source) or self._int16(norm.source)
        if x and x.dtype == INT8 and x.shape[-1] > LONGEST_ROW[INT8] and not self.strict:
            return long_norm(self, norm, x, demand.quant, INT8, demand.low, demand.high)
        form = norm.in_integers(x, demand.quant, INT8, demand.low, demand.high) if x else None
        return form if form and (not self.strict or is_within_a_step(form)) else None

    def _in_split_norm(self, node: Node, demand: Demand) -> Tensor | None:
        op, first = node.op, node.inputs[0]
        if op == ops.Binary("div") and node.inputs[1] in self.tables and first in self.centred:
            return split_norm.quotient(self, self.centred[first][0], self.tables[node.inputs[1]], demand)
        if (base := squared(self.producers.get(first))) and base in self.centred:
            rows, axis = self.centred[base]
            return (
                split_norm.variance(self, rows, axis, demand) if op == ops.Reduce("mean", (axis,)) else None
            )
        return None

    def _centre(self, node: Node) -> None:
        x, axes = node.inputs[0], mean_axes(node, self.producers)
        if x in self.exact and len(axes) == 1 and x.shape[axes[0]] <= split_norm.LONGEST_ROW:
            self.centred[node.output] = split_norm.centred(self, self.exact[x], axes[0]), axes[0]

    def _inner_softmax(self, node: Node, demand: Demand) -> Tensor | None:
        """One that a product follows may have coarser steps than the integer operator's, such as 1/255."""
        is_coarser = demand.quant.scale >= forms.SOFTMAX_QUANT.scale
        if not (isinstance(node.op, ops.Softmax) and is_coarser and node.output in self.before_products):
            return None
        form = self._form(node, 0, Demand(forms.SOFTMAX_QUANT))
        shares = form and self.add(*form, quant=forms.SOFTMAX_QUANT, name=demand.name)
        return shares and Table.dequantising(shares).emit(self, demand)

    @functools.cached_property
    def before_products(self) -> set[Tensor]:
        found: set[Tensor] = set()
        for node in reversed(self.graph.nodes):
            if node.macs or not found.isdisjoint(node.outputs):
                found.update(node.inputs)
        return found

    def _int16(self, x: Tensor) -> Tensor | None:
        """The int16 tensor that dequantises to it."""
        maker = self.producers.get(x)
        is_int16 = maker and isinstance(maker.op, ops.Dequantize) and maker.inputs[0].dtype == INT16
        return self[maker.inputs[0]] if maker and is_int16 else None

    def _resize(self, node: Node) -> None:
        source, y = node.inputs[0], node.output
        if source not in self.exact and source not in self.fine:
            return
        x, origin = self.fine.get(source) or (self.exact[source], self.exact[source].q)
        self.fine[y] = resized_finely(self, node, x, origin), origin
        demand = self.demands.get(y)
        if not demand or demand.ties != Rounding.EVEN:
            return
        if demand == Demand(origin):
            self.ready[y] = resized(self, node, x, origin, INT8, demand.name)
        elif requant := forms.requant_to(self.fine[y][0].q.scale, demand, self.rounding):
            self.ready[y] = self.add(
                ops.Rescale(requant), self.fine[y][0], quant=demand.quant, name=demand.name
            )

    def _select_as_demanded(self, node: Node, demand: Demand) -> Tensor | None:
        inputs = data_inputs(node)
        if not any(x in self.ready or x in self.exact or x in self.tables for x in inputs):
            return None
        parts = []
        for x in inputs:
            asked = replace(demand, name=x.name)
            parts.append(self._obtain(x, asked) or self._quantise(x, asked))
        op = node.op
        if isinstance(op, ops.Pad):
            op = replace(op, value=int(demand.stored(op.value)))
        if isinstance(op, ops.MaskPadding):
            op = replace(op, fill=int(demand.stored(op.fill)))
        return self._select(node, op, parts, demand.name)

    def _quantise(self, x: Tensor, demand: Demand) -> Tensor:
        constant = self.constants.value(x)
        if constant is not None:
            return self.constant(demand.stored(constant), quant=demand.quant, name=x.name)
        y = self.add(ops.Quantize(INT8, demand.ties), self[x], quant=demand.quant)
        return y if (demand.low, demand.high) == (-128, 127) else self.clamp(y, demand.low, demand.high)

    def _without_bias(self, node: Node) -> tuple[Node, Array | float]:
        """For an Add of one constant per channel to a Conv or Dense, that layer and the constant."""
        if node.op == ops.Binary("add"):
            for x, other in (node.inputs, node.inputs[::-1]):
                layer, bias = self.producers.get(x), self.constants.value(other)
                if not layer or bias is None or not isinstance(layer.op, ops.Conv | ops.Dense):
                    continue
                per_channel = bias.size == 1 or bias.size == bias.shape[-1]
                if per_channel and x in self.read_once and x.shape == node.output.shape:
                    return layer, bias.ravel()
        return node, 0.0

    def _form(self, node: Node, more_bias: Array | float, demand: Demand) -> forms.Form | None:
        if isinstance(node.op, ops.Conv | ops.Dense):
            x, bias = self._operand(node.inputs[0]), self.constants.value(node.inputs[2])
            weights = self.exact.get(node.inputs[1]) or self.constants.stored(node.inputs[1], per_row=True)
            if not x or not weights or bias is None:
                return None
            whole_bias = bias.astype(np.float64) + more_bias
            return forms.weighted(node.op, x, weights, whole_bias, demand, self.rounding)
        if isinstance(node.op, ops.Attention):
            return self._attention(node, node.op, demand)
        inputs = [operand for x in node.inputs if (operand := self._operand(x))]
        return (
            forms.plain(node.op, inputs, demand, self.rounding) if len(inputs) == len(node.inputs) else None
        )

    def _attention(self, node: Node, op: ops.Attention, demand: Demand) -> forms.Form | None:
        q, k, v = map(self._operand, node.inputs[:3])
        if not (
            q and k and v and (integer := op.in_integers(q, k, v, demand.quant, demand.low, demand.high))
        ):
            return None
        others = [self.in_score_steps(x) if x.is_float else self[x] for x in node.inputs[3:]]
        operands: tuple[Tensor, ...] = (q, k, v, *others)
        return (integer, *operands)

    def _in_score_steps(self, bias: Tensor) -> Tensor:
        return self.add(ops.Quantize(INT16), self[bias], quant=SCORE_QUANT, name=f"{bias.name}/int16")

    def _operand(self, x: Tensor) -> Tensor | None:
        return (self.exact.get(x) or self.constants.stored(x)) if x.dtype == FLOAT else None
