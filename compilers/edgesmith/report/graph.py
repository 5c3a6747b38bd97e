"""Describes graphs, tensors and ports in the report's terms."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from edgesmith.ir import Graph, Node, Port, Tensor, ops
from edgesmith.report.models import (
    Encoding,
    FramesInfo,
    GraphInfo,
    InnerGraph,
    ModelReport,
    NodeInfo,
    PortInfo,
    TensorInfo,
)


def tensor_info(tensor: Tensor) -> TensorInfo:
    return TensorInfo(
        name=tensor.name,
        shape=list(tensor.shape),
        dtype=tensor.dtype.name,
        scale=list(tensor.quant.scales) if tensor.quant else [],
        zero_point=list(tensor.quant.zero_points) if tensor.quant else [],
        constant=tensor.is_constant,
    )


def source_info(port: Port) -> TensorInfo:
    return tensor_info(port.source).model_copy(
        update={"varying_axes": list(port.varying_axes), "ranges": list(port.ranges)}
    )


def port_info(port: Port, offset: int) -> PortInfo:
    io_quant = port.io_quant
    return PortInfo(
        source=source_info(port),
        held=tensor_info(port.tensor),
        encoding=io_quant
        and Encoding(
            scale=list(io_quant.scales),
            zero_point=list(io_quant.offsets),
            axis=io_quant.axis,
            ties="even" if io_quant.rounding == "even" else "away",
        ),
        permutation=list(port.permutation) if port.permutation else None,
        labels=list(port.labels),
        classes=list(port.classes),
        sample_rate=port.sample_rate,
        invariant=port.invariant,
        has_batch=port.has_batch,
        shape_port=port.shape_port or None,
        frames=port.frames and FramesInfo(**vars(port.frames)),
        offset=offset,
    )


def operator_name(node: Node) -> str:
    if isinstance(node.op, ops.Conv) and node.op.groups > 1 and node.inputs[1].shape[-1] == 1:
        return "DepthwiseConv"
    return node.op.title


def numbered_nodes(graph: Graph) -> list[Node]:
    """In the order of their ids: the graph's own, and then those inside regions."""
    inner = (each for node in graph.nodes for region in node.op.regions for each in ops.all_nodes(region))
    return [*graph.nodes, *inner]


def numbered_tensors(graph: Graph) -> dict[Tensor, int]:
    """Each with its index in the graph's description."""

    def tensors(nodes: Sequence[Node]) -> list[Tensor]:
        return [x for node in nodes for x in (*node.inputs, *node.outputs)]

    found = [*(x.tensor for x in graph.inputs), *tensors(graph.nodes), *(y.tensor for y in graph.outputs)]
    for region in (region for node in ops.all_nodes(graph) for region in node.op.regions):
        found += [*region.given, *tensors(region.nodes), *region.results]
    return {tensor: at for at, tensor in enumerate(dict.fromkeys(found))}


def graph_info(graph: Graph) -> GraphInfo:
    numbers, inner_ids = numbered_tensors(graph), itertools.count(len(graph.nodes))

    def indices(tensors: Iterable[Tensor]) -> list[int]:
        return [numbers[tensor] for tensor in tensors]

    def inner_graphs(op: ops.ControlFlow) -> list[InnerGraph]:
        return [
            InnerGraph(
                role=role,
                runs=op.most_runs,
                nodes=[node_info(next(inner_ids), node) for node in region.nodes],
                inputs=indices(region.given),
                outputs=indices(region.results),
            )
            for role, region in zip(op.roles, op.regions, strict=True)
        ]

    def node_info(at: int, node: Node) -> NodeInfo:
        return NodeInfo(
            id=at,
            op=operator_name(node),
            name=node.name,
            sources=list(node.sources),
            attributes=_attributes(node),
            inputs=indices(node.inputs),
            output=numbers[node.outputs[0]],
            further_outputs=indices(node.outputs[1:]),
            macs=node.macs,
            regions=inner_graphs(node.op) if isinstance(node.op, ops.ControlFlow) else [],
        )

    return GraphInfo(
        tensors=list(map(tensor_info, numbers)),
        nodes=list(itertools.starmap(node_info, enumerate(graph.nodes))),
        inputs=indices(port.tensor for port in graph.inputs),
        outputs=indices(port.tensor for port in graph.outputs),
    )


def model_report(name: str, format_name: str, graph: Graph) -> ModelReport:
    constants = graph.constants()
    packed = _packed_parameters(graph)
    return ModelReport(
        name=name,
        format=format_name,
        inputs=[source_info(port) for port in graph.model_inputs],
        outputs=[source_info(port) for port in graph.model_outputs],
        macs=graph.macs,
        parameters=sum(packed.get(tensor, tensor.size) for tensor in constants),
        weights_bytes=sum(tensor.nbytes for tensor in constants),
        operators=dict(Counter(map(operator_name, ops.all_nodes(graph))).most_common()),
        graph=graph_info(graph),
        notes=graph.notes,
    )


def _attributes(node: Node) -> dict[str, str]:
    assert dataclasses.is_dataclass(node.op)
    values = {field.name: getattr(node.op, field.name) for field in dataclasses.fields(node.op) if field.repr}
    return {name: str(list(v) if isinstance(v, tuple) else v) for name, v in values.items() if v is not None}


def _packed_parameters(graph: Graph) -> dict[Tensor, int]:
    """How many weights each constant of an encoding stands for: its codes all, and the others none."""
    found: dict[Tensor, int] = {}
    for node in ops.all_nodes(graph):
        if isinstance(node.op, ops.PackedOp):
            codes, *others = node.op.constants(node.inputs)
            found |= {codes: codes.shape[0] * node.op.encoding.depth} | dict.fromkeys(others, 0)
    return found
