"""Moves the scaling of a port's channels, and the conversion to or from integers, out of the graph to the host."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from edgesmith.ir import Graph, Node, Port, Quant, Tensor, ops
from edgesmith.ir.graph import IoQuantisation
from edgesmith.ir.rewrite import without_dead_nodes
from edgesmith.ir.tensor import FLOAT
from edgesmith.ir.unbroadcast import unbroadcast
from edgesmith.quantize.front import affine_terms

_REARRANGING = (ops.Reshape, ops.Transpose, ops.Slice)


def scale_at_host(graph: Graph, names: Collection[str], list_all: bool = False) -> Graph:
    """Moves these inputs' scaling to the host. With `list_all`, a shared scale is still listed for each feature."""
    read_once = graph.sole_consumers()
    relabelled: dict[Node, Node] = {}
    held: dict[Tensor, Tensor] = {}
    ports = []
    for port in graph.inputs:
        if port.name in names and (found := _io_quant(port, read_once, list_all)):
            io_quant, rounding = found
            y = rounding.output
            # The port has no scale of its own, since only `io_quant` relates it to the user's values.
            port = replace(port, tensor=Tensor(port.tensor.name, y.shape, y.dtype), io_quant=io_quant)
            if y.quant == Quant.of(1):
                held[y] = port.tensor
            else:
                relabelled[rounding] = Node(ops.Reshape(y.shape), (port.tensor,), y, rounding.sources)
        ports.append(port)
    nodes = [relabelled.get(node, node) for node in graph.nodes]
    nodes = [replace(node, inputs=tuple(held.get(x, x) for x in node.inputs)) for node in nodes]
    return without_dead_nodes(replace(graph, nodes=nodes, inputs=ports))


def _io_quant(
    port: Port, read_once: dict[Tensor, Node], list_all: bool
) -> tuple[IoQuantisation, Node] | None:
    """For an input that is only shifted, scaled and quantised: the combined conversion, and its Quantize node."""
    x = port.tensor
    if port.io_quant:
        return None
    factors = np.ones((1,) * (x.rank - 1) + x.shape[-1:] if list_all else (1,) * x.rank)
    shifts = np.zeros_like(factors)
    while (reader := read_once.get(x)) and (terms := affine_terms(reader)):
        _, factor, shift = terms
        x, factors, shifts = reader.output, factors * factor, shifts * factor + shift
    if not reader or not isinstance(reader.op, ops.Quantize) or reader.output.q.axis is not None:
        return None
    quant = reader.output.q
    factors, shifts = np.broadcast_arrays(factors, shifts)
    axes = [axis for axis, size in enumerate(factors.shape) if size > 1]
    with np.errstate(divide="ignore", over="ignore"):
        scales = (quant.scale / factors).astype(FLOAT)
    if len(axes) > 1 or not np.all(np.isfinite(scales) & (scales != 0)):
        return None
    # From the rounded scales, whose error a large mean would otherwise multiply.
    offsets = shifts / factors / scales + quant.zero_point
    axis = axes[0] if axes else None
    return IoQuantisation(tuple(scales.ravel().tolist()), tuple(offsets.ravel().tolist()), axis), reader


def scale_outputs_at_host(graph: Graph, names: Collection[str]) -> Graph:
    """For each of these outputs that is only a dequantised tensor, scaled, shifted and rearranged."""
    if not names:
        return graph
    producers, nodes = graph.producers(), list(graph.nodes)

    def at_host(port: Port) -> Port:
        chain: list[Node] = []
        node = producers.get(port.tensor)
        while node and ((terms := affine_terms(node)) or isinstance(node.op, _REARRANGING)):
            chain.append(node)
            node = producers.get(terms[0] if terms else node.inputs[0])
        if not node or not isinstance(node.op, ops.Dequantize) or node.inputs[0].q.axis is not None:
            return port
        x = node.inputs[0]
        zero_point = x.zero_point
        scales, shifts = np.full(x.shape, x.q.scale), np.zeros(x.shape)
        moves = []
        for node in reversed(chain):
            if terms := affine_terms(node):
                scales, shifts = scales * terms[1], shifts * terms[1] + terms[2]
            else:
                scales, shifts = node.op.evaluate(node, scales), node.op.evaluate(node, shifts)
                moves.append(
                    Node(node.op, (x,), replace(node.output, dtype=x.dtype, quant=x.quant), node.sources)
                )
                x = moves[-1].output
        scales, shifts = np.broadcast_arrays(unbroadcast(scales.astype(FLOAT)), unbroadcast(shifts))
        axes = [axis for axis, size in enumerate(scales.shape) if size > 1]
        if len(axes) > 1 or not np.all(np.isfinite(scales) & (scales != 0)):
            return port
        offsets = zero_point - shifts / scales
        nodes.extend(moves)
        io_quant = IoQuantisation(
            tuple(scales.ravel().tolist()), tuple(offsets.ravel().tolist()), min(axes, default=None)
        )
        return replace(port, tensor=x, io_quant=io_quant)

    outputs = [at_host(port) if port.name in names else port for port in graph.outputs]
    return without_dead_nodes(replace(graph, nodes=nodes, outputs=outputs))
