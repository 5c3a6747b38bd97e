"""Each operator of a graph that is ready for export, as ONNX nodes."""

from typing import Any

import numpy as np

from edgesmith.errors import UnsupportedError
from edgesmith.formats.export.operators import ChannelsFirst, SoftmaxAlong
from edgesmith.formats.onnx_export import control, elementwise, forest, resize, selection
from edgesmith.formats.onnx_export.emitter import Emitter, working_type
from edgesmith.formats.onnx_export.fourier import fourier
from edgesmith.formats.onnx_export.packed import packed
from edgesmith.ir import Graph, Node, Tensor, Window, ops
from edgesmith.ir.intervals import FLOAT32_WHOLE, greatest_product
from edgesmith.ir.tensor import BOOL, FLOAT, INT32, INT64, UINT8

# The first with LayerNormalization. Older tools read it, so the newer one is used only where needed.
USUAL_OPSET = 17
NEWER_OPSET = 21
FLOAT4_OPSET = 23


def opset_for(graph: Graph) -> int:
    if any(node.op == ops.RoundFloat("float4_e2m1fn") for node in ops.all_nodes(graph)):
        return FLOAT4_OPSET
    return NEWER_OPSET if any(map(_needs_newer_opset, ops.all_nodes(graph))) else USUAL_OPSET


def _needs_newer_opset(node: Node) -> bool:
    match node.op:
        case ops.Quantize() | ops.Dequantize():
            return 2 in (node.inputs[0].dtype.itemsize, node.output.dtype.itemsize)
        case ops.Unary("not") | ops.Binary("and" | "or" | "xor"):
            return node.output.dtype != BOOL
        case ChannelsFirst(ops.AveragePool(window)):
            return max(window.dilations) > 1
        case ops.PackedOp(encoding):
            return encoding.bits == 4 or encoding.blocks > 1
        case ops.RoundFloat() as op:
            return bool(op.info.bits == 8)
        case ops.Scatter(combine):
            return combine in ("min", "max")
    return False


def translate_graph(out: Emitter, graph: Graph) -> None:
    for node in graph.nodes:
        out.begin(node)
        out.end(node, _translate_outputs(out, node))


def _translate_outputs(out: Emitter, node: Node) -> list[str]:
    """Emit the node and return the names of its results."""
    if isinstance(node.op, ops.ControlFlow):
        return control.control_flow(out, node, translate_graph)
    if isinstance(node.op, selection.Counted):
        return selection.counted(out, node)
    if len(node.outputs) > 1:
        raise UnsupportedError(f"{node} has no form in ONNX.")
    return [_translate(out, node)]


def _translate(out: Emitter, node: Node) -> str:
    op, inputs, y = node.op, node.inputs, node.output
    x = inputs[0]
    match op:
        case ChannelsFirst(ops.Conv() as conv):
            return _conv(out, conv, node)
        case ChannelsFirst(ops.MaxPool(window)):
            dtype = x.dtype if x.dtype.itemsize == 1 or x.is_float else np.dtype(np.float64)
            return out.cast(out.emit("MaxPool", out.typed(x, dtype), **_geometry(window)), dtype, x.dtype)
        case ChannelsFirst(ops.AveragePool(window, counted)):
            return out.emit("AveragePool", x, count_include_pad=int(bool(counted)), **_geometry(window))
        case ops.Dense() if x.is_float:
            return out.emit("Gemm", *inputs, transB=1)
        case ops.Dense():
            columns = out.emit("Transpose", _centred(out, inputs[1]), perm=[1, 0])
            return out.emit("Add", out.emit("MatMul", _centred(out, x), columns), inputs[2])
        case ops.MatMul():
            return out.emit("MatMul", _centred(out, x), _centred(out, inputs[1]))
        case ops.PackedOp():
            return packed(out, op, node)
        case SoftmaxAlong(axis):
            return out.emit("Softmax", x, axis=axis)
        case ops.Normalise(epsilon):
            ones = out.literal(np.ones(x.shape[-1]), x.dtype, "scale")
            return out.emit("LayerNormalization", x, ones, axis=-1, epsilon=float(epsilon))

        case ops.Fourier():
            return fourier(out, op, node)

        case ops.Unary():
            return elementwise.unary(out, op, x)
        case ops.Binary():
            return elementwise.binary(out, op, *inputs)
        case ops.Select():
            return out.narrowed(out.emit("Where", x, *map(out.widened, inputs[1:])), y)
        case ops.Clamp():
            return elementwise.clamp(out, op, x)
        case ops.Cast():
            return elementwise.cast(out, op, x)
        case ops.RoundFloat():
            return elementwise.round_float(out, op, x)
        case ops.Quantize():
            return elementwise.quantize(out, x, y)
        case ops.Dequantize():
            return elementwise.dequantize(out, x)

        case ops.Reshape(shape):
            return out[x] if shape == x.shape else out.emit("Reshape", x, out.literal(shape, role="shape"))
        case ops.Transpose(permutation):
            return out.emit("Transpose", x, perm=permutation)
        case ops.Slice():
            return _slice(out, op, x)
        case ops.Concat(axis):
            return out.emit("Concat", *inputs, axis=axis)
        case ops.Pad(before, after, value):
            pads, fill = out.literal(before + after, role="pads"), np.asarray(value).astype(x.dtype)
            return out.narrowed(
                out.emit("Pad", out.widened(x), pads, out.literal(fill, working_type(x.dtype))), y
            )
        case ops.Broadcast(shape):
            return out.emit("Expand", x, out.literal(shape, role="shape"))

        case ops.Gather(axis):
            return resize.as_resize(out, node) or out.emit("Gather", x, out.widened(inputs[1]), axis=axis)
        case ops.Resample(axis):
            return resize.as_resize(out, node) or resize.weighted_taps(out, axis, *inputs)
        case ops.GatherElements(axis):
            return out.emit("GatherElements", x, out.widened(inputs[1]), axis=axis)
        case ops.Scatter(combine):
            rows = out.emit("Unsqueeze", out.typed(inputs[1], INT64), out.literal([1], role="axes"))
            data, updates = out.widened(x), out.widened(inputs[2])
            return out.narrowed(out.emit("ScatterND", data, rows, updates, reduction=combine or "none"), y)

        case ops.WithinBound(bound):
            is_over = out.emit("Greater", out.typed(x, INT64), out.literal(bound, role="bound"))
            return control.failing_if(out, is_over, out[x])

        case ops.Forest():
            return forest.forest(out, op, node)
        case ops.Reduce():
            return _reduce(out, op, x)
        case ops.ArgReduce(_, axis, last):
            return out.emit(op.title, elementwise.ordered(out, x), axis=axis, select_last_index=int(last))
        case ops.CumSum(axis):
            return out.narrowed(out.emit("CumSum", out.widened(x), out.literal(axis, role="axis")), y)
        case ops.ArgSort():
            return selection.arg_sort(out, op, node)
    raise UnsupportedError(f"{node} has no form in ONNX.")


