"""Models with ranged inputs, and their check against ONNX Runtime at many sizes."""

import numpy as np
import onnxruntime

from edgesmith.ir.interpreter import Interpreter
from edgesmith.passes import prepare
from edgesmith.runtime.session.ranged import Arena
from tests.support.oracles import assert_matches


def poison_arenas(monkeypatch):
    """Before each run in this process, all but the state becomes NaN, or else huge numbers and indices."""
    run, runs = Arena.run, []

    def poisoned(arena, *arguments):
        runs.append(None)
        arena.memory[len(arena.state) :] = 0xFF if len(runs) % 2 else 0x7F
        return run(arena, *arguments)

    monkeypatch.setattr(Arena, "run", poisoned)


def feed_at(net, sizes, random):
    """Random arrays for the net's inputs, with these sizes of their named axes."""
    feed = {}
    for declared in net.inputs:
        shape = [sizes.get(axis.dim_param, axis.dim_value) for axis in declared.type.tensor_type.shape.dim]
        like = net.feed[declared.name]
        is_float = like.dtype.kind == "f"
        values = random.standard_normal(shape) if is_float else random.integers(0, like.max() + 1, shape)
        feed[declared.name] = values.astype(like.dtype)
    return feed


def interpreter_of(model):
    """Runs the graph that targets get."""
    return Interpreter(prepare(model.graph)).run_at_true_sizes


def check_sizes(net, runners, sizes, tolerance=1e-4):
    """Each runner is called twice, so that a bundle meets both kinds of poison."""
    session = onnxruntime.InferenceSession(net.model().SerializeToString())
    random = np.random.default_rng(1)
    for each in sizes:
        feed = feed_at(net, each, random)
        expected = dict(zip(net.outputs, session.run(net.outputs, feed), strict=True))
        for run in runners * 2:
            try:
                assert_matches(run(feed), expected, tolerance)
            except AssertionError as error:
                raise AssertionError(f"at {each}: {error}") from None


def signal_windows(net):
    x = net.input(1, 4, 2, declared=[1, 4, "time"])
    weights, deep = net.normal(8, 4, 3), net.normal(4, 1, 5)
    net.out("Relu", net.op("Conv", x, weights, net.normal(8), pads=[1, 1]))
    net.out("Conv", net.op("Conv", x, weights, strides=[2]), net.normal(4, 8, 1))
    net.out("Conv", x, deep, group=4, dilations=[2], pads=[8, 0])
    for padding in ("SAME_UPPER", "SAME_LOWER"):
        net.out("Conv", x, weights, strides=[2], auto_pad=padding)
        net.out("MaxPool", x, kernel_shape=[4], strides=[3], auto_pad=padding)
    for ceil_mode in (0, 1):
        window = {"kernel_shape": [3], "strides": [2], "ceil_mode": ceil_mode}
        net.out("MaxPool", x, **window)
        net.out("AveragePool", x, **window, pads=[1, 1])
        net.out("AveragePool", x, **window, pads=[1, 1], count_include_pad=1)
    net.out("ConvTranspose", x, net.normal(4, 2, 4), strides=[2], pads=[1, 1])
    net.out("InstanceNormalization", x, net.normal(4), net.normal(4))
    net.out("BatchNormalization", x, net.normal(4), net.normal(4), net.normal(4), np.abs(net.normal(4)))
    net.out("GlobalAveragePool", x)
    net.out("GlobalMaxPool", x)
    net.out("Pad", x, [0, 0, 2, 0, 0, 2], mode="reflect")
    net.out("Softmax", x, axis=2)
    net.out("STFT", net.op("ReduceSum", x, [1], keepdims=0), np.int64(2), "", np.int64(4))


def recurrences(net):
    x = net.input(2, 1, 4, declared=["time", 1, 4])
    for kind, gates, outputs in (("LSTM", 4, 3), ("GRU", 3, 2)):
        weights = net.normal(2, gates * 5, 4), net.normal(2, gates * 5, 5) / 2
        net.out(kind, x, *weights, outputs=outputs, hidden_size=5, direction="bidirectional")
    net.out("RNN", x, net.normal(1, 5, 4), net.normal(1, 5, 5) / 2, outputs=2, hidden_size=5)


