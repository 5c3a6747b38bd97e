"""From a partition's nodes to one NNAPI model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from edgesmith.ir import Node, Tensor, ops
from edgesmith.ir.tensor import FLOAT
from edgesmith.targets.nnapi.model import Fuse, Model, Operation
from edgesmith.targets.nnapi.operators.bounds import activation_of
from edgesmith.targets.nnapi.support import family_of


@dataclass(frozen=True)
class Lowered:
    operations: list[Operation]
    inputs: list[Tensor]  # operands, one for each of the partition's
    outputs: list[Tensor]
    kinds: dict[Node, list[str]]  # the operations that each node became


def is_fusable(node: Node) -> bool:
    """Whether it is an activation that the float operation before it can apply."""
    return isinstance(node.op, ops.Clamp) and node.output.dtype == FLOAT and bool(activation_of(node))


def lower(nodes: Sequence[Node], inputs: Sequence[Tensor], outputs: Sequence[Tensor], level: int) -> Lowered:
    model = Model(level)
    given = [model.declare(x) for x in inputs]
    for x, operand in zip(inputs, given, strict=True):
        model.bind(x, operand)
    readers = Counter([*outputs, *(x for node in nodes for x in node.inputs)])
    # The last operation of each node, if no other node sees its result.
    private: dict[Tensor, Operation] = {}
    kinds = {}
    for node in nodes:
        family, first = family_of(node), len(model.operations)
        assert family
        model.about = node.name
        earlier = private.get(node.inputs[0])
        if is_fusable(node) and earlier and Fuse() in earlier.inputs:
            earlier.inputs[earlier.inputs.index(Fuse())] = Fuse(activation_of(node) or 0)
            earlier.about += f", {node.name}"
            result = earlier.output
        else:
            result = family.lower(model, node)
        model.bind(node.output, result)
        added = model.operations[first:]
        kinds[node] = [operation.kind for operation in added]
        if added and added[-1].output is result and readers[node.output] == 1:
            private[node.output] = added[-1]
    results: list[Tensor] = []
    for y in outputs:
        # NNAPI forbids an output that is also an input, a constant or another output.
        operand = model.held(y)
        is_taken = operand.is_constant or operand in given or operand in results
        results.append(model.copy(operand, operand.shape) if is_taken else operand)
    return Lowered(model.operations, given, results, kinds)
