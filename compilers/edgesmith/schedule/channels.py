"""Splits layers by output channels, as a rewrite of the graph. Results do not change.

A convolution or dense layer, and the nodes after it that treat each channel alone, become several
narrower chains whose ends are concatenated. Only one chain's tensors are alive at a time, which helps
where rows cannot: before a global pool, say. The chains are also independent, so cores can share them.
"""

from collections.abc import Mapping
from dataclasses import replace

from edgesmith.ir import Graph, Node, Op, Quant, Requant, Tensor, ops
from edgesmith.ir.rewrite import Rewriter

# Parts start at multiples of this, so that no vector is left partly filled.
CHANNEL_STEP = 16
_PART = ", channels "


def is_part(tensor: Tensor) -> bool:
    return _PART in tensor.name


def can_split(node: Node) -> bool:
    op = node.op
    mixes = isinstance(op, ops.Dense) or (isinstance(op, ops.Conv) and op.groups == 1)
    return mixes and _has_constant_parameters(node) and node.output.shape[-1] >= 2 * CHANNEL_STEP


def chain_from(head: Node, sole: Mapping[Tensor, Node]) -> list[Node]:
    """The head, and the nodes after it that treat each channel separately."""
    chain = [head]
    while (reader := sole.get(chain[-1].output)) and _keeps_channels_apart(reader, chain[-1].output):
        chain.append(reader)
    return chain


def split_channels(graph: Graph, chains: list[tuple[list[Node], int]]) -> Graph:
    """Each chain is given with its number of parts."""
    rewriter = Rewriter(graph)
    ending = {chain[-1]: (chain, parts) for chain, parts in chains}

    def rule(last: Node) -> Tensor | None:
        if last not in ending:
            return None
        chain, parts = ending[last]
        channels = last.output.shape[-1]
        size = -(-channels // (parts * CHANNEL_STEP)) * CHANNEL_STEP
        ends = []
        for start in range(0, channels, size):
            cut, x = slice(start, min(start + size, channels)), rewriter[chain[0].inputs[0]]
            for node in chain:
                with rewriter.source(*node.sources):
                    inputs = [_part(node, tensor, cut) for tensor in node.inputs[1:]]
                    name = f"{node.output.name}{_PART}{cut.start}:{cut.stop}"
                    x = rewriter.add(_narrowed(node.op, cut), x, *inputs, quant=node.output.quant, name=name)
            ends.append(x)
        return rewriter.like(last, ops.Concat(last.output.rank - 1), *ends)

    return rewriter.run(rule)


def _has_constant_parameters(node: Node) -> bool:
    return not node.inputs[0].is_constant and all(x.is_constant for x in node.inputs[1:])


def _keeps_channels_apart(node: Node, x: Tensor) -> bool:
    op = node.op
    if (
        len(node.outputs) != 1
        or node.inputs[0] is not x
        or not _has_constant_parameters(node)
        or node.output.shape[-1:] != x.shape[-1:]
    ):
        return False
    if any(t.quant and t.quant.axis is not None for t in (x, node.output)):
        return False
    if isinstance(op, ops.Conv):
        return op.groups == x.shape[-1]
    return isinstance(op, ops.MaxPool | ops.AveragePool | ops.Clamp | ops.Unary | ops.Binary | ops.Lookup)


def _narrowed(op: Op, cut: slice) -> Op:
    if not isinstance(op, ops.Conv | ops.Dense):
        return op
    if isinstance(op, ops.Conv) and op.groups > 1:
        op = replace(op, groups=cut.stop - cut.start)
    requant: Requant | None = op.requant
    if requant and len(requant.mantissas) > 1:
        requant = replace(requant, mantissas=requant.mantissas[cut], exponents=requant.exponents[cut])
    return replace(op, requant=requant)


def _part(node: Node, constant: Tensor, cut: slice) -> Tensor:
    if isinstance(node.op, ops.Conv | ops.Dense):
        data = constant.value[cut]
    elif isinstance(node.op, ops.Binary) and constant.rank and constant.shape[-1] > 1:
        data = constant.value[..., cut]
    else:
        return constant
    quant = constant.quant
    if quant and quant.axis is not None:
        quant = Quant.of(quant.scales[cut], quant.zero_points[cut], quant.axis)
    return Tensor(constant.name, data.shape, constant.dtype, quant, data)
