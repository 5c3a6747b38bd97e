"""Quantised loops, branches and recurrent cells, against ONNX Runtime's float results."""

import numpy as np
import pytest

import edgesmith
from edgesmith.api import prepare
from edgesmith.errors import UnsupportedError
from edgesmith.ir import Builder, Port, Quant, Requant, Rounding, State, Tensor, ops
from edgesmith.ir.interpreter import Interpreter, interpret
from edgesmith.ir.ops.quant_tanh import GREATEST, LEAST
from edgesmith.options import CompileOptions
from edgesmith.quantize.cells.fixed_point import FixedPoint
from edgesmith.quantize.running import decode, encode
from tests.support import region_models
from tests.support.layers import Layers, check
from tests.support.oracles import assert_matches, onnx_runtime
from tests.support.recurrent_models import classifier, decibels, samples, stateful


def quantised(model, calibration, dtype="int8", **options):
    prepared = prepare(model, CompileOptions(quantize=dtype, **options), calibration)
    return prepared.graph, prepared.quantisation


def run(graph, data, keeps_state=False):
    """The first output, for each sample."""
    interpreter, port, results = Interpreter(graph), graph.outputs[0], []
    for sample in zip(*data.values(), strict=True):
        held = {x.name: encode(x, np.asarray(value)) for x, value in zip(graph.inputs, sample, strict=True)}
        results.append(
            decode(port, (interpreter.run(held) if keeps_state else interpret(graph, held))[port.name])
        )
    return np.stack(results)


def has_floats(graph):
    return any(x.is_float for node in ops.all_nodes(graph) for x in (*node.inputs, *node.outputs))


PEEPHOLES = ("", "", "", np.linspace(-0.5, 0.5, 36, dtype=np.float32).reshape(1, -1))
LAYERS = {
    "lstm": ("LSTM", 3, {}),
    "wide lstm": ("LSTM", 20, {}),
    "quiet lstm": ("LSTM", 3, {"gain": 0.1}),
    "stacked bidirectional lstm": ("LSTM", 3, {"layers": 2, "direction": "bidirectional"}),
    "peepholes and clip": ("LSTM", 3, {"rest": PEEPHOLES, "clip": 1.5}),
    "coupled": ("LSTM", 3, {"input_forget": 1, "batch": 2}),
    "other functions": ("LSTM", 3, {"activations": ["HardSigmoid", "Softsign", "Tanh"]}),
    "gru": ("GRU", 3, {}),
    "gru that resets first": ("GRU", 20, {"linear_before_reset": 0, "direction": "reverse"}),
    "rnn": ("RNN", 3, {"gain": 1}),
    "rectified rnn": ("RNN", 3, {"gain": 1, "activations": ["Relu"]}),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, "int8") for name in LAYERS), ("lstm", "int16"), ("gru", "int16")]
)
def test_a_layer_is_an_integer_loop(tmp_path, name, dtype):
    kind, features, attributes = LAYERS[name]
    net = classifier(tmp_path, kind, features, 12, 10, **attributes)
    graph, report = quantised(net.load(), samples(net, 12), dtype)
    assert not has_floats(graph) and not report.float_macs
    assert any(isinstance(node.op, ops.While) for node in graph.nodes)
    data = samples(net, 12)
    least = {"int8": 27 if "rectified" in name else 32, "int16": 42}[dtype]
    assert decibels(run(graph, data), onnx_runtime(net.path, data)["y"]) > least


def test_sequences_of_several_lengths(tmp_path):
    net = classifier(tmp_path, "LSTM", 3, 12, 10, batch=2, rest=[np.array([4, 10], np.int32)])
    data = samples(net, 8)
    graph, _ = quantised(net.load(), data)
    assert not has_floats(graph)
    assert decibels(run(graph, data), onnx_runtime(net.path, data)["y"]) > 32


