"""Control flow that the import can resolve: branches are chosen and loops unrolled."""

import itertools
from collections.abc import Sequence

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.compose import MAX_STEPS
from edgesmith.formats.onnx.builder import ImportBuilder
from edgesmith.formats.onnx.call import OnnxCall, Typed
from edgesmith.formats.onnx.operators.sequences import stack
from edgesmith.formats.onnx.registry import operator
from edgesmith.ir import Tensor
from edgesmith.ir.builder import axis_of
from edgesmith.ir.tensor import BOOL, INT64


def _holds(b: ImportBuilder, condition: Tensor) -> bool:
    value = b.known(condition)
    if value is None:
        raise UnsupportedError(
            "its condition depends on the data, and control flow must be fixed at compile time"
        )
    return bool(value.item())


def _require_steps(count: int) -> None:
    if count > MAX_STEPS:
        raise UnsupportedError(
            f"it runs for more than {MAX_STEPS} steps, which is the most that are unrolled"
        )


def _collected(b: ImportBuilder, steps: Sequence[Typed], axis: int) -> Typed:
    return Typed(stack(b, [step.tensor for step in steps], axis), steps[0].dtype)


@operator("If", limits="A condition that does not depend on the data")
def branch(b: ImportBuilder, node: OnnxCall) -> list[Typed]:
    return node.run(node.body("then_branch" if _holds(b, node[0]) else "else_branch"), [])


@operator("Loop", limits=f"Unrolled, up to {MAX_STEPS} steps, whose number does not depend on the data")
def loop(b: ImportBuilder, node: OnnxCall) -> list[Typed]:
    count = node.fixed_number(0) if node.has_input(0) else None
    condition = node.typed(1) if node.has_input(1) else Typed(b.constant(True), BOOL)
    carried = [node.typed(at) for at in range(2, len(node.inputs))]
    history = []
    for step in itertools.count() if count is None else range(count):
        # With a count and no condition input it is a `for` loop, whatever the body says.
        if (node.has_input(1) or count is None) and not _holds(b, condition.tensor):
            break
        _require_steps(step + 1)
        counter = Typed(b.constant(step, INT64), INT64)
        condition, *results = node.run(node.body("body"), [counter, condition, *carried])
        history.append(results[len(carried) :])
        carried = results[: len(carried)]
    return carried + [_collected(b, steps, 0) for steps in zip(*history, strict=True)]


@operator("Scan", limits=f"Unrolled, up to {MAX_STEPS} steps; opset 9 on")
def scan(b: ImportBuilder, node: OnnxCall) -> list[Typed]:
    if node.opset < 9:
        raise UnsupportedError("it is of opset 8; onnx.version_converter can bring the model to a later one")
    inputs, count = [node.typed(at) for at in range(len(node.inputs))], node.integer("num_scan_inputs")
    if not 0 < count <= len(inputs):
        raise ModelError(f"it cannot scan {count} of its {len(inputs)} inputs")
    carried, scanned = inputs[:-count], inputs[-count:]
    axes = [
        axis_of(x.tensor, axis) for x, axis in zip(scanned, _listed(node, "input_axes", count), strict=True)
    ]
    lengths = {x.tensor.shape[axis] for x, axis in zip(scanned, axes, strict=True)}
    if len(lengths) != 1:
        raise ModelError(f"the inputs that it scans differ in length: {sorted(lengths)}")
    (length,) = lengths
    _require_steps(length)

    history = []
    for step in range(length):
        elements = []
        for x, axis, backwards in zip(scanned, axes, _listed(node, "input_directions", count), strict=True):
            at, shape = length - 1 - step if backwards else step, x.tensor.shape
            element = b.reshape(
                b.slice(x.tensor, {axis: slice(at, at + 1)}), shape[:axis] + shape[axis + 1 :]
            )
            elements.append(Typed(element, x.dtype))
        results = node.run(node.body("body"), carried + elements)
        history.append(results[len(carried) :])
        carried = results[: len(carried)]
    series = list(zip(*history, strict=True))
    layouts = zip(
        *(_listed(node, name, len(series)) for name in ("output_axes", "output_directions")), strict=True
    )
    return carried + [
        _collected(b, steps[::-1] if backwards else steps, axis)
        for steps, (axis, backwards) in zip(series, layouts, strict=True)
    ]


def _listed(node: OnnxCall, name: str, count: int) -> list[int]:
    return node.ints(f"scan_{name}") or [0] * count
