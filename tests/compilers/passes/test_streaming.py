"""Streamed models against the runtimes' results for whole windows."""

from types import SimpleNamespace

import numpy as np
import pytest

import edgesmith
from edgesmith.api import prepare
from edgesmith.bundle import signals
from edgesmith.errors import DataError, OptionError, UnsupportedError
from edgesmith.ir.interpreter import Interpreter
from edgesmith.options import CompileOptions
from edgesmith.report.graph import port_info
from tests.support import tflite_builder
from tests.support.oracles import assert_matches, litert, onnx_runtime
from tests.support.streaming import Signal, check_stream, normal_signal

WINDOW = 96


def layer(net, x, c):
    """One of the ways in which exporters write a causal layer."""
    size, gap, stride = (int(net.random.integers(*each)) for each in ((1, 4), (1, 4), (1, 3)))
    reach = (size - 1) * gap

    def gated():
        a, b = net.op("Split", net.causal(x, c, 2 * c, size, 3 * gap), outputs=2, axis=1)
        return net.op("Add", x, net.op("Mul", net.op("Tanh", a), net.op("Sigmoid", b)))

    def norm():
        rows = net.op("LayerNormalization", net.op("Transpose", x, perm=[0, 2, 1]), net.normal(c))
        return net.op("Transpose", net.op("MatMul", rows, net.normal(c, c) / c), perm=[0, 2, 1])

    def padded(value):
        return net.op("Pad", x, [0, 0, reach + 1, 0, 0, 0], value)

    forms = [
        gated,
        norm,
        lambda: net.causal(x, c, c, size, gap, stride=stride),
        lambda: net.causal(x, c, c, size, gap, groups=c),
        lambda: net.conv(x, c, c, size, gap, stride),
        lambda: net.conv(net.op("Sigmoid", padded(0.5)), c, c, size, gap, stride),
        lambda: net.conv(net.op("Concat", net.normal(1, c, 1).repeat(3, 2), x, axis=2), c, c, size),
        lambda: net.op("Add", x, net.cut(net.conv(x, c, c, 2, gap, pads=(gap, gap)), 0, -gap)),
        lambda: net.op("Add", net.cut(x, reach), net.conv(x, c, c, size, gap)),
        lambda: net.op("MaxPool", x, kernel_shape=[size + 1], strides=[stride], pads=[size, 0]),
        lambda: net.op("AveragePool", x, kernel_shape=[size], strides=[stride]),
        lambda: net.op("AveragePool", x, kernel_shape=[3], pads=[2, 0], count_include_pad=1),
        lambda: net.cut(x, gap, step=stride),
        lambda: net.op("Resize", x, "", [1.0, 1.0, 2.0], mode="nearest"),
        lambda: net.cut(net.op("ConvTranspose", x, net.normal(c, c, 4) / c, strides=[2]), 0, -2),
    ]
    return forms[net.random.integers(len(forms))]()


def head(net, x, c):
    forms = [
        lambda: x,
        lambda: x,
        lambda: net.op("GlobalAveragePool", x),
        lambda: net.op("ReduceMax", x, axes=[2]),
        lambda: net.op("Gather", x, -1, axis=2),
        lambda: net.op("ReduceSum", net.op("Mul", x, net.op("Softmax", net.conv(x, c, 1), axis=2)), [2]),
    ]
    return forms[net.random.integers(len(forms))]()


def interpreted(path, **options):
    """What `check_stream` needs of a bundle."""
    graph = prepare(path, CompileOptions.parse(options)).graph
    inputs, outputs = ([port_info(port, 0) for port in side] for side in (graph.inputs, graph.outputs))
    interpreter = Interpreter(graph)

    def run(feed):
        calls = signals.as_calls(inputs, feed)
        results = [
            interpreter.run(dict(zip(calls, x, strict=True))) for x in zip(*calls.values(), strict=True)
        ]
        return signals.joined(outputs, {name: np.stack([x[name] for x in results]) for name in results[0]})

    report = SimpleNamespace(inputs=inputs, outputs=outputs)
    return SimpleNamespace(graph=graph, report=report, reset=interpreter.reset, run=run)


