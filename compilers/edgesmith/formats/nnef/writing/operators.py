"""Each operator of a decomposed graph, as NNEF operations."""

import math
from typing import Any

import numpy as np

from edgesmith.formats.export.operators import ChannelsFirst, SoftmaxAlong
from edgesmith.formats.nnef.writing.document import Identifier
from edgesmith.formats.nnef.writing.values import Form, Value, Values
from edgesmith.ir import Node, Tensor, Window, ops
from edgesmith.ir.tensor import BOOL, FLOAT, limits

_MAX_RANK = 8  # of a tensor file
_MOVEMENTS = (ops.Reshape, ops.Transpose, ops.Slice, ops.Concat, ops.Broadcast, ops.Gather)
_WRITTEN = (
    *_MOVEMENTS, ChannelsFirst, SoftmaxAlong, ops.Dense, ops.MatMul, ops.Unary, ops.Binary, ops.Select,
    ops.Clamp, ops.Cast, ops.Quantize, ops.Dequantize, ops.Pad, ops.Reduce, ops.ArgReduce,
)  # fmt: skip


def obstacle(node: Node) -> str | None:
    """What NNEF cannot express in this node, if anything."""
    match node.op:
        case ops.Unary("not") | ops.Binary("and" | "or" | "xor" | "shl" | "shr") if node.output.dtype != BOOL:
            return f"bitwise {node.op.title}"
    if not isinstance(node.op, _WRITTEN):
        return node.op.title
    tensors = (*node.inputs, node.output)
    if any(not tensor.size for tensor in tensors):
        return f"{node.op.title} of an empty tensor"
    if any(tensor.rank > _MAX_RANK for tensor in tensors):
        return f"{node.op.title} with more than {_MAX_RANK} axes"
    return None


def translate(out: Values, node: Node) -> tuple[Form, Identifier]:
    """Write the node. Returns its result, and the form that this is in."""
    op, inputs, y = node.op, node.inputs, node.output
    x = inputs[0]
    if isinstance(op, ops.Unary) and op.function in ("floor", "ceil", "round"):
        out.whole.add(y)
    match op:
        case ops.Quantize():
            return Form.REAL, out.quantised(out.get(x), y)
        case ops.Dequantize():
            return Form.SCALAR, out.get(x, Form.REAL)
        case ops.Cast():
            return _cast(out, x, y)
        case ops.Unary("not"):
            return Form.LOGICAL, out.call("not", out.get(x, Form.LOGICAL))
        case ops.Binary("and" | "or" as function):
            return Form.LOGICAL, out.call(function, *(out.operand(t, y.rank, Form.LOGICAL) for t in inputs))
        case ops.Binary("xor" | "eq" | "lt" | "le" as function):
            operation = "ne" if function == "xor" else function
            return Form.LOGICAL, out.call(operation, *(out.operand(t, y.rank) for t in inputs))
        case ops.Select() if Form.INTEGER in map(out.form, inputs[1:]):
            choices = [out.operand(tensor, y.rank, Form.INTEGER) for tensor in inputs[1:]]
            return Form.INTEGER, out.call("select", out.operand(x, y.rank, Form.LOGICAL), *choices)
        case ops.ArgReduce(kind, axis):
            return Form.INTEGER, out.call(f"arg{kind}_reduce", out.get(x), axes=[axis])
    if isinstance(op, _MOVEMENTS):
        data = inputs if isinstance(op, ops.Concat) else inputs[:1]
        forms = {out.form(tensor) for tensor in data}
        relabels = any(tensor.quant != y.quant for tensor in data)
        forms = {Form.INTEGER} if Form.INTEGER in forms else forms
        form = Form.SCALAR if len(forms) > 1 or (relabels and Form.REAL in forms) else forms.pop()
        return form, _moved(out, node, form)
    return Form.SCALAR, _computed(out, node)


def _computed(out: Values, node: Node) -> Identifier:
    op, inputs, y = node.op, node.inputs, node.output
    x = inputs[0]
    match op:
        case ChannelsFirst(ops.Conv(window, groups)):
            data = out.get(x), out.get(inputs[1]), *_bias(out, inputs[2])
            return out.call("conv", *data, **_geometry(window, 0), groups=groups)
        case ChannelsFirst(ops.MaxPool(window)):
            size = [1, 1, *window.size]
            return out.call("max_pool", out.get(x), size=size, border="ignore", **_geometry(window, 2))
        case ChannelsFirst(ops.AveragePool(window, counted)):
            size, border = [1, 1, *window.size], "constant" if counted else "ignore"
            return out.call("avg_pool", out.get(x), size=size, border=border, **_geometry(window, 2))
        case ops.Dense():
            return out.call("linear", out.get(x), out.get(inputs[1]), *_bias(out, inputs[2]))
        case ops.MatMul():
            return _matmul(out, x, inputs[1], y)
        case SoftmaxAlong(axis):
            return out.call("softmax", out.get(x), axes=[axis])
        case ops.Unary("round"):
            return _round_to_even(out, out.get(x))
        case ops.Unary(function):
            return out.call(function, out.get(x))
        case ops.Binary():
            return _arithmetic(out, op, out.operand(x, y.rank), out.operand(inputs[1], y.rank), y)
        case ops.Select():
            choices = [out.operand(tensor, y.rank) for tensor in inputs[1:]]
            return out.call("select", out.operand(x, y.rank, Form.LOGICAL), *choices)
        case ops.Clamp():
            return _clamp(out, out.get(x), *op.bounds(x.dtype))
        case ops.Pad(before, after, value):
            return _pad(out, x, list(zip(before, after, strict=True)), float(value))
        case ops.Reduce(kind, axes):
            return out.call(f"{kind}_reduce", out.get(x), axes=list(axes)) if axes else out.get(x)
    raise AssertionError(f"{node} should have been refused")


