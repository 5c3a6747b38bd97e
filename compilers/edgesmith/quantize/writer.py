"""Writes a calibrated graph in integers: its regions first, then its recurrent cells, and then its other layers."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from edgesmith.ir import Graph, Node, Port, Quant, Tensor, ops
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import INT16
from edgesmith.quantize.cells import CellRewriter, find_cells
from edgesmith.quantize.cycles import find_cycles
from edgesmith.quantize.int16 import to_int16, with_int16_layers
from edgesmith.quantize.layers import choose_integer_nodes, has_ranges, names_of
from edgesmith.quantize.output_scales import ScaledOutputs
from edgesmith.quantize.precisions import Precision
from edgesmith.quantize.quant_points import choose_points
from edgesmith.quantize.ranges import RangeObserver
from edgesmith.quantize.regions import RegionRewriter, with_integer_states
from edgesmith.quantize.rewrite import to_int8
from edgesmith.quantize.splicing import merge_conversions
from edgesmith.quantize.streams import choose_streams
from edgesmith.quantize.weights import LayerRounder


@dataclass
class IntegerWriter:
    observers: Mapping[Tensor, RangeObserver]
    int8_range: Callable[[Tensor], Quant]
    int16_range: Callable[[Tensor], Quant]
    rounder: LayerRounder
    is_int16: bool
    int16_headroom: float
    kept: Collection[str]  # the source nodes that stay float
    precision: Callable[[Node], Precision]
    entries: Collection[Tensor]  # made in float, and then taken as inputs
    # What it has found so far. The result holds each of the `points` as integers, under the same name.
    points: list[Tensor] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def write(self, scaled: ScaledOutputs, is_region: bool = False) -> Graph:
        graph = scaled.graph
        if not graph.states and not any(isinstance(node.op, ops.ControlFlow) for node in graph.nodes):
            return self._layers(scaled)
        regions = RegionRewriter(graph, self._region)
        graph = regions.run(lambda node: None)
        conversions, cycles = regions.conversions.intersection(graph.nodes), find_cycles(graph)
        self.points += (x for node in conversions for x in (*node.inputs, node.output) if x.is_float)

        def may(node: Node) -> bool:
            is_free = not self._stays_float(node) and node.output not in self.entries
            return is_free and node not in scaled.tail and has_ranges(node, self.observers)

        entries = {port.tensor for port in graph.inputs if is_region}
        cells = find_cells(graph, cycles, conversions, entries, self.observers, may)
        int8_range = None if self.is_int16 else self.int8_range
        rewriter = CellRewriter(graph, cells, self.observers, self.rounder, int8_range)
        graph = without_dead_nodes(rewriter.rewritten())
        self.points += rewriter.held
        # Without a product, a state stays float: integers would lose the small steps of a running sum.
        others = (cycle for cycle in cycles if cycle.has_product and cells.cyclic.isdisjoint(cycle.nodes))
        states = [state for cycle in others for state in cycle.states]
        held, wanted = [state.current for state in states], [state.following for state in states]
        made = [n.output for n in graph.nodes if _dequantises(n) and n.inputs[0].dtype == INT16]
        inlets = {
            n for n in graph.nodes if n in rewriter.inlets or (n in conversions and not _dequantises(n))
        }
        graph = self._layers(replace(scaled, graph=graph), held + made * self.is_int16, wanted, inlets)
        return merge_conversions(with_integer_states(graph, held))

    def _stays_float(self, node: Node) -> bool:
        return self.precision(node) == Precision.FLOAT or not set(self.kept).isdisjoint(names_of(node))

    def _region(self, node: Node, model: Graph) -> Graph:
        floats = [y for each in model.nodes for y in each.outputs if y.is_float and y.size]
        if self._stays_float(node):
            return model
        if floats and not any(y in self.observers for y in floats):
            part = "A branch" if isinstance(node.op, ops.If) else "The body"
            self.notes.append(
                f"{part} of {node} stays float, since no calibration sample ran it. Add some that do."
            )
            return model
        is_int16 = self.is_int16 or self.precision(node) == Precision.INT16
        return replace(self, is_int16=is_int16).write(ScaledOutputs(model), is_region=True)

    def _layers(
        self,
        scaled: ScaledOutputs,
        held: Collection[Tensor] = (),
        wanted: Collection[Tensor] = (),
        inlets: Collection[Node] = (),
    ) -> Graph:
        """Beside the ports, the `held` tensors come as integers, and the `wanted` ones are taken so.

        So are the inputs of the `inlets`, which are Quantize nodes.
        """
        graph, trunk = scaled.graph, scaled.without_tails()
        taken = [*wanted, *(node.inputs[0] for node in inlets)]
        trunk = replace(trunk, inputs=[*trunk.inputs, *(Port.of(x.name, x) for x in held)])
        integer = choose_integer_nodes(trunk, self.observers, self.kept, self.entries, self.is_int16, taken)
        integer -= scaled.tail
        following = {state.current: state.following for state in graph.states if state.following in wanted}
        if self.is_int16:
            result, points = to_int16(
                graph, integer, lambda x: self.int16_range(following.get(x, x)), self.rounder
            )
            self.points += points
            return result
        at_hand = {*(port.tensor for port in graph.inputs), *self.entries, *(node.output for node in integer)}
        integer |= {node for node in inlets if node.inputs[0] in at_hand}
        streams = choose_streams(graph, integer, self.observers, self.int16_headroom)
        # Only now, so that a stream stays whole around a raised layer.
        integer = {node for node in integer if self.precision(node) != Precision.FLOAT}
        if wide := {node for node in integer if self.precision(node) == Precision.INT16}:
            graph, points = with_int16_layers(
                graph, wide, lambda x: streams.get(x) or self.int16_range(following.get(x, x)), self.rounder
            )
            self.points += points
            integer = (integer - wide).intersection(graph.nodes)
        quants = choose_points(graph, integer, streams, lambda x: self.int8_range(following.get(x, x)))
        self.points += quants
        result = to_int8(graph, integer, quants, streams, self.rounder)
        return merge_conversions(result) if wide else result


def _dequantises(node: Node) -> bool:
    return isinstance(node.op, ops.Dequantize)
