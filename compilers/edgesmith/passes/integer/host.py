"""Leaves the conversions at a quantised graph's ends to the host, so that the C interface takes integers."""

from dataclasses import replace

from edgesmith.ir import DType, Graph, Node, Port, Quant, Rounding, Tensor, ops
from edgesmith.ir.graph import IoQuantisation
from edgesmith.ir.rewrite import Rewriter, without_dead_nodes
from edgesmith.passes.integer.signed import make_signed

_REARRANGING = (ops.Reshape, ops.Transpose, ops.Slice)


def quantise_at_host(graph: Graph, widest: int = 1) -> Graph:
    """The new ports have at most `widest` bytes, and are signed: the host can give either type at no cost."""
    return _quantise_outputs(_quantise_inputs(make_signed(graph), widest), widest)


def _quantise_inputs(graph: Graph, widest: int) -> Graph:
    readers, results = graph.consumers(), set(graph.results)
    held: dict[Tensor, Tensor] = {}
    passed: set[Node] = set()
    ports = []
    for port in graph.inputs:
        found = None if port.io_quant else _sole_quantisation(port.tensor, readers, results, widest)
        if found:
            (dtype, quant, rounding), nodes = found
            held[port.tensor] = Tensor(port.tensor.name, port.tensor.shape, dtype, quant)
            passed.update(nodes)
            port = replace(port, tensor=held[port.tensor], io_quant=_io_quant(quant, rounding))
        ports.append(port)
    if not held:
        return graph
    rewriter = Rewriter(replace(graph, inputs=ports))

    def rule(node: Node) -> Tensor | None:
        if node not in passed:
            return None
        x = held.get(node.inputs[0]) or rewriter[node.inputs[0]]
        return x if isinstance(node.op, ops.Quantize) else rewriter.add(node.op, x, name=node.output.name)

    return rewriter.run(rule)


def _sole_quantisation(
    tensor: Tensor, readers: dict[Tensor, list[Node]], results: set[Tensor], widest: int
) -> tuple[tuple[DType, Quant, Rounding], list[Node]] | None:
    """If the tensor is only ever read quantised, always alike: that quantisation, and the nodes up to each Quantize."""
    ways, nodes, pending = set(), [], [tensor]
    while pending:
        x = pending.pop()
        if x in results:
            return None
        for node in readers[x]:
            nodes.append(node)
            if isinstance(node.op, _REARRANGING):
                pending.append(node.output)
            elif isinstance(node.op, ops.Quantize) and _is_plain(node.output, widest):
                ways.add((node.op.dtype, node.output.q, node.op.rounding))
            else:
                return None
    return (ways.pop(), nodes) if len(ways) == 1 else None


def _quantise_outputs(graph: Graph, widest: int) -> Graph:
    producers, nodes = graph.producers(), list(graph.nodes)

    def quantised(port: Port) -> Port:
        moves: list[Node] = []
        node = producers.get(port.tensor)
        while node and isinstance(node.op, _REARRANGING):
            moves.append(node)
            node = producers.get(node.inputs[0])
        if port.io_quant or not node or not isinstance(node.op, ops.Dequantize):
            return port
        x = node.inputs[0]
        if x.is_constant or not _is_plain(x, widest):
            return port
        for move in reversed(moves):
            moved = Tensor(move.output.name, move.output.shape, x.dtype, x.quant)
            nodes.append(Node(move.op, (x,), moved, move.sources))
            x = moved
        return replace(port, tensor=x, io_quant=_io_quant(x.q))

    outputs = [quantised(port) for port in graph.outputs]
    return without_dead_nodes(replace(graph, nodes=nodes, outputs=outputs))


def _is_plain(x: Tensor, widest: int) -> bool:
    return x.dtype.itemsize <= widest and x.q.axis is None


def _io_quant(quant: Quant, rounding: Rounding = Rounding.EVEN) -> IoQuantisation:
    return IoQuantisation(quant.scales, tuple(map(float, quant.zero_points)), rounding=rounding)