def check_onnx(bundle, path):
    check_stream(bundle, lambda feed: onnx_runtime(path, feed), normal_signal, 1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_random_causal_models(tmp_path, seed):
    net, c = Signal(tmp_path), (4, 16)[seed % 2]
    net.random = np.random.default_rng(seed)
    x = net.conv(net.input(1, 3, WINDOW + seed % 5), 3, c)
    for _ in range(3):
        x = layer(net, x, c)
    path = net.saved(*dict.fromkeys(head(net, x, c) for _ in range(1 + (seed % 3 == 0))))
    check_onnx(interpreted(path, stream=2, stream_frames=(None, 8, 24)[seed // 20]), path)


def tcn(net, gaps=(1, 2, 8, 32), c=16):
    """A valid layer first, so that the padded ones must mask its warm-up."""
    x = net.conv(net.input(1, 3, WINDOW), 3, c, 3)
    for gap in gaps:
        x = net.op("Add", x, net.op("Relu", net.causal(x, c, c, 3, gap)))
    return x


@pytest.mark.parametrize(
    "options",
    [
        {"target": "cpu"},
        {"target": "cpu", "optimize": False, "stream_frames": 4},
        {"target": "cpu", "hardware": "cortex-m4"},
        {"target": "dsp"},
        {"target": "opencl"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_rings_as_generated_code(tmp_path, options):
    net = Signal(tmp_path)
    x = tcn(net)
    path = net.saved(x, net.op("GlobalMaxPool", x))
    check_onnx(edgesmith.compile(path, stream=-1, **options), path)


def test_a_call_does_its_share_and_copies_no_long_history(tmp_path):
    def instructions(gaps, **options):
        net = Signal(tmp_path)
        bundle = edgesmith.compile(net.saved(tcn(net, gaps)), hardware="cortex-m4", **options)
        return bundle.measure(bundle.seeded_inputs(), 1).report.counters["instructions"], bundle.report.macs

    whole, near, far = (
        instructions((4, 8)),
        instructions((4, 8), stream=2),
        instructions((400, 800), stream=2),
    )
    assert near[1] == whole[1] / (WINDOW - 2)
    assert near[0] < 2 * whole[0] / WINDOW
    assert far[0] < 1.02 * near[0]


def test_two_dimensions_with_a_flattening_head(tmp_path):
    net = Signal(tmp_path)
    x = net.op("Conv", net.input(1, 1, 12, 49), net.normal(4, 1, 3, 5), strides=[1, 2], pads=[1, 0, 1, 0])
    x = net.op(
        "MaxPool", net.op("Conv", x, net.normal(4, 1, 3, 3), group=4), kernel_shape=[2, 2], strides=[2, 2]
    )
    path = net.saved(net.op("Gemm", net.op("Flatten", x), net.normal(200, 3)))
    bundle = interpreted(path, stream=3)
    frames = bundle.report.outputs[0].frames
    assert (bundle.report.inputs[0].frames.count, frames.delay, frames.lag, frames.slides) == (4, 12, 0, True)
    check_onnx(bundle, path)


@pytest.mark.parametrize("pool", ["GlobalAveragePool", "GlobalMaxPool", "ReduceSum"])
def test_a_pooling_head_keeps_one_value_a_channel_and_frame(tmp_path, pool):
    net = Signal(tmp_path)
    x = net.op("Conv", net.input(1, 1, 49, 12), net.normal(16, 1, 5, 3), strides=[2, 1])
    path = net.saved(net.op(pool, x, *[[2, 3]] * (pool == "ReduceSum")))
    bundle = interpreted(path, stream=2)
    check_onnx(bundle, path)
    assert max(state.current.size for state in bundle.graph.states) == 23 * 16


@pytest.mark.parametrize("frames", [None, 6])
@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers_carry_their_state(tmp_path, kind, gates, frames):
    net = Signal(tmp_path)
    steps = net.op("Transpose", net.conv(net.input(1, 3, 41), 3, 4, 5, stride=2), perm=[2, 0, 1])
    weights = net.normal(1, gates * 5, 4), net.normal(1, gates * 5, 5) / 3, net.normal(1, gates * 10)
    every, last = net.op(kind, steps, *weights, "", net.normal(1, 1, 5), hidden_size=5, outputs=2)
    for outputs in ([every], [last], [every, last]):
        path = net.saved(*outputs)
        check_onnx(interpreted(path, stream=2, stream_frames=frames), path)


def test_a_recurrent_layer_that_cannot_stream_says_why(tmp_path):
    def refusal(*start, **attributes):
        steps = net.op("Transpose", net.input(1, 4, 20), perm=[2, 0, 1])
        y = net.op(
            "RNN", steps, net.normal(1, 5, 4), net.normal(1, 5, 5), *start, hidden_size=5, **attributes
        )
        with pytest.raises(UnsupportedError) as error:
            interpreted(net.saved(y), stream=2)
        return str(error.value)

    net = Signal(tmp_path)
    assert "from the last frame to the first" in refusal(direction="reverse")
    net = Signal(tmp_path)
    assert "--state" in refusal("", "", net.input(1, 1, 5))


@pytest.mark.parametrize(("name", "axis"), [("time", "time"), ("time", 2), (None, -1)])
def test_the_axis_may_stay_free_unless_a_head_needs_the_window(tmp_path, name, axis):
    net = Signal(tmp_path)
    x = net.causal(net.input(1, 4, 20, declared=[1, 4, name]), 4, 4, 3, 2)
    bundle = interpreted(net.saved(x), stream=axis)
    assert_matches(bundle.run(net.feed), net.expected(), 1e-5)
    for path, stream in ((net.path, 1), (net.saved(net.op("GlobalMaxPool", x)), axis)):
        with pytest.raises(OptionError, match="Pin"):
            interpreted(path, stream=stream)


def test_several_inputs_by_the_axis_name(tmp_path):
    net = Signal(tmp_path)
    a, b = net.input(1, 4, 20, declared=[1, 4, "time"]), net.input(1, 20, 4, declared=[1, "time", 4])
    x = net.op("Pad", net.op("Mul", a, net.op("Transpose", b, perm=[0, 2, 1])), [0, 0, 2, 0, 0, 0])
    path = net.saved(net.conv(net.op("Add", x, net.input(1, 4, 1)), 4, 2, 3))
    check_onnx(interpreted(path, stream="time", dims={"time": 20}), path)


@pytest.mark.parametrize("frames", [None, 32])
def test_framing_before_a_padded_layer(tmp_path, frames):
    net = Signal(tmp_path)
    spectrum = net.op("STFT", net.input(1, 200, 1), 8, np.hanning(32).astype(np.float32))
    power = net.op("Transpose", net.op("ReduceSumSquare", spectrum, axes=[3], keepdims=0), perm=[0, 2, 1])
    path = net.saved(net.causal(net.op("Log", power), 17, 4, 3, 2))
    bundle = interpreted(path, stream=1, stream_frames=frames)
    assert bundle.report.inputs[0].frames.count == (frames or 8)
    check_onnx(bundle, path)


def int8_tflite(folder):
    net = tflite_builder.Net()

    def conv(x, into, size, gap, quant, stride=1):
        weights = net.random((16, size, 1, into), "int8", (np.linspace(0.002, 0.004, 16), 0, 0))
        bias = net.constant(
            net.rng.integers(-500, 500, 16), "int32", (x.quant[0] * np.linspace(0.002, 0.004, 16), 0)
        )
        options = {"stride_h": stride, "stride_w": 1, "dilation_h_factor": gap, "dilation_w_factor": 1}
        return net.op("CONV_2D", x, weights, bias, quant=quant, padding=tflite_builder.VALID, **options)

    x = conv(net.input((1, 64, 1, 8), "int8", (0.05, 11)), 8, 3, 1, (0.1, -20), stride=2)
    for gap in (1, 8):
        padded = net.op("PAD", x, net.ints([[0, 0], [2 * gap, 0], [0, 0], [0, 0]]))
        x = net.op(
            "ADD", x, conv(padded, 16, 3, gap, (0.12, 7)), quant=(0.1, 30), fused_activation_function=0
        )
    return net.finish(x, net.op("MEAN", x, net.ints([1, 2]), quant=(0.03, -4), keep_dims=False)).save(folder)


@pytest.mark.parametrize(
    "options",
    [{"target": "cpu"}, {"target": "dsp", "stream_frames": 8}, {"target": "tta", "partitioner": "greedy"}],
    ids=lambda options: options["target"],
)
def test_int8_tflite_bit_for_bit(tmp_path, options):
    path = int8_tflite(tmp_path)
    bundle = edgesmith.compile(path, stream=1, **options)
    random = np.random.default_rng(0)
    check_stream(
        bundle, lambda feed: litert(path, feed), lambda _, shape: random.integers(-128, 128, shape, np.int8)
    )


def test_quantising_calibrates_on_whole_windows(tmp_path):
    net = Signal(tmp_path)
    options = {"quantize": "int8", "calibration": {"x0": net.normal(8, 1, 3, WINDOW)}}
    path = net.saved(tcn(net))
    whole, streamed = edgesmith.compile(path, **options), edgesmith.compile(path, stream=2, **options)
    check_stream(streamed, whole.run, normal_signal, tolerance=0)
    assert streamed.report.memory.weights_bytes < 1.2 * whole.report.memory.weights_bytes


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n, x: n.causal(n.conv(x, 4, 4, 3, pads=(1, 1)), 4, 4, 3), 'Conv "Conv1": it looks ahead'),
        (lambda n, x: n.op("GlobalMaxPool", n.conv(x, 4, 4, 3, pads=(1, 1))), "it looks ahead"),
        (lambda n, x: n.cut(n.conv(x, 4, 4, 3, pads=(2, 2)), 0, -1), "it looks ahead"),
        (lambda n, x: n.op("InstanceNormalization", x, n.normal(4), n.normal(4)), "all of the window"),
        (lambda n, x: n.op("Mul", x, n.op("GlobalMaxPool", x)), '"Mul2": it needs a result of the whole'),
        (lambda n, x: n.op("Add", x, n.normal(4, 20)), "differs from frame to frame"),
        (lambda n, x: n.cut(x, -1, -100, -1), "all of the window"),
        (lambda n, x: n.conv(n.op("Pad", x, [0, 0, 2, 0, 0, 0], mode="reflect"), 4, 4, 3), "fixed places"),
        (lambda n, x: n.op("AveragePool", x, kernel_shape=[3], pads=[2, 0]), "divisor"),
    ],
)
def test_what_is_not_causal_is_refused(tmp_path, build, message):
    net = Signal(tmp_path)
    with pytest.raises(UnsupportedError, match=message):
        interpreted(net.saved(build(net, net.conv(net.input(1, 4, 20), 4, 4))), stream=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stream": 3}, "no axis of any input"),
        ({"stream": "time"}, "no input has such a dimension"),
        ({"stream": 0}, "several frames"),
        ({"stream": 1}, "needs the whole window"),
        ({"stream": 2, "stream_frames": 3}, "a multiple of 2"),
        ({"stream": 2, "stream_frames": 22}, "has 20 frames"),
        ({"stream_frames": 2}, "no effect without --stream"),
    ],
)
def test_bad_options(tmp_path, options, message):
    net = Signal(tmp_path)
    path = net.saved(net.conv(net.input(1, 4, 20), 4, 4, 3, stride=2))
    with pytest.raises((OptionError, UnsupportedError), match=message):
        interpreted(path, **options)


def test_calls_one_by_one_and_the_header(tmp_path):
    net = Signal(tmp_path)
    path = net.saved(net.conv(net.input(1, 4, 20), 4, 4, 5, stride=2))
    bundle, signal = edgesmith.compile(path, stream=2), net.feed["x0"]
    calls = [next(iter(bundle.run({"x0": x}).values())) for x in np.split(signal, 10, axis=2)]
    np.testing.assert_allclose(np.concatenate(calls[2:], 2), *net.expected().values(), atol=1e-5)
    header = bundle.build.files["model_net.h"].decode()
    assert "#define MODEL_INPUT0_FRAMES 2" in header
    assert "#define MODEL_OUTPUT0_DELAY 2" in header
    with pytest.raises(DataError, match="a multiple of 2"):
        bundle.run({"x0": signal[..., :5]})
    with pytest.raises(DataError, match="without --stream"):
        edgesmith.evaluate(bundle, {"x": signal, "y": np.zeros(1, int)})
