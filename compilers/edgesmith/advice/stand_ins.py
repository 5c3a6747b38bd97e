"""Integer nodes that cost what a graph's nodes would once quantised. Their values mean nothing.

With them, a target's own cost model prices a quantised build without calibration.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from edgesmith.advice.pricing import Workload
from edgesmith.ir import DType, Graph, Node, Quant, Tensor, ops
from edgesmith.ir.fixedpoint import Requant, Rounding
from edgesmith.ir.tensor import INT8, INT16, INT32, Shape, limits
from edgesmith.passes.integer.forms import SOFTMAX_QUANT

_QUANT = Quant.of(1 / 32, -3)
_WEIGHT_SCALE = 1 / 256
# A multiplier and a shift, beside the bias.
_CHANNEL_BYTES = 8
# Elements, up to which a call costs more than its work.
_SMALL = 1024
_KEEP_VALUES = (ops.Transpose, ops.Slice, ops.Concat, ops.MaxPool)
_STAY_FLOAT = (ops.Fourier, ops.Banded, ops.Forest, ops.Custom, ops.DetectBoxes, ops.NonMaxSuppression)


def workloads(graph: Graph, runs: int = 1, in_region: bool = False) -> Iterator[Workload]:
    """Its nodes and those of its regions, less the views and what fusion hides.

    A product absorbs a clamp. A chain of element-wise nodes on one tensor costs as its first: one table.
    """
    producers = graph.producers()
    arguments: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.ControlFlow):
            region = max(node.op.regions, key=lambda each: each.macs)
            yield from workloads(region, runs * node.op.most_runs, True)
            continue
        read = [x for x in node.inputs if not x.is_constant]
        is_hidden = isinstance(node.op, ops.Reshape)
        if isinstance(node.op, ops.Clamp) and producers.keys() >= set(read):
            is_hidden = True
        elif isinstance(node.op, ops.Elementwise) and len(roots := {arguments.get(x, x) for x in read}) == 1:
            arguments[node.output] = roots.pop()
            is_hidden = any(x in arguments for x in read)
        if not is_hidden:
            yield Workload(node, runs, in_region, node.sources)


def merged(loads: Iterable[Workload], pins: Collection[str]) -> list[Workload]:
    """Nodes of one operator and shapes are priced once, and so are element-wise ones of a like size."""
    found: dict[Hashable, Workload] = {}
    for load in loads:
        node, size = load.node, load.node.outputs[0].size or 1
        form: Hashable = tuple((x.shape, x.is_constant) for x in (*node.inputs, *node.outputs))
        if isinstance(node.op, ops.Elementwise):
            form = size > _SMALL
        place = load.in_region, tuple(name for name in load.sources if name in pins)
        key = node.op.title, getattr(node.op, "window", None), node.outputs[0].dtype, form, place
        first = found.setdefault(key, load._replace(runs=0))
        found[key] = first._replace(runs=first.runs + load.runs * size / (first.node.outputs[0].size or 1))
    return list(found.values())


def holds(node: Node, dtype: DType) -> bool:
    return any(x.dtype == dtype and not x.is_constant for x in (*node.inputs, *node.outputs))


def constant_bytes_saved(graph: Graph, dtype: DType) -> int:
    """Weights become 8 bits, and each output channel gains its rescaling."""
    products = (x for x in ops.all_nodes(graph) if isinstance(x.op, ops.Conv | ops.Dense) and holds(x, dtype))
    weights = {node.inputs[1] for node in products if node.inputs[1].is_constant}
    return sum(x.nbytes - x.size - _CHANNEL_BYTES * x.shape[0] for x in weights if x.is_float)


def constant_bytes(graph: Graph) -> int:
    """Of a quantised graph, with the rescaling of each output channel."""
    products = (node for node in ops.all_nodes(graph) if isinstance(node.op, ops.Conv | ops.Dense))
    channels = sum(node.output.shape[-1] for node in products if not node.output.is_float)
    return sum(x.nbytes for x in graph.constants()) + _CHANNEL_BYTES * channels


def stand_in(node: Node, dtype: DType = INT8) -> Node | None:
    """None for a conversion, which a quantised graph does not need."""
    op = node.op
    if isinstance(op, ops.Quantize | ops.Dequantize | ops.Rescale):
        return None
    if isinstance(op, _STAY_FLOAT) or len(node.outputs) != 1 or not node.inputs or not node.output.size:
        return node
    x, y = _activation(node.inputs[0].shape, dtype), _activation(node.output.shape, dtype)
    if isinstance(op, ops.Conv | ops.Dense) and node.inputs[1].is_constant:
        return _product(op, x, node.inputs[1].shape, y)
    if isinstance(op, ops.Attention) and dtype == INT8:
        q, k, v = (_activation(each.shape, dtype) for each in node.inputs[:3])
        if integer := op.in_integers(q, k, v, y.q):
            return Node(integer, (q, k, v), y)
    if isinstance(op, ops.Normalise) and ops.QuantNormalise.takes(x, op.epsilon):
        gains, offsets = (_constant(x.shape[-1], each) for each in (INT16, INT32))
        return Node(
            ops.QuantNormalise(op.epsilon, op.centred, 15, *limits(dtype), dtype), (x, gains, offsets), y
        )
    if node.macs:
        # A product of two activations, as a dense layer of the same work.
        width, depth = y.shape[-1], max(node.macs // y.size, 1)
        x, y = (_activation((y.size // width, size), dtype) for size in (depth, width))
        return _product(ops.Dense(), x, (width, depth), y)
    if isinstance(op, _KEEP_VALUES):
        return Node(op, tuple(_activation(each.shape, dtype) for each in node.inputs), y)
    if isinstance(op, ops.AveragePool):
        return Node(ops.AveragePool(op.window), (x,), y)
    if isinstance(op, ops.Reduce):
        return Node(ops.Reduce("sum", op.axes, _requant(y, y.size / x.size)), (x,), y)
    if isinstance(op, ops.Softmax | ops.QuantSoftmax) and dtype == INT8:
        return Node(ops.QuantSoftmax(), (x,), replace(y, quant=SOFTMAX_QUANT))
    x = _activation(y.shape, dtype)
    if sum(not each.is_constant for each in node.inputs) == 1 and dtype == INT8:
        table = Tensor("table", (256,), INT8, data=np.arange(256)[::-1].astype(INT8))
        return Node(ops.Lookup(), (x, table), y)
    other = replace(x, quant=Quant.of(1 / 48, x.zero_point))
    return Node(ops.QuantAdd.of(x, other, y.q, *limits(dtype)), (x, other), y)


def _activation(shape: Shape, dtype: DType) -> Tensor:
    return Tensor("x", shape, dtype, Quant.of(_QUANT.scale) if dtype == INT16 else _QUANT)


def _constant(size: int, dtype: DType) -> Tensor:
    return Tensor("constant", (size,), dtype, data=np.ones(size, dtype))


def _requant(y: Tensor, factor: float | list[float]) -> Requant:
    return Requant.of(factor, Rounding.TWICE, y.zero_point, *limits(y.dtype))


def _product(op: ops.Conv | ops.Dense, x: Tensor, shape: Shape, y: Tensor) -> Node:
    channels = shape[0]
    scales = (_WEIGHT_SCALE * np.linspace(1, 0.6, channels)).tolist()
    # A broadcast view takes no memory, however large the layer.
    weights = Tensor("weights", shape, INT8, Quant.of(scales, 0, 0), np.broadcast_to(np.int8(1), shape))
    return Node(replace(op, requant=_requant(y, scales)), (x, weights, _constant(channels, INT32)), y)
