"""Finds the weights to pack, with the nodes that read them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from edgesmith.ir import Array, Graph, Node, Tensor, ops
from edgesmith.ir.tokens import token_roles
from edgesmith.passes.packed.readers import weights_of, why_not_packed
from edgesmith.quantize.layers import names_of
from edgesmith.quantize.spectra import front_end

BLOCK = 32
# With fewer in a row, a block's scale and the padding of kernels would take much of what packing saves.
LEAST_DEPTH = 16


@dataclass(eq=False)
class Matrix:
    tensor: Tensor
    products: list[Node] = field(default_factory=list)
    lookups: list[Node] = field(default_factory=list)

    @property
    def rows(self) -> Array:
        return self.tensor.value.reshape(self.tensor.shape[0], -1)

    @property
    def depth(self) -> int:
        return self.tensor.size // self.tensor.shape[0]

    @property
    def readers(self) -> list[Node]:
        return [*self.products, *self.lookups]


def find_matrices(graph: Graph, keep_float: Collection[str]) -> tuple[list[Matrix], Counter[str]]:
    """Also the bytes of weights that stay float, by the reason."""
    spectral, tokens = front_end(graph), _tokens(graph)
    found: dict[Tensor, Matrix] = {}
    reasons: dict[Tensor, str] = {}
    for node in ops.all_nodes(graph):
        weights = weights_of(node)
        if weights is None or not weights.is_constant:
            continue
        matrix = found.setdefault(weights, Matrix(weights))
        (matrix.lookups if isinstance(node.op, ops.Gather) else matrix.products).append(node)
        if not set(keep_float).isdisjoint(names_of(node)):
            reasons[weights] = "layers named by --keep-float"
        elif node in spectral:
            reasons[weights] = "a signal's front end"
        elif reason := "batches of matrices" if isinstance(node.op, ops.MatMul) else why_not_packed(node):
            reasons[weights] = reason
        elif matrix.depth < LEAST_DEPTH:
            reasons[weights] = f"rows of under {LEAST_DEPTH} weights"
    for weights, matrix in found.items():
        if not matrix.products and tokens.isdisjoint(node.inputs[1] for node in matrix.lookups):
            reasons.setdefault(weights, "tables that tokens do not index, such as those of positions")
    left: Counter[str] = Counter()
    for weights, reason in reasons.items():
        left[reason] += weights.nbytes
    return [matrix for weights, matrix in found.items() if weights not in reasons], left


def _tokens(graph: Graph) -> set[Tensor]:
    """The integers that come from an input, but for masks, positions and what is counted from tokens."""
    ports = graph.model_inputs
    roles = token_roles([port.source for port in ports])
    found = {port.tensor for port, role in zip(ports, roles, strict=True) if role in (None, "ids")}
    found = {x for x in found if x.dtype.kind in "iu"}
    for node in graph.nodes:
        if found.isdisjoint(node.inputs) or isinstance(node.op, ops.CumSum):
            continue
        found.update(y for y in node.outputs if y.dtype.kind in "iu")
        for region in node.op.regions:
            found.update(x for inner in region.nodes for x in inner.inputs if x.dtype.kind in "iu")
    return found
