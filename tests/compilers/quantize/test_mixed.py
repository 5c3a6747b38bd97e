"""`auto`: which layers it raises, and that any mix of precisions computes the model."""

import numpy as np
import pytest

import edgesmith
from benchmarks.quantisation_cases import pooled, sentences
from edgesmith.api import prepare
from edgesmith.errors import BudgetError
from edgesmith.ir.interpreter import interpret
from edgesmith.options import CompileOptions
from edgesmith.quantize.mixed import search
from edgesmith.quantize.precisions import Precision
from tests.compilers.quantize import test_detectors, test_graphs, test_loops, test_modern
from tests.support import recurrent_models, region_models
from tests.support.classifiers import snr
from tests.support.onnx_net import Net
from tests.support.oracles import assert_matches, onnx_runtime


def delicate(folder):
    """Its third layer's results lie close to a large bias. The other layers lose little in int8."""
    net = Net(folder, opset=20)

    def layer(x, weights, name):
        return net.op("MatMul", x, np.float32(weights), name=name)

    x = net.op("Relu", layer(net.input(16, 32), net.normal(32, 32) / 4, "first"))
    x = net.op("Relu", layer(x, net.normal(32, 32) / 4, "second"))
    x = net.op("Sin", net.op("Add", layer(x, net.normal(32, 32) / 6, "third"), 100 * net.normal(32)))
    x = net.op("Relu", layer(x, net.normal(32, 64) / 6, "fourth"))
    net.out("Identity", layer(x, net.normal(64, 4) / 8, "last"))
    return net, {"x0": net.normal(12, 16, 32)}, {"x0": net.normal(4, 16, 32)}


@pytest.mark.parametrize(
    ("target", "hardware", "dtype"),
    [
        ("cpu", "cortex-m4", "int16"),
        ("dsp", None, "int16"),
        ("tta", None, "int16"),
        ("nnapi", None, "float32"),
    ],
)
def test_the_delicate_layers_take_the_precision_that_the_target_has(tmp_path, target, hardware, dtype):
    net, calibration, unseen = delicate(tmp_path)
    bundle = edgesmith.compile(
        net.load(), target, hardware=hardware, quantize="auto", calibration=calibration
    )
    report = bundle.report.quantisation
    products = {layer.name: layer.dtype for layer in report.raised if layer.macs}
    assert report.dtype == "mixed" and products["third"] == dtype and "first" not in products
    assert snr(*onnx_runtime(net.path, unseen).values(), *bundle.run(unseen).values()) > 23


def test_int8_stays_int8_however_much_it_loses(tmp_path):
    net, calibration, _ = delicate(tmp_path)
    report = prepare(net.load(), CompileOptions(quantize="int8"), calibration).quantisation
    assert report.dtype == "int8" and not report.raised and report.outputs[0].snr_db < 15


def test_a_missed_budget_names_the_wider_layers_as_a_cause(tmp_path):
    net, calibration, _ = delicate(tmp_path)
    with pytest.raises(BudgetError, match="wider for accuracy") as caught:
        edgesmith.compile(net.load(), quantize="auto", calibration=calibration, ram=100)
    assert caught.value.details["smallest_ram_bytes"] > 100


def test_a_model_that_int8_suits_is_left_in_it(tmp_path):
    model, data, _ = test_modern.built("decoder", tmp_path)
    plain, auto = (test_modern.quantised(model, data, quantize=each) for each in ("int8", "auto"))
    assert test_graphs.kinds(plain) == test_graphs.kinds(auto)
    assert_matches(test_modern.results(auto, data), test_modern.results(plain, data))


@pytest.mark.parametrize("drop", [0.2, 0.002, 1e-7])
def test_an_allowed_drop_is_the_goal(tmp_path, drop):
    net, calibration, _ = delicate(tmp_path)
    options = CompileOptions(
        quantize="auto", metric="cosine", max_accuracy_drop=drop, hardware="cortex-m0plus"
    )
    report = prepare(net.load(), options, calibration).quantisation
    assert report.score.quantised_score.value >= 1 - drop
    assert (report.float_macs > 0) == (drop < 1e-6)


def test_a_large_embedding_table_is_stored_in_bytes(tmp_path):
    net = Net(tmp_path, opset=20)
    tokens = net.random.integers(0, 2000, (8, 1, 12))
    table = net.normal(2000, 32) * np.float32(10 ** net.random.uniform(-2, 0, (2000, 1)))
    rows = net.op("Gather", table, net.input(value=tokens[0]))
    net.out("Identity", test_modern.dense(net, test_modern.norm(net, rows)))
    unseen = {"x0": net.random.integers(0, 2000, (8, 1, 12))}
    for target, quantize, least in [("cpu", "auto", 24), ("dsp", "int16", 35)]:
        bundle = edgesmith.compile(net.load(), target, quantize=quantize, calibration={"x0": tokens})
        assert bundle.report.memory.weights_bytes < 1.25 * table.size
        assert snr(*onnx_runtime(net.path, unseen).values(), *bundle.run(unseen).values()) > least