def image_windows(net):
    x = net.input(1, 16, 2, 2, declared=[1, 16, "height", "width"])
    y = net.op("Relu", net.op("Conv", x, net.normal(32, 16, 3, 3) / 12, pads=[1] * 4))
    y = net.op("Add", y, net.op("Conv", y, net.normal(32, 32, 3, 3) / 17, pads=[1] * 4))
    y = net.out("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])
    net.out("Gemm", net.op("Flatten", net.op("GlobalAveragePool", y)), net.normal(32, 3))
    net.out("Conv", x, net.normal(16, 1, 3, 3), group=16, strides=[2, 2], auto_pad="SAME_UPPER")
    net.out("Resize", y, "", [1.0, 1.0, 2.0, 2.0], mode="linear")
    net.out("Resize", y, "", "", net.op("Mul", net.op("Shape", y), [1, 1, 2, 3]))
    net.out("DepthToSpace", y, blocksize=2)


def encoder(net, width=32, heads=2):
    """An embedding, one layer of attention, a masked mean, and a head on the first token."""
    ids = net.input(value=np.array([[0, 19]]), name="input_ids", declared=[1, "tokens"])
    mask = net.input(value=np.array([[1, 1]]), name="attention_mask", declared=[1, "tokens"])
    count = net.op("Gather", net.op("Shape", ids), [1])
    places = net.op("Slice", net.normal(1, 128, width), [0], count, [1])
    x = net.op("Add", net.op("Gather", net.normal(20, width), ids), places)

    def dense(x, outputs=width):
        return net.op("MatMul", x, net.normal(width, outputs) / np.float32(width**0.5))

    def by_head(x, order):
        return net.op("Transpose", net.op("Reshape", dense(x), [1, -1, heads, width // heads]), perm=order)

    kept = net.op("Cast", mask, to=1)
    bias = net.op("Unsqueeze", net.op("Mul", net.op("Sub", 1.0, kept), -4.0), [1, 2])
    scores = net.op("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]))
    weights = net.op("Softmax", net.op("Add", net.op("Div", scores, 4.0), bias), axis=-1)
    mixed = net.op("Transpose", net.op("MatMul", weights, by_head(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = net.op("Add", x, dense(net.op("Reshape", mixed, [1, -1, width])))
    x = net.op("LayerNormalization", x, net.normal(width), net.normal(width))
    net.out("MatMul", net.op("Gather", x, 0, axis=1), net.normal(width, 3), outputs=["scores"])
    net.out("Tanh", dense(x), outputs=["hidden"])
    net.out("ReduceMean", net.op("Mul", x, net.op("Unsqueeze", kept, [2])), axes=[1], outputs=["mean"])


def random_chain(net, random, length):
    """Layers on [1, time, 8], each of which takes and gives such a tensor, at least 3 long."""

    def channels_first(kind, x, *inputs, **attributes):
        y = net.op(kind, net.op("Transpose", x, perm=[0, 2, 1]), *inputs, **attributes)
        return net.op("Transpose", y, perm=[0, 2, 1])

    def attend(x):
        scores = net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))
        return net.op("MatMul", net.op("Softmax", net.op("Tanh", scores), axis=-1), x)

    def padded(x, mode):
        return net.op("Pad", x, [0, 1, 0, 0, 2, 0], mode=mode)

    layers = [
        lambda x: net.op("Add", x, net.op("Tanh", net.op("MatMul", x, net.normal(8, 8) / 3))),
        lambda x: channels_first("Conv", x, net.normal(8, 8, 3) / 5, pads=[1, 1]),
        lambda x: channels_first("Conv", x, net.normal(8, 1, 2), group=8, strides=[2], pads=[2, 2]),
        lambda x: channels_first("MaxPool", x, kernel_shape=[3], pads=[1, 1]),
        lambda x: channels_first("AveragePool", x, kernel_shape=[3], pads=[0, 2]),
        lambda x: net.op("Sub", x, net.op("ReduceMean", x, axes=[1])),
        lambda x: net.op("Mul", x, net.op("Tanh", net.op("Slice", x, [-1], [2**31], [1]))),
        lambda x: net.op("Add", x, net.op("Gather", x, [1], axis=1)),
        lambda x: net.op("Slice", padded(x, "constant"), [2], [-1], [1]),
        lambda x: net.op("Slice", x, [-1], [-(2**31)], [1], [-1]),
        lambda x: padded(x, "reflect"),
        lambda x: net.op("Concat", net.normal(1, 2, 8), x, axis=1),
        lambda x: net.op("Concat", x, net.op("Relu", x), axis=1),
        lambda x: net.op("MatMul", net.op("Reshape", x, [1, -1, 4]), net.normal(4, 8) / 2),
        lambda x: net.op("Tanh", net.op("CumSum", x, 1)),
        lambda x: net.op("Softmax", x, axis=1),
        lambda x: net.op("LayerNormalization", net.op("Add", x, net.normal(8)), net.normal(8)),
        attend,
    ]
    x = net.input(1, 3, 8, declared=[1, "time", 8])
    for at in random.integers(len(layers), size=length):
        x = layers[at](x)
    net.out("Add", x, 1.0)


TIMES = [{"time": size} for size in (4, 5, 6, 7, 48, 49, 97, 119, 120)]
IMAGES = [{"height": h, "width": w} for h, w in [(2, 2), (3, 24), (24, 5), (13, 14), (24, 24)]]
CASES = {
    "signal": (signal_windows, {"time": "4..120"}, TIMES),
    "recurrent": (recurrences, {"time": "1..12"}, [{"time": size} for size in (1, 2, 7, 12)]),
    "image": (image_windows, {"height": "2..24", "width": "2..24"}, IMAGES),
}
