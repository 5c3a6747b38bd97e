"""Decides which tensors are rounded to int8, and with which range."""

from collections.abc import Callable

from edgesmith.ir import Graph, Node, Quant, Tensor, ops
from edgesmith.ir.tensor import FLOAT, UINT8
from edgesmith.passes.integer import forms
from edgesmith.passes.integer.demand import selects
from edgesmith.passes.integer.signed import SIGN_OFFSET, shifted
from edgesmith.quantize.layers import (
    activations,
    channel_constant,
    dequantised,
    function_roots,
    is_product,
    passes_range_back,
)


def choose_points(graph: Graph, integer: set[Node], own: Callable[[Tensor], Quant]) -> dict[Tensor, Quant]:
    """The quantisation of each tensor that is rounded. `own` gives the one that suits a tensor by itself."""
    producers, read_once = graph.producers(), graph.sole_consumers()
    inside = _inside_layers(graph, integer)
    nodes = [node for node in graph.nodes if node in integer]
    touched = dict.fromkeys(x for node in nodes for x in (*activations(node), node.output))
    points = [x for x in touched if x.dtype == FLOAT and x not in inside]
    given = dequantised(graph)

    fixed: dict[Tensor, Quant] = {}
    borrows: dict[Tensor, Tensor] = {}
    for x in points:
        maker, reader = producers.get(x), read_once.get(x)
        if x in given:
            fixed[x] = shifted(given[x].q, -SIGN_OFFSET) if given[x].dtype == UINT8 else given[x].q
        elif maker and maker in integer and isinstance(maker.op, ops.Softmax):
            fixed[x] = forms.SOFTMAX_QUANT
        elif maker and maker in integer and _keeps_range(maker) and maker.inputs[0] not in inside:
            borrows[x] = maker.inputs[0]
        elif reader and reader in integer and isinstance(reader.op, ops.Concat):
            borrows[x] = reader.output

    def quant_of(x: Tensor) -> Quant:
        chain = []
        while x not in fixed and x in borrows:
            chain.append(x)
            x = borrows[x]
        quant = fixed.get(x) or own(x)
        fixed.update(dict.fromkeys([*chain, x], quant))
        return quant

    return {x: quant_of(x) for x in points}


def _keeps_range(node: Node) -> bool:
    op = node.op
    if isinstance(op, ops.AveragePool):
        return not forms.has_one_divisor(op, node.inputs[0])
    return selects(op) and not isinstance(op, ops.Concat) and not (isinstance(op, ops.Pad) and op.value)


def _inside_layers(graph: Graph, integer: set[Node]) -> set[Tensor]:
    """The tensors inside fused layers. They need no range, since only the layer's result is rounded."""
    readers, read_once, roots = graph.consumers(), graph.sole_consumers(), function_roots(graph)
    results = set(graph.results)
    inside: set[Tensor] = set()
    functions: set[Tensor] = set()  # those that a table will hold
    for node in graph.nodes:
        y, op = node.output, node.op
        if node not in integer or y in results:
            continue
        follows = node.inputs[0] in inside and node.inputs[0] not in functions
        if y in roots and not follows:
            functions.add(y)
            if all(reader in integer and reader.output in roots for reader in readers[y]) and all(
                roots[reader.output] is roots[y] for reader in readers[y]
            ):
                inside.add(y)
                continue
        reader = read_once.get(y)
        if not reader or reader not in integer or isinstance(op, ops.Softmax | ops.Concat):
            continue
        if _keeps_range(node) and node.inputs[0] not in inside:
            continue
        weighted = is_product(node) and not isinstance(op, ops.MatMul)
        takes_bias = weighted or (y.rank == 4 and channel_constant(node, "mul", "div"))
        if passes_range_back(reader) or (takes_bias and channel_constant(reader, "add")):
            inside.add(y)
    return inside