def _geometry(window: Window) -> dict[str, Any]:
    attributes = {
        "kernel_shape": window.size,
        "strides": window.strides,
        "pads": window.before + window.after,
    }
    return attributes | ({"dilations": window.dilations} if max(window.dilations) > 1 else {})


def _centred(out: Emitter, x: Tensor) -> str:
    """A factor of a product: a float as it is, an integer as int32 less its zero points."""
    if x.is_float:
        return out[x]
    wide = out.cast(out[x], x.dtype, INT32)
    if x.quant and any(x.quant.zero_points):
        return out.emit("Sub", wide, out.literal(x.quant.arrays(x.rank)[1], INT32, "zero_point"))
    return wide


def _conv(out: Emitter, op: ops.Conv, node: Node) -> str:
    x, weights, bias = node.inputs
    attributes = _geometry(op.window) | {"group": op.groups}
    if x.is_float:
        return out.emit("Conv", x, weights, bias, **attributes)
    zeros = [set(tensor.quant.zero_points) if tensor.quant else {0} for tensor in (x, weights)]
    if x.dtype.itemsize == weights.dtype.itemsize == len(zeros[1]) == 1:
        (data, data_zero), (filters, filter_zero) = map(_unsigned, (out, out), (x, weights), map(min, zeros))
        total = out.emit("ConvInteger", data, filters, data_zero, filter_zero, **attributes)
    elif greatest_product(node) > FLOAT32_WHOLE:
        raise UnsupportedError(
            f"{node} needs a float convolution in ONNX, which would round its integer sums past 2^24. "
            "Write NNL instead, or give its weights 8 bits and one zero point."
        )
    else:
        factors = [out.cast(_centred(out, tensor), INT32, FLOAT) for tensor in (x, weights)]
        total = out.cast(out.emit("Round", out.emit("Conv", *factors, **attributes)), FLOAT, INT32)
    shape = out.literal((-1,) + (1,) * op.window.rank, role="shape")
    return out.emit("Add", total, out.emit("Reshape", bias, shape))


def _unsigned(out: Emitter, x: Tensor, zero_point: int) -> tuple[str, str]:
    """The tensor and its zero point as uint8, for which ConvInteger's kernels do not saturate."""
    if x.dtype == UINT8:
        return out[x], out.literal(zero_point, UINT8, "zero_point")
    shifted = out.emit("Add", out.cast(out[x], x.dtype, INT32), out.literal(128, INT32))
    return out.cast(shifted, INT32, UINT8), out.literal(zero_point + 128, UINT8, "zero_point")


def _slice(out: Emitter, op: ops.Slice, x: Tensor) -> str:
    axes = [axis for axis in range(x.rank) if op.shape[axis] != x.shape[axis] or op.steps[axis] != 1]
    if not axes:
        return out[x]
    ends = []
    for axis in axes:
        end = op.starts[axis] + (op.shape[axis] - 1) * op.steps[axis] + np.sign(op.steps[axis])
        # An end of -1 would count from the back.
        ends.append(end if end >= 0 else -x.shape[axis] - 1)
    starts, steps = ([values[axis] for axis in axes] for values in (op.starts, op.steps))
    parts = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return out.emit("Slice", x, *(out.literal(values, role=role) for role, values in parts.items()))


def _reduce(out: Emitter, op: ops.Reduce, x: Tensor) -> str:
    if not op.axes:
        return out[x]
    if op.kind == "mean" and x.dtype == FLOAT and x.rank > 3 and op.axes == tuple(range(2, x.rank)):
        return out.emit("GlobalAveragePool", x)
    compares = op.kind in ("min", "max")
    wide = elementwise.ordered(out, x) if compares else out.widened(x)
    if op.kind == "sum" or out.opset > USUAL_OPSET:
        y = out.emit(op.title, wide, out.literal(op.axes, role="axes"))
    else:
        y = out.emit(op.title, wide, axes=op.axes)
    return elementwise.unordered(out, y, x) if compares else out.narrowed(y, x)
