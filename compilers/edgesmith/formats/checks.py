"""The checks and messages that every importer shares."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.ports import quoted
from edgesmith.ir import Array, Builder, Graph, ops
from edgesmith.limits import limits

_NODES_SHOWN = 5


def require_node_count(count: int) -> None:
    """Refuses too many nodes: those in the file, or those that unrolled loops and functions add."""
    if count > (most := limits().nodes):
        raise UnsupportedError(
            f"the model has more than {most:,} nodes, which is the limit (EDGESMITH_MAX_NODES)."
        )


@dataclass(eq=False)
class NodeFault(Exception):
    """The cause of an error that already names its node. An enclosing node leaves that error alone."""

    name: str
    kind: str
    reason: str


@contextmanager
def at_node(builder: Builder, name: str, kind: str) -> Iterator[None]:
    """Nodes added inside stand for this node of the user's model, and errors raised inside name it."""
    try:
        with builder.source(name):
            yield
        require_node_count(len(builder.nodes))
    except ModelError as error:
        if isinstance(error.__cause__, NodeFault):
            raise
        reason = str(error).removesuffix(".")
        raise type(error)(f'node "{name}" ({kind}): {reason}.') from NodeFault(name, kind, reason)


def refuse_operators(nodes: Iterable[tuple[str, str]], advice: str = "", cut: Iterable[str] = ()) -> None:
    """Raise one error for all unsupported nodes, given as (operator, node name), if there are any."""
    names: dict[str, list[str]] = defaultdict(list)
    for operator, name in nodes:
        names[operator].append(name)
    if not names:
        return
    lines = [
        f"{len(names)} operators are not supported:" if len(names) > 1 else "an operator is not supported:"
    ]
    for operator, at in names.items():
        more = f" and {len(at) - _NODES_SHOWN} more" if len(at) > _NODES_SHOWN else ""
        lines.append(f"  {operator}, at node{'s' if len(at) > 1 else ''} {quoted(at[:_NODES_SHOWN])}{more}")
    lines.append(advice or "Export the model without them, or cut it before them with --outputs TENSOR.")
    raise UnsupportedError("\n".join(lines), outputs=list(cut))


def require_numbers(name: str, values: Array) -> None:
    """Refuse stored weights that hold NaN. Call it on reading them: folding loses a tensor's name."""
    # The least element is NaN if any is, and finding it takes no memory.
    if values.dtype.kind == "f" and values.size and np.isnan(values.min()):
        raise ModelError(
            f'{np.isnan(values).sum():,} of the {values.size:,} values of tensor "{name}" are NaN. '
            "Training may have diverged: export an earlier checkpoint."
        )


def check_weights(graph: Graph) -> list[str]:
    """Refuse NaN weights, and return a note for each layer with infinite ones.

    Elsewhere infinity is an ordinary mask or bound, and a NaN is a value to select or compare with.
    """
    notes = []
    for node in ops.all_nodes(graph):
        is_layer = isinstance(node.op, ops.Conv | ops.Dense | ops.MatMul)
        is_affine = isinstance(node.op, ops.Binary) and node.op.function in ("add", "sub", "mul", "div")
        for tensor in node.inputs:
            if not (tensor.is_constant and tensor.dtype.kind == "f" and tensor.size):
                continue
            if is_layer or (is_affine and tensor.size > 1):
                require_numbers(tensor.name, tensor.value)
            if is_layer and np.isinf([tensor.value.min(), tensor.value.max()]).any():
                notes.append(f'The weights "{tensor.name}" of node "{node.name}" hold infinite values.')
    return notes
