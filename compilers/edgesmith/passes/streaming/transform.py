"""The graph of one call.

Nodes become streams as far as they are causal. What follows is the head: it runs whole in every call, on a history of
the last window's frames, and must sum them up.
"""

import functools
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgesmith.errors import OptionError, UnsupportedError
from edgesmith.ir import Array, Graph, Node, Port, Tensor, ops
from edgesmith.ir.frames import Frames
from edgesmith.ir.interpreter import trace
from edgesmith.ir.ops.movement import Movement
from edgesmith.ir.rewrite import Rewriter, without_dead_nodes
from edgesmith.ir.tensor import resized
from edgesmith.passes.layout import sink_reshapes
from edgesmith.passes.pipeline import run_passes
from edgesmith.passes.simplify import simplify
from edgesmith.passes.streaming.axes import framewise_axis, held_axis, streamed_inputs
from edgesmith.passes.streaming.history import History, Stream, Taps
from edgesmith.passes.streaming.pooling import pools_all_frames, split_pool
from edgesmith.passes.streaming.recurrence import scanned_streams, stream_loop
from edgesmith.passes.streaming.rules import ChunkTooShortError, NeedsWindowError, Rules

# That the head may take from one stream, each through a history of its own.
_MOST_SINGLE_FRAMES = 4


def as_stream(graph: Graph, axis: int | str, frames: int | None = None) -> Graph:
    """A call takes `frames` along that axis of the inputs; by default, the fewest that the strides allow."""
    inputs = streamed_inputs(graph, axis)
    length, fewest = min(port.source.shape[at] for port, at in inputs.items()), 1
    while True:
        try:
            result = _Streamer(graph, inputs, fewest).result()
            break
        except ChunkTooShortError as error:
            fewest *= error.factor
    if frames and (frames % fewest or frames > max(length, fewest)):
        raise OptionError(
            f"--stream-frames {frames} does not fit the model. Its strides need a multiple of {fewest}, and its "
            f"window has {length} frames."
        )
    count = frames or fewest
    # Where no output is a stream, the first window may start late, and so end with a call's last frame.
    has_streams = any(port.frames and port.frames.axis is not None for port in result.outputs)
    skipped = 0 if has_streams else -length % count
    if count > fewest or skipped:
        result = _Streamer(graph, inputs, count, skipped).result()
    return run_passes(result, [simplify, sink_reshapes, simplify])


class _Barrier(NamedTuple):
    """Why a tensor that still has frames, along `axis`, is in the head."""

    node: Node
    cause: str
    axis: int


