"""Float recurrent layers, unrolled over time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats.compose.products import dense
from edgesmith.ir import Builder, Tensor

# Each time step is unrolled into its own nodes, so the code grows with their number.
MAX_STEPS = 512

Activation = Callable[[Builder, Tensor], Tensor]
Memory = tuple[Tensor, ...]


def sigmoid(builder: Builder, x: Tensor) -> Tensor:
    return builder.unary("sigmoid", x)


def tanh(builder: Builder, x: Tensor) -> Tensor:
    return builder.unary("tanh", x)


class Cell(Protocol):
    def step(self, builder: Builder, projected: Tensor, memory: Memory) -> Memory:
        """Computes the next state from the weighted input [N, gates * H]. The state's first tensor is the output."""


def _gates(builder: Builder, joined: Tensor, count: int) -> list[Tensor]:
    width = joined.shape[-1] // count
    return [builder.slice(joined, {-1: slice(at * width, (at + 1) * width)}) for at in range(count)]


@dataclass(frozen=True)
class RnnCell:
    """Memory: the output [N, H]."""

    recurrence: Tensor  # [H, H]
    activation: Activation = tanh

    def step(self, builder: Builder, projected: Tensor, memory: Memory) -> Memory:
        total = builder.binary("add", projected, dense(builder, memory[0], self.recurrence))
        return (self.activation(builder, total),)


@dataclass(frozen=True)
class GruCell:
    """Memory: the output [N, H]. Gates are in the order update, reset, candidate."""

    gate_recurrence: Tensor  # [2H, H]
    candidate_recurrence: Tensor  # [H, H]
    candidate_bias: Tensor | None = None  # added to the product with `candidate_recurrence`
    reset_after: bool = False  # the reset gate scales that sum, not the memory that goes into it
    gate: Activation = sigmoid
    candidate: Activation = tanh

    def step(self, builder: Builder, projected: Tensor, memory: Memory) -> Memory:
        (hidden,) = memory
        width = 2 * hidden.shape[-1]
        recalled = dense(builder, hidden, self.gate_recurrence)
        gates = builder.binary("add", builder.slice(projected, {-1: slice(width)}), recalled)
        update, reset = _gates(builder, self.gate(builder, gates), 2)
        source = hidden if self.reset_after else builder.binary("mul", reset, hidden)
        recalled = dense(builder, source, self.candidate_recurrence, self.candidate_bias)
        if self.reset_after:
            recalled = builder.binary("mul", reset, recalled)
        total = builder.binary("add", builder.slice(projected, {-1: slice(width, None)}), recalled)
        fresh = builder.binary("mul", builder.binary("sub", 1, update), self.candidate(builder, total))
        return (builder.binary("add", fresh, builder.binary("mul", update, hidden)),)


@dataclass(frozen=True)
class LstmCell:
    """Memory: the output and the cell, [N, H] each. Gates, in order: input, forget, candidate, output."""

    recurrence: Tensor  # [4H, H]
    peepholes: tuple[Tensor, Tensor, Tensor] | None = None  # [H] each: input, forget, output
    coupled: bool = False  # forget = 1 - input, whatever its weights
    cell_limit: float | None = None
    gate: Activation = sigmoid
    candidate: Activation = tanh
    output: Activation = tanh

    def step(self, builder: Builder, projected: Tensor, memory: Memory) -> Memory:
        hidden, cell = memory
        total = builder.binary("add", projected, dense(builder, hidden, self.recurrence))
        admit, forget, fresh, emit = _gates(builder, total, 4)
        admit = self._open(builder, admit, cell, 0)
        forget = builder.binary("sub", 1, admit) if self.coupled else self._open(builder, forget, cell, 1)
        fresh = builder.binary("mul", admit, self.candidate(builder, fresh))
        cell = builder.binary("add", builder.binary("mul", forget, cell), fresh)
        if self.cell_limit:
            cell = builder.clamp(cell, -self.cell_limit, self.cell_limit)
        return builder.binary("mul", self._open(builder, emit, cell, 2), self.output(builder, cell)), cell

    def _open(self, builder: Builder, total: Tensor, cell: Tensor, peephole: int) -> Tensor:
        if self.peepholes:
            total = builder.binary("add", total, builder.binary("mul", cell, self.peepholes[peephole]))
        return self.gate(builder, total)


def unroll(
    builder: Builder,
    cell: Cell,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    memory: Memory,
    *,
    reverse: bool = False,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Memory]:
    """Run `cell` over x [T, N, I], with input weights [gates * H, I]. Gives [T, N, H] and the last memory.

    Past its entry in `lengths` [N], a sequence keeps its memory and gives zeros.
    """
    if x.rank != 3 or not x.shape[0]:
        raise ModelError(f"its input {x} must be [steps, batch, features], with at least one step")
    steps, batch, _ = x.shape
    if steps > MAX_STEPS:
        raise UnsupportedError(
            f"it runs for {steps} steps, and at most {MAX_STEPS} are unrolled. "
            "Feed shorter pieces, and keep the state between runs"
        )
    # One product for all steps reads the input weights once.
    projected = dense(builder, x, weights, bias)
    outputs = []
    for time in reversed(range(steps)) if reverse else range(steps):
        now = builder.reshape(builder.slice(projected, {0: slice(time, time + 1)}), (batch, -1))
        following = cell.step(builder, now, memory)
        output = following[0]
        if lengths is not None and not (lengths.is_constant and (lengths.value > time).all()):
            running = builder.binary("lt", time, builder.reshape(lengths, (batch, 1)))
            output = builder.select(running, output, 0)
            following = tuple(builder.select(running, *pair) for pair in zip(following, memory, strict=True))
        memory = following
        outputs.append(builder.reshape(output, (1, *output.shape)))
    return builder.concat(outputs[::-1] if reverse else outputs, 0), memory