@pytest.mark.parametrize(("kind", "steps"), [("LSTM", 1), ("GRU", 1), ("LSTM", 5)])
def test_state_is_int16_and_errors_do_not_grow(tmp_path, kind, steps):
    net, state = stateful(tmp_path, kind, 5, 12, steps)
    data = samples(net, 400 // steps)
    graph, _ = quantised(net.load(state=state), {"x": data["x"][300 // steps :]})
    assert {each.current.dtype for each in graph.states} == {np.dtype(np.int16)} and not has_floats(graph)
    whole, _ = stateful(tmp_path, kind, 5, 12, 400)
    whole.feed["x"] = data["x"].reshape(400, 1, 5)
    weights = {each.name: each for each in net.weights}
    whole.weights = [weights[each.name] for each in whole.weights]
    expected = whole.expected()["y"].reshape(400, 4)
    assert decibels(run(graph, data, keeps_state=True).reshape(400, 4)[300:], expected[300:]) > 32


def test_the_report_has_the_layers_inside_a_loop(tmp_path):
    net = classifier(tmp_path, "LSTM", 3, 12, 10)
    _, report = quantised(net.load(), samples(net, 4))
    inside = [layer for layer in report.layers if layer.name == "LSTM0"]
    assert {"Dense", "While"} <= {layer.op for layer in inside}
    assert all(layer.snr_db > 35 and layer.cumulative_snr_db > 30 for layer in inside)
    graph, report = quantised(net.load(), samples(net, 4), keep_float=["LSTM0"])
    assert report.float_macs == graph.macs - 12 * 4


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", ["cell", "refinement", "nested"])
def test_any_region(name, dtype):
    model = region_models.SMALL[name](0)
    each = [region_models.inputs_for(model, 1 + seed % 4, seed) for seed in range(8)]
    data = {key: np.stack([sample[key] for sample in each]) for key in each[0]}
    graph, report = quantised(model, data, dtype)
    assert not report.float_macs
    expected = np.stack([interpret(model.graph, sample)["out0"] for sample in each])
    assert decibels(run(graph, data), expected) > {"int8": 25, "int16": 38}[dtype]


def test_a_branch_that_never_ran_stays_float():
    b = Layers(0, "float32")
    x = b.feed(1, 16)
    is_loud = b.binary("lt", 10, b.reduce("max", x, [0, 1], keep=False))
    model = b.model(*region_models.branch(b, is_loud, lambda: [b.dense(x, 8)], lambda: [b.dense(x, 8)]))
    name = model.graph.inputs[0].name
    quiet = np.random.default_rng(0).standard_normal((8, 1, 16), np.float32)
    graph, _ = quantised(model, {name: quiet})
    (node,) = (node for node in graph.nodes if isinstance(node.op, ops.If))
    assert [[n.output.is_float for n in each.nodes if n.macs] for each in node.op.regions] == [
        [True],
        [False],
    ]
    assert any("no calibration sample ran it" in note for note in graph.notes)
    loud = {name: 100 * quiet[0]}
    assert_matches(interpret(graph, loud), interpret(model.graph, loud))


BUILDS = [
    {"target": "cpu"},
    {"target": "cpu", "optimize": False},
    {"target": "cpu", "hardware": "cortex-m4"},
    {"target": "dsp"},
    {"target": "opencl"},
]


@pytest.mark.parametrize("options", BUILDS, ids=lambda options: "-".join(map(str, options.values())))
def test_targets_give_the_interpreter_s_bits(tmp_path, options):
    net = classifier(tmp_path, "LSTM", 3, 20, 6, layers=2)
    data = samples(net, 3)
    graph, _ = quantised(net.load(), data)
    bundle = edgesmith.compile(net.load(), quantize="int8", calibration=data, **options)
    np.testing.assert_array_equal(bundle.run(data)["y"], run(graph, data))


def test_flash_does_not_grow_with_the_steps_and_is_less_than_in_float(tmp_path):
    def flash(steps, **options):
        net = classifier(tmp_path, "GRU", 3, 16, steps)
        data = {"calibration": samples(net, 1)} if options else {}
        memory = edgesmith.compile(net.load(), hardware="cortex-m4", **data, **options).report.memory
        return memory.weights_bytes + memory.code_bytes

    assert flash(1024, quantize="int8") - 100 < flash(128, quantize="int8") < flash(128)


def test_a_loadable_model_has_its_steps_written_out(tmp_path):
    net = classifier(tmp_path, "LSTM", 3, 8, 3)
    data = samples(net, 8)
    bundle = edgesmith.compile(net.load(), "dsp", loadable=True, quantize="int8", calibration=data)
    assert decibels(bundle.run(data)["y"], onnx_runtime(net.path, data)["y"]) > 25
    with pytest.raises(UnsupportedError, match=r"depends on the data.*Leave out --loadable"):
        edgesmith.compile(region_models.refinement(0), "dsp", loadable=True)


def test_quant_tanh():
    b = Builder()
    arguments = np.arange(2 * LEAST, 2 * GREATEST + 2, dtype=np.int32)
    y = b.add(ops.QuantTanh(), b.input("x", arguments.shape, np.int32))
    model = edgesmith.Model("tanh", "ir", b.finish([Port.of("y", y)]))
    results = check(model, {"x": arguments}).run({"x": arguments})["y"]
    np.testing.assert_allclose(results / 2**14, np.tanh((arguments + 0.5) / 2**7), rtol=0, atol=0.0012)
    assert (results[0], results[-1]) == (-(2**14), 2**14)


@pytest.mark.parametrize("seed", range(40))
def test_fixed_point_arithmetic_never_overflows(seed):
    """Random expressions of extreme values, at any scales."""
    random, b = np.random.default_rng(seed), Builder()
    arithmetic = FixedPoint(b)

    def expression(depth):
        if not depth:
            steps, places = random.choice([-32768, 32767, 0, 1, 12345], 32), int(random.integers(-2, 22))
            real = np.ldexp(steps, -places)
            if random.random() < 0.3:
                return arithmetic.constant(real), real
            return arithmetic.widened(b.constant(steps, np.int16, quant=Quant.of(2.0**-places))), real
        (a, left), (c, right) = expression(depth - 1), expression(random.integers(depth))
        return [
            lambda: (arithmetic.product(a, c), left * right),
            lambda: (arithmetic.total(a, c), left + right),
            lambda: (arithmetic.total(a, c, subtract=True), left - right),
        ][random.integers(3)]()

    result, expected = expression(3)
    reach = np.ldexp(result.peak, -result.places)
    assert np.abs(result.x.value).max() <= result.peak < 2**31
    np.testing.assert_allclose(np.ldexp(result.x.value, -result.places), expected, rtol=0, atol=reach / 2**11)
    real = np.ldexp(result.x.value.astype(float), -result.places)
    for places in (2, 12, 24):
        wanted = np.clip(np.ldexp(real, places), -32768, 32767)
        np.testing.assert_allclose(arithmetic.stored(result, places).value, wanted, rtol=0, atol=0.5)
    np.testing.assert_allclose(arithmetic.tanh(result).x.value / 2**14, np.tanh(real), rtol=0, atol=0.006)


@pytest.mark.parametrize("hardware", ["cortex-m4", "native"])
def test_a_cell_s_products_at_any_size_and_value(hardware):
    b = Layers(0, "int8")
    unit, outputs = Quant.of(2.0**-12), []
    for at, (depth, channels, exponent) in enumerate([(1, 4, -2), (19, 8, -7), (50, 4, -9), (203, 12, -12)]):
        x, addend = (
            b.input(f"{name}{at}", (1, size), np.int16, unit)
            for name, size in (("x", depth), ("a", channels))
        )
        mantissas = tuple((b.random.integers(2**24, 2**31, channels) | 1).tolist())
        op = ops.Dense(Requant(mantissas, (exponent,) * channels, Rounding.AWAY, 0, -32768, 32767))
        weights = b.constant(b.random.integers(-128, 128, (channels, depth)), np.int8)
        y = b.add(
            op, x, weights, b.constant(b.random.integers(-(2**24), 2**24, channels), np.int32), quant=unit
        )
        outputs.append(b.add(ops.QuantAdd.plain(-32768, 32767), addend, y, quant=unit) if at % 2 else y)
    steps = check(b.model(*outputs), hardware=hardware).report.steps
    assert hardware == "native" or [step.kernel for step in steps] == ["smlad int16 gemv"] * 4


def test_a_state_that_packs_a_large_cell_keeps_its_small_parts():
    b = Layers(0, "float32")
    x, packed = b.feed(1, 8), Tensor("state", (2, 8), np.dtype(np.float32))
    output, cell = (b.slice(packed, {0: slice(at, at + 1)}) for at in range(2))
    gate = b.unary("sigmoid", b.dense(b.concat([output, x], 1), 8))
    cell = b.binary("add", cell, gate)
    output = b.binary("mul", gate, b.unary("tanh", cell))
    b.states.append(State(packed, b.concat([output, cell], 0), np.full((2, 8), [[0], [3000]], np.float32)))
    model = b.model(output)
    data = {model.graph.inputs[0].name: np.random.default_rng(0).standard_normal((20, 1, 8), np.float32)}
    graph, _ = quantised(model, data)
    assert graph.states[0].current.is_float
    assert decibels(run(graph, data, keeps_state=True), run(model.graph, data, keeps_state=True)) > 40
