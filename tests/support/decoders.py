"""Small decoders in the forms that exporters write, checked against ONNX Runtime over several runs."""

import collections

import numpy as np
import onnx

from edgesmith.ir import ops
from edgesmith.ir.interpreter import Interpreter
from edgesmith.passes.pipeline import prepare
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime

HEADS, SHARED, DEPTH = 4, 2, 16
FLOAT16 = onnx.TensorProto.FLOAT16
LEAST = np.finfo(np.float32).min
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


class Decoder(Net):
    """One layer. Its inputs are x [batch, new, channel], a mask, positions, and the caches that it asks for."""

    def __init__(self, folder, opset=18, batch=1, rounds=False):
        super().__init__(folder, opset)
        self.batch, self.rounds, self.caches = batch, rounds, {}
        self.x = self.input(batch, 1, HEADS * DEPTH, name="x", declared=[batch, "new", HEADS * DEPTH])
        self.mask = self.input(value=[[1]], name="mask", declared=[batch, "past + new"])
        self.positions = self.input(value=[[0]], name="positions", declared=[batch, "new"])
        self.new, self.total = (self.op("Gather", self.op("Shape", x), 1) for x in (self.x, self.mask))
        self.past = self.op("Sub", self.total, self.new)

    def cache(self, name, heads=SHARED, lead=()):
        shape = (*lead, self.batch, heads, 0, DEPTH)
        self.caches[f"past.{name}"] = np.zeros(shape, np.float32)
        return self.input(*shape, name=f"past.{name}", declared=[*shape[:-2], "past", DEPTH])

    def as_read(self, x):
        return self.op("Cast", self.op("Cast", x, to=FLOAT16), to=FLOAT) if self.rounds else x

    def rows(self, heads):
        return self.op("MatMul", self.x, self.normal(HEADS * DEPTH, heads * DEPTH) / 8)

    def heads(self, count):
        split = self.op("Reshape", self.rows(count), [0, 0, count, DEPTH])
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def vector(self, *sizes):
        parts = (self.op("Unsqueeze", size, [0]) if isinstance(size, str) else [size] for size in sizes)
        return self.op("Concat", *parts, axis=0)

    def cut(self, x, start, stop, axis=-1, step=1):
        return self.op("Slice", x, self.vector(start), self.vector(stop), [axis], [step])

    def tables(self, pairs):
        """Cosines and sines by position."""
        angles = np.float32(np.arange(32)[:, None] * 0.7 ** np.arange(pairs))
        return np.cos(angles), np.sin(angles)

    def written_out(self, masked, rotated=lambda net, x: x):
        """Attention with grouped queries. `masked` takes the scores."""
        q, k, v = rotated(self, self.heads(HEADS)), rotated(self, self.heads(SHARED)), self.heads(SHARED)

        def repeated(name, new):
            present = self.out(
                "Concat", self.as_read(self.cache(name)), new, axis=-2, outputs=[f"present.{name}"]
            )
            copies = self.op("Expand", self.op("Unsqueeze", present, [2]), [HEADS // SHARED, 1, 1])
            return self.op("Reshape", copies, self.vector(self.batch, HEADS, self.total, DEPTH))

        keys = self.op("Transpose", repeated("key", k), perm=[0, 1, 3, 2])
        weights = self.op("Softmax", masked(self, self.op("Mul", self.op("MatMul", q, keys), 0.25)))
        weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        weights = self.as_read(weights)
        y = self.op("Transpose", self.op("MatMul", weights, repeated("value", v)), perm=[0, 2, 1, 3])
        self.out("Reshape", y, [0, 0, -1], outputs=["y"])
        return self

    def imported(self):
        return self.load(dims={"new": "1..5", "past": "0..9"}, state={"past.*": "present.*"})

    def runs(self, counts=(4, 1, 4, 5), hidden=(2,)):
        """Each run's inputs with ONNX Runtime's outputs. The last sample's keys at `hidden` are masked."""
        model, caches, past = self.model().SerializeToString(), self.caches, 0
        for count in counts:
            mask = np.ones((self.batch, past + count), np.int64)
            mask[-1, list(hidden)] = 0
            positions = np.tile(np.arange(past, past + count), (self.batch, 1))
            given = {"x": self.normal(self.batch, count, HEADS * DEPTH), "mask": mask, "positions": positions}
            outputs = onnx_runtime(model, given | caches)
            caches, past = (
                {name: outputs.pop(name.replace("past", "present")) for name in caches},
                past + count,
            )
            yield given, outputs

    def checked(self, tolerance=2e-5, **runs):
        """The graph that targets get, once it has given ONNX Runtime's results."""
        graph = prepare(self.imported().graph)
        interpreter = Interpreter(graph)
        for given, expected in self.runs(**runs):
            assert_matches(interpreter.run_at_true_sizes(given), expected, tolerance)
        return graph


def attention_of(graph):
    (node,) = (node for node in graph.nodes if isinstance(node.op, ops.Attention))
    return node


def titles(graph):
    return collections.Counter(node.op.title for node in graph.nodes)


def transposed(graph):
    """What is transposed, apart from the small bias."""
    attention = attention_of(graph)
    moved = {node.output for node in graph.nodes if isinstance(node.op, ops.Transpose)}
    return moved - set(attention.op.biases(attention.inputs))


def assert_lean(graph, window=None, rotaries=0, appends=2):
    """Causal attention on caches as they lie, with no copy, and no tensor of queries by keys."""
    attention, counts = attention_of(graph), titles(graph)
    assert (attention.op.causal, attention.op.window) == (True, window)
    assert (counts["Append"], counts["Rotary"]) == (appends, rotaries)
    assert not {"MatMul", "Softmax", "Scatter"} & set(counts) and not transposed(graph)
    queries, keys = attention.output.shape[1], attention.inputs[1].shape[-2]
    assert not [node for node in graph.nodes if {queries, keys} <= set(node.output.shape)]
