"""Reads and writes at places given by a tensor. Indices that come from data are checked."""

from edgesmith.codegen.expr import apply, number
from edgesmith.codegen.loops import Memory
from edgesmith.codegen.lower.program import Program, lower_head, replaced
from edgesmith.ir import Node, ops
from edgesmith.ir.tensor import INT32


def _indices(program: Program, node: Node, size: int) -> Memory:
    """The second input. Constant indices are stored as int32 that count from the start, and need no check."""
    indices = node.inputs[1]
    if indices.is_constant:
        return program.table(indices.value.astype(INT32) % size)
    return program.input(node, 1)


@lower_head.register
def _gather(op: ops.Gather, node: Node, program: Program) -> None:
    x = program.input(node, 0)
    indices = _indices(program, node, x.shape[op.axis])
    end = op.axis + len(indices.shape)
    with program.each_output(skip=range(end, node.output.rank)) as index:
        at = program.checked(indices[index[op.axis : end]], x.shape[op.axis])
        with program.nest(x.shape[op.axis + 1 :]) as inner:
            program.write([*index[:end], *inner], x[[*index[: op.axis], at, *inner]])


@lower_head.register
def _gather_elements(op: ops.GatherElements, node: Node, program: Program) -> None:
    x = program.input(node, 0)
    indices = _indices(program, node, x.shape[op.axis])
    with program.each_output() as index:
        program.write(index, x[replaced(index, op.axis, program.checked(indices[index], x.shape[op.axis]))])


@lower_head.register
def _scatter(op: ops.Scatter, node: Node, program: Program) -> None:
    x, updates, y = program.input(node, 0), program.input(node, 2), program.output
    indices = _indices(program, node, x.shape[0])
    with program.each_output() as index:
        program.write(index, x[index])
    if not indices.shape[0]:
        return
    with program.loop(0, indices.shape[0]) as k:
        row = program.checked(indices[k], x.shape[0])
        with program.loop(0, x.shape[1]) as column:
            place, update = y[[row, column]], updates[[k, column]]
            program.assign(place, apply(op.combine, place, update) if op.combine else update)


@lower_head.register
def _resample(op: ops.Resample, node: Node, program: Program) -> None:
    x, weights = program.input(node, 0), program.input(node, 2)
    indices = _indices(program, node, x.shape[op.axis])
    with program.each_output() as index:
        total = program.mutable(number(0, x.dtype))
        with program.loop(0, indices.shape[1]) as tap:
            at = [index[op.axis], tap]
            program.assign(total, total + weights[at] * x[replaced(index, op.axis, indices[at])])
        program.write(index, total)