@pytest.mark.long
def test_minilm_keeps_its_embeddings_in_24_mb():
    case = sentences()
    bundle = edgesmith.compile(case.load(), quantize="auto", calibration=case.calibration)
    unseen = {name: array[:100] for name, array in case.judged.items()}
    (expected,), (actual,) = onnx_runtime(case.model, unseen).values(), bundle.run(unseen).values()
    assert np.sum(pooled(expected, unseen) * pooled(actual, unseen), axis=1).min() > 0.99
    assert bundle.report.memory.weights_bytes < 24e6
    assert bundle.report.quantisation.int8_macs > 0.95 * bundle.report.macs


@pytest.fixture
def any_mix(monkeypatch, seed):
    """The search still ranks its steps, but then each layer takes a random precision."""

    def choose(self):
        assert all(step.cost > 0 for step in self._steps(2))
        random = np.random.default_rng(seed)
        choices = {each: Precision(random.integers(3)) for each in self.layers}
        return search._of_layers(
            {
                each: to
                for each, to in choices.items()
                if to == Precision.FLOAT or (to and each.has_int16_form)
            }
        )

    monkeypatch.setattr(search.PrecisionSearch, "nearest_to_float", choose)


@pytest.mark.parametrize("seed", range(16))
def test_any_mix_in_a_random_graph(any_mix, seed):
    net = test_graphs.Net(seed)
    tensors = [net.image("a"), net.image("b")]
    tensors.append(net.binary("add", *tensors))
    for step in net.random.choice(len(test_graphs.STEPS), 6):
        tensors.append(test_graphs.STEPS[step](net, tensors[-1], tensors[net.random.integers(len(tensors))]))
    data = net.data(4)
    graph, _ = net.quantised(tensors[-1], data=data, quantize="auto", bias_correction=False)
    samples = [{name: array[at] for name, array in data.items()} for at in range(4)]
    assert snr(*(np.stack([test_graphs.run(each, x) for x in samples]) for each in (net.graph, graph))) > 20


@pytest.mark.parametrize(("seed", "name"), list(enumerate(test_modern.NETWORKS)))
def test_any_mix_in_a_modern_network_compiles_to_the_interpreter_s_result(any_mix, seed, name, tmp_path):
    model, data, expected = test_modern.built(name, tmp_path)
    graph = test_modern.quantised(model, data, quantize="auto")
    interpreted = test_modern.results(graph, data)
    assert test_modern.decibels(expected, interpreted) > 25
    bundle = edgesmith.compile(edgesmith.Model("mixed", "ir", graph), ("cpu", "opencl", "dsp")[seed % 3])
    (wanted,), (actual,) = interpreted.values(), bundle.run(data).values()
    # The float layers may round their sums otherwise, which moves a later integer by a step.
    assert np.linalg.norm(actual - wanted) < 0.01 * np.linalg.norm(wanted)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["cell", "refinement", "nested"] * 2)))
def test_any_mix_around_regions(any_mix, seed, name):
    model = region_models.SMALL[name](0)
    each = [region_models.inputs_for(model, 1 + at % 4, at) for at in range(8)]
    data = {key: np.stack([sample[key] for sample in each]) for key in each[0]}
    graph, _ = test_loops.quantised(model, data, "auto")
    expected = np.stack([interpret(model.graph, x)["out0"] for x in each])
    assert np.linalg.norm(test_loops.run(graph, data) - expected) < 0.05 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_with_state(any_mix, seed, tmp_path):
    net, state = recurrent_models.stateful(tmp_path, ("LSTM", "GRU")[seed % 2], 5, 12, (1, 1, 3, 3)[seed % 4])
    model, data = net.load(state=state), {"x": recurrent_models.samples(net, 24)["x"]}
    graph, _ = test_loops.quantised(model, data, "auto")
    assert snr(*(test_loops.run(each, data, keeps_state=True) for each in (model.graph, graph))) > 28


@pytest.mark.parametrize("build", [test_detectors.with_detect_boxes, test_detectors.with_suppression])
def test_a_detector_is_judged_before_its_suppression(build):
    model, images = build(), np.float32(np.random.default_rng(1).normal(size=(6, 1, 33, 33, 3)))
    report = prepare(model, CompileOptions(quantize="auto"), {"in0": images}).quantisation
    assert not report.float_macs
