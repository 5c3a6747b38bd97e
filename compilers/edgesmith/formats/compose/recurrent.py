"""Recurrent layers: float cells, and the loop that runs any cell over time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edgesmith.errors import ModelError
from edgesmith.formats.compose.products import dense
from edgesmith.ir import Builder, Tensor
from edgesmith.ir.extents import ExtentBuilder
from edgesmith.ir.regions import Step, loop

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
        update, reset = (self.gate(builder, total) for total in _gates(builder, gates, 2))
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


def recur(
    builder: Builder,
    step: Callable[[Tensor, Memory], Memory],
    projected: Tensor,
    memory: Memory,
    *,
    reverse: bool = False,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Memory]:
    """Runs a cell's `step` over the weighted inputs of all steps, [T, N, gates * H].

    Gives the outputs [T, N, H] and the last memory. Past its entry in `lengths` [N], a sequence keeps its memory
    and gives zeros.
    """
    if projected.rank != 3 or not projected.shape[0]:
        raise ModelError("its input must be [steps, batch, features], with at least one step")
    steps, batch, _ = projected.shape
    scanned = [projected]
    if lengths is not None and not (lengths.is_constant and (lengths.value >= steps).all()):
        times = builder.constant(np.arange(steps).reshape(-1, 1, 1), lengths.dtype)
        scanned.append(builder.binary("lt", times, builder.reshape(lengths, (batch, 1))))

    def body(carried: list[Tensor], entries: list[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        following = step(entries[0], tuple(carried))
        if len(entries) == 1:
            return following, following[:1]
        kept = [builder.select(entries[1], *pair) for pair in zip(following, carried, strict=True)]
        return kept, [builder.select(entries[1], following[0], 0)]

    if isinstance(builder, ExtentBuilder) and builder.varies(projected):
        return _recur_in_range(builder, body, scanned, memory, reverse)
    if steps == 1:
        last, (output,) = body(list(memory), [builder.reshape(x, x.shape[1:]) for x in scanned])
        return builder.reshape(output, (1, *output.shape)), tuple(last)
    last, (outputs,) = loop(builder, body, steps, memory, scanned, reverse=reverse)
    return outputs, tuple(last)


def _recur_in_range(
    b: ExtentBuilder, body: Step, scanned: Sequence[Tensor], memory: Memory, reverse: bool
) -> tuple[Tensor, Memory]:
    """A loop that counts the true steps down. In reverse, it runs forwards over the reversed entries."""
    b.require_fixed(scanned[0], 1, 2)
    steps, bound = b.shape(scanned[0])[0], scanned[0].shape[0]

    def in_order(x: Tensor) -> Tensor:
        x = b.with_shape(x, (steps, *x.shape[1:]))
        return b.slice(x, {0: slice(None, None, -1)}) if reverse else x

    def counted(carried: list[Tensor], entries: list[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        left, (following, stacked) = b.binary("sub", carried[1], 1), body(carried[2:], entries)
        return [b.binary("lt", 0, left), left, *following], stacked

    entries = [b.without_extents(b.cut_off(x, 0)) for x in map(in_order, scanned)]
    start = [b.binary("lt", 0, b.scalar(steps)), b.scalar(steps), *memory]
    last, (outputs,) = loop(b, counted, bound, start, entries, conditional=True)
    outputs = b.with_shape(outputs, (steps, *outputs.shape[1:]))
    return in_order(outputs) if reverse else outputs, tuple(last[2:])
