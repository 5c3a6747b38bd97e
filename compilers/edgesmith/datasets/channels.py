"""Which axis of an input holds its channels, for --layout, --bgr and a mean or scale per channel."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgesmith.ir import Shape
from edgesmith.report.models import GraphInfo, NodeInfo, PortInfo

COLOUR_COUNTS = (1, 3, 4)
# A map of one channel with an axis this short is a few sensors over time, not a grey image.
_MOST_SENSORS = 16

_CONVOLUTIONS = ("Conv", "DepthwiseConv")
_PRODUCTS = ("Dense", "PackedDense", "MatMul")
_MOVE_AXES = ("Gather", "GatherElements", "Custom")


@dataclass(frozen=True)
class FirstLayer:
    """The first layer that reads an input, which shows where its channels are."""

    is_convolution: bool
    axis: int | None  # the input's axis that it takes for channels; None for a convolution of one channel


def image_channels(shape: Shape, layer: FirstLayer | None = None) -> int | None:
    """Where an image, [N, H, W, C] or [N, C, H, W] with or without the N, has its colours."""
    if len(shape) not in (3, 4):
        return None
    found = [axis for axis in (len(shape) - 1, len(shape) - 3) if shape[axis] in COLOUR_COUNTS]
    if layer and layer.is_convolution and layer.axis in found:
        return layer.axis
    return found[0] if found else None


def channel_axis(shape: Shape, layer: FirstLayer | None) -> int | None:
    """Of an image, of a signal such as [N, C, L] or [N, L, C], or of a volume. None if nothing shows it."""
    if len(shape) < 3:
        return None
    if layer and layer.is_convolution and layer.axis is not None:
        return layer.axis
    colours = image_channels(shape, layer)
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if len(shape) > 3 or len(long) != 2:
        return colours if colours is not None or layer is None else layer.axis
    shorter, longer = sorted(long, key=shape.__getitem__)
    if shape[shorter] == shape[longer]:
        return None if layer is None else colours if layer.is_convolution else layer.axis
    if layer and layer.is_convolution:
        return shorter if shape[shorter] <= _MOST_SENSORS else colours
    # A dense layer may also run along time, once for each axis of a sensor.
    return layer.axis if layer and shape[shorter] not in COLOUR_COUNTS else shorter


def first_layers(graph: GraphInfo, ports: Sequence[PortInfo]) -> dict[str, FirstLayer]:
    """By input name. Layers of the IR have their channels last, so that axis is followed back to an input."""
    producers = {node.output: node for node in graph.nodes}
    by_name = {port.held.name: port for port in ports}
    inputs = {number: by_name.get(graph.tensors[number].name) for number in graph.inputs}
    found: dict[str, FirstLayer] = {}
    for node in graph.nodes:
        if len(found) == len(ports):
            break
        if node.op not in (*_CONVOLUTIONS, *_PRODUCTS):
            continue
        number, is_convolution = node.inputs[0], node.op in _CONVOLUTIONS
        shape = graph.tensors[number].shape
        is_grey = shape[-1] == 1
        axis: int | None = len(shape) - 1
        while number in producers and (axis is not None or is_grey):
            number, axis = _step_back(graph, producers[number], None if is_grey else axis)
        if (port := inputs.get(number)) is None:
            continue
        if is_grey and is_convolution:
            found.setdefault(port.source.name, FirstLayer(True, None))
        elif not is_grey and axis is not None:
            axis = port.permutation[axis] if port.permutation else axis
            found.setdefault(port.source.name, FirstLayer(is_convolution, axis))
    return found


def _step_back(graph: GraphInfo, node: NodeInfo, axis: int | None) -> tuple[int, int | None]:
    """The node's largest computed input, and the axis of that which became this one of its output."""
    computed = [number for number in node.inputs if not graph.tensors[number].constant] or node.inputs
    number = max(computed, key=lambda each: math.prod(graph.tensors[each].shape))
    before, after = graph.tensors[number].shape, graph.tensors[node.output].shape
    if axis is None or node.op in (*_CONVOLUTIONS, *_PRODUCTS, *_MOVE_AXES):
        return number, None
    if node.op == "Transpose":
        return number, int(json.loads(node.attributes["permutation"])[axis])
    if node.op == "Reshape":
        size_and_stride = after[axis], math.prod(after[axis + 1 :])
        same = (
            at for at, size in enumerate(before) if (size, math.prod(before[at + 1 :])) == size_and_stride
        )
        return number, next(same, None)
    return number, axis if len(before) == len(after) and before[axis] > 1 else None