class _Streamer(Rewriter):
    def __init__(self, graph: Graph, inputs: dict[Port, int], count: int, skipped: int = 0) -> None:
        super().__init__(graph)
        self.streams: dict[Tensor, Stream] = {}
        self.history = History(self, lambda x: self._values_for_zeros[x])
        self.rules = Rules(self, self.history, self.streams)
        self.window = min(port.source.shape[at] for port, at in inputs.items())
        self.calls = -(-(self.window + skipped) // count)  # that it takes to pass a window
        self.lag = self.calls * count - self.window - skipped
        self.inputs = [
            self._input(port, inputs[port], count, skipped) if port in inputs else port
            for port in graph.inputs
        ]
        # The head's tensors, each with whether it is the same wherever the stream started.
        self.slides: dict[Tensor, bool] = {}
        self.barriers: dict[Tensor, _Barrier] = {}
        self.head: list[Node] = []
        self._producers = graph.producers()
        for_outputs = without_dead_nodes(replace(graph, states=[]))
        self._needed = {*for_outputs.results, *(x for node in for_outputs.nodes for x in node.inputs)}
        self._single_frames = Counter[Tensor]()
        self._last_carried: set[Tensor] = set()  # by loops over the frames, and rearranged

    def result(self) -> Graph:
        for state in self.graph.states:
            self._moved[state.current] = replace(
                state.current, data=state.initial.astype(state.current.dtype)
            )
        for node in self.graph.nodes:
            self.sources = node.sources
            self._visit(node)
        if other := next((s for s in self.graph.states if s.following not in self._last_carried), None):
            raise UnsupportedError(
                f"--stream cannot keep the state {other.current}, which no recurrent layer carries from frame to "
                "frame. Stream the model's form for whole windows, or else leave out --stream."
            )
        outputs = [self._output(port) for port in self.graph.outputs]
        if not any(port.frames for port in outputs):
            raise OptionError("--stream has no effect: no output depends on the frames along that axis.")
        self.history.advance()
        graph = replace(self.graph, nodes=self.nodes, inputs=self.inputs, outputs=outputs, states=self.states)
        return self._described(_without_dead_states(graph))

    def _input(self, port: Port, axis: int, count: int, skipped: int) -> Port:
        if port.io_quant and port.io_quant.axis == axis:
            raise OptionError(
                f"--stream runs along the channels of input {port.source}. Choose its time axis."
            )
        x, at = port.tensor, held_axis(port, axis)
        chunk = replace(x, shape=resized(x.shape, at, count))
        self.streams[x] = Stream(x, chunk, at, skipped, self.window)
        source = replace(port.source, shape=resized(port.source.shape, axis, count))
        return replace(port, source=source, tensor=chunk, frames=Frames(axis, count, self.window))

    def _visit(self, node: Node) -> None:
        if isinstance(node.op, Movement) and self._last_carried.issuperset(node.inputs):
            self._last_carried.add(node.output)
        if any(x in self.slides for x in node.inputs):
            self._add_to_head(node, "it needs a result of the whole window")
        elif not any(x in self.streams for x in node.inputs):
            self._moved.update(zip(node.outputs, self.copy(node), strict=True))
        else:
            try:
                if isinstance(node.op, ops.While):
                    self._add_loop(node, node.op)
                else:
                    self.streams[node.output] = self.rules.apply(node)
            except NeedsWindowError as error:
                self._add_to_head(node, str(error))

    def _add_loop(self, node: Node, op: ops.While) -> None:
        scanned, delay = scanned_streams(self.rules, node, op), 0
        last = op.outputs_of(node.outputs).carried
        if not self._needed.isdisjoint(last):  # its last step must then be the last of the window's last call
            for x in scanned:
                self._last_window(x, 0, x.length)
            delay = self.calls * scanned[0].count - op.steps
        carried = stream_loop(self.rules, node, op, self.rules.aligned(scanned, delay))
        self._moved.update(zip(last, carried, strict=True))
        self.slides.update(dict.fromkeys(last, False))
        self._last_carried.update(last)

    def _add_to_head(self, node: Node, cause: str) -> None:
        self.head.append(node)
        self._follow_frames(node, cause)
        op, x, first = node.op, self.streams.get(node.inputs[0]), 0
        if x and isinstance(op, ops.Slice) and op.shape[x.axis] == 1:
            first, op = op.starts[x.axis], replace(op, starts=resized(op.starts, x.axis, 0))
            inputs = [self.history.frames(x, self._last_window(x, first, 1))]
            self._single_frames[x.source] += 1
            if self._single_frames[x.source] > _MOST_SINGLE_FRAMES:
                raise self._refusal(node, "the model takes the frames one by one, as an unrolled loop does")
        elif x and pools_all_frames(node, x.axis):
            if x.delay >= 0 and (parts := split_pool(node, x.axis)):  # constant frames are of the source
                within, op = parts
                x = replace(x, chunk=self.add(within, x.chunk))
            inputs = [self.history.in_any_order(x, self._last_window(x, 0, x.length))]
        else:
            inputs = [self._whole(each) for each in node.inputs]
        quants, names = [y.quant for y in node.outputs], [y.name for y in node.outputs]
        outputs = self.add_outputs(op, *inputs, quants=quants, names=names)
        self._moved.update(zip(node.outputs, outputs, strict=True))
        slides = all(
            self.streams[x].settled <= first if x in self.streams else self.slides.get(x, True)
            for x in node.inputs
        )
        self.slides.update(dict.fromkeys(node.outputs, slides))

    def _follow_frames(self, node: Node, cause: str) -> None:
        """Refuses a layer of the head that would compute every frame again in each call."""
        barrier = next(
            (self.barriers[x] for x in node.inputs if x in self.barriers), _Barrier(node, cause, 0)
        )
        for position, x in enumerate(node.inputs):
            if not (framed := self.streams.get(x) or self.barriers.get(x)):
                continue
            axis = _remaining_axis(node, position, framed.axis)
            is_layer = node.macs and not isinstance(node.op, ops.MatMul)
            if isinstance(node.op, ops.While) or (is_layer and axis is not None):
                raise self._refusal(barrier.node, barrier.cause)
            if axis is not None:
                self.barriers[node.outputs[0]] = barrier._replace(axis=axis)

    def _whole(self, tensor: Tensor) -> Tensor:
        """For the last window."""
        if not (x := self.streams.get(tensor)):
            return self[tensor]
        maker = self._producers.get(tensor)
        if maker and isinstance(maker.op, ops.Reshape):  # its input has wider frames
            return self.like(maker, maker.op, self._whole(maker.inputs[0]))
        return self.history.frames(x, self._last_window(x, 0, x.length))

    def _last_window(self, x: Stream, first: int, count: int) -> Taps:
        """These frames of the window that has just been passed."""
        self._require_causal(x, first + count)
        if first + count > self.calls * x.count - x.delay:
            raise self._refusal(self._producers[x.source], "its frames come only after the window's end")
        return Taps.run(first - (self.calls - 1) * x.count, count)

    def _require_causal(self, x: Stream, stop: int) -> None:
        if stop > x.causal:
            assert x.looks_ahead
            raise self._refusal(
                x.looks_ahead,
                "it looks ahead: it pads after the last frame, and that padding reaches an output. "
                "A causal layer pads only before the first",
            )

    def _output(self, port: Port) -> Port:
        y = port.tensor
        if barrier := self.barriers.get(y):
            raise self._refusal(barrier.node, barrier.cause)
        if y in self.slides:
            frames = Frames(None, 1, self.window, self.calls - 1, self.lag, self.slides[y])
            return replace(port, tensor=self[y], frames=frames)
        if not (x := self.streams.get(y)):
            return replace(port, tensor=self[y])
        self._require_causal(x, x.length)
        x = self.history.delayed(x, max(x.delay, 0))
        axis = port.permutation[x.axis] if port.permutation else x.axis
        source = replace(port.source, shape=resized(port.source.shape, axis, x.count))
        return replace(port, source=source, tensor=x.chunk, frames=Frames(axis, x.count, x.length, x.delay))

    def _described(self, graph: Graph) -> Graph:
        head_macs = sum(node.macs for node in self.head)
        if head_macs and head_macs == self.graph.macs and self.calls > 1:
            first = next(node for node in self.head if node.macs)
            raise self._refusal(first, "it needs the whole window, and no layer before it is left to stream")
        notes = [f'Output "{port.name}": {port.frames.explanation}' for port in graph.outputs if port.frames]
        taken = next(port.frames for port in graph.inputs if port.frames)
        summary = (
            f"Streamed: a call takes {taken.count:,} of a window's {self.window:,} frames, and {graph.macs:,} of "
            f"its {self.graph.macs:,} MACs (counted)"
        )
        summary += f", of which the head, which runs whole, takes {head_macs:,}." if head_macs else "."
        return replace(graph, notes=[*graph.notes, summary, *notes])

    def _refusal(self, node: Node, cause: str) -> UnsupportedError:
        return UnsupportedError(f"--stream cannot give the same outputs through {node}: {cause}.")

    @functools.cached_property
    def _values_for_zeros(self) -> dict[Tensor, Array]:
        """Frames that come before any input has arrived are the same for every input."""
        given = {x: np.zeros(x.shape, x.dtype) for x in self.graph.given}
        return dict(trace(self.graph, given))


def _remaining_axis(node: Node, position: int, axis: int) -> int | None:
    """Where the output of a node in the head has a frame for each, or for most, of this input's."""
    op, x, y = node.op, node.inputs[position], node.outputs[0]
    if (kept := framewise_axis(node, position, axis)) is not None:
        return kept
    if isinstance(op, ops.Dense | ops.PackedDense | ops.MatMul | ops.Reshape) or y.rank != x.rank:
        return None
    is_channels = isinstance(op, ops.Conv) and axis == x.rank - 1
    is_few = isinstance(op, ops.Gather | ops.Slice | ops.ArgSort) and 2 * y.shape[axis] < x.shape[axis]
    return axis if y.shape[axis] > 1 and not is_channels and not is_few else None


def _without_dead_states(graph: Graph) -> Graph:
    """Keeps the states that an output depends on, through any number of calls."""
    producers, states = graph.producers(), {state.current: state for state in graph.states}
    needed, pending = set[Tensor](), [port.tensor for port in graph.outputs]
    while pending:
        if (x := pending.pop()) not in needed:
            needed.add(x)
            pending += [states[x].following] if x in states else producers[x].inputs if x in producers else ()
    return without_dead_nodes(replace(graph, states=[s for s in graph.states if s.current in needed]))