def _moved(out: Values, node: Node, form: Form) -> Identifier:
    op, x, y = node.op, node.inputs[0], node.output
    match op:
        case ops.Transpose(permutation):
            return out.call("transpose", out.get(x, form), axes=list(permutation))
        case ops.Concat(axis):
            return out.call("concat", [out.get(part, form) for part in node.inputs if part.size], axis=axis)
        case ops.Broadcast(shape):
            full = (1,) * (y.rank - x.rank) + x.shape
            repeats = [size // own for size, own in zip(shape, full, strict=True)]
            return out.call("tile", out.shaped(x, full, form), repeats=repeats)
        case ops.Slice(starts, steps, shape):
            axes = [axis for axis in range(x.rank) if shape[axis] != x.shape[axis]]
            begin, stride = [starts[axis] for axis in axes], [steps[axis] for axis in axes]
            end = [starts[axis] + (shape[axis] - 1) * steps[axis] + 1 for axis in axes]
            # Early NNEF parsers do not accept a stride here.
            strided: dict[str, Any] = {"stride": stride} if max(stride, default=1) > 1 else {}
            return out.call("slice", out.get(x, form), axes=axes, begin=begin, end=end, **strided)
        case ops.Gather(axis):
            return out.call("gather", out.get(x, form), out.get(node.inputs[1], Form.INTEGER), axis=axis)
    return out.shaped(x, y.shape, form)


def _geometry(window: Window, whole_axes: int) -> dict[str, Any]:
    return {
        "padding": [(0, 0)] * whole_axes + list(zip(window.before, window.after, strict=True)),
        "stride": [1] * whole_axes + list(window.strides),
        "dilation": [1] * whole_axes + list(window.dilations),
    }


def _bias(out: Values, bias: Tensor) -> list[Identifier]:
    return [] if bias.is_constant and not bias.value.any() else [out.shaped(bias, (1, bias.size))]


def _matmul(out: Values, a: Tensor, b: Tensor, y: Tensor) -> Identifier:
    if b.rank == 2:
        rows = math.prod(a.shape[:-1])
        product = out.call("matmul", out.shaped(a, (rows, a.shape[-1])), out.get(b))
        return out.reshape(product, (rows, y.shape[-1]), y.shape)
    factors = []
    for x in (a, b):
        # Khronos's interpreter does not broadcast the leading axes.
        full = (1,) * (y.rank - x.rank) + x.shape
        repeats = [size // own for size, own in zip(y.shape[:-2], full[:-2], strict=True)]
        value = out.shaped(x, full)
        factors.append(out.call("tile", value, repeats=[*repeats, 1, 1]) if math.prod(repeats) > 1 else value)
    return out.call("matmul", *factors)


def _arithmetic(out: Values, op: ops.Binary, a: Value, b: Value, y: Tensor) -> Identifier:
    if op.function == "div" and y.dtype != FLOAT:
        # Runtimes may multiply by the reciprocal; half a unit keeps an exact quotient from falling short.
        size = abs(a) + 0.5 if isinstance(a, float) else out.call("add", out.call("abs", a), 0.5)
        sign = float(np.sign(a)) if isinstance(a, float) else out.call("sign", a)
        return out.call("mul", _truncated(out, out.call("div", size, b)), sign)
    return out.call(op.function, a, b)


def _truncated(out: Values, x: Identifier) -> Identifier:
    return out.call("mul", out.call("sign", x), out.call("floor", out.call("abs", x)))


def _round_to_even(out: Values, x: Identifier) -> Identifier:
    """NNEF's `round` takes ties away from zero."""
    nearest = out.call("round", x)
    is_tie = out.call("eq", out.call("abs", out.call("sub", x, nearest)), 0.5)
    even = out.call("mul", out.call("round", out.call("mul", x, 0.5)), 2.0)
    return out.call("select", is_tie, even, nearest)


def _clamp(out: Values, x: Identifier, low: float, high: float) -> Identifier:
    """Written with min and max, since Khronos's interpreter lacks `clamp`."""
    if low > -math.inf:
        x = out.call("relu", x) if low == 0 else out.call("max", x, float(low))
    return out.call("min", x, float(high)) if high < math.inf else x


def _pad(out: Values, x: Tensor, padding: list[tuple[int, int]], value: float) -> Identifier:
    if not math.isnan(value):
        return out.call("pad", out.get(x), padding=padding, value=value)
    # NaN has no literal.
    inside = out.document.variable(f"{x.name}_inside", np.pad(np.ones(x.shape, BOOL), padding))
    filler = out.document.variable("nan", np.array(value, FLOAT))
    return out.call("select", inside, out.call("pad", out.get(x), padding=padding), filler)


def _cast(out: Values, x: Tensor, y: Tensor) -> tuple[Form, Identifier]:
    if y.dtype == BOOL:
        return Form.LOGICAL, out.call("ne", out.get(x), 0.0)
    if y.dtype == FLOAT:
        return Form.SCALAR, out.get(x)
    if out.form(x) == Form.INTEGER and y.dtype.itemsize > 2:
        return Form.INTEGER, out.get(x, Form.INTEGER)
    whole = _truncated(out, out.get(x)) if x.dtype == FLOAT and x not in out.whole else out.get(x)
    least, greatest = limits(y.dtype)
    if y.dtype.itemsize > 2 or np.can_cast(x.dtype, y.dtype):
        return Form.SCALAR, whole
    span = float(greatest - least + 1)
    turns = out.call("floor", out.call("div", out.call("sub", whole, float(least)), span))
    return Form.SCALAR, out.call("sub", whole, out.call("mul", turns, span))
