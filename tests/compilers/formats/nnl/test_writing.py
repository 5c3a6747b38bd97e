import numpy as np
import pytest

import edgesmith
from edgesmith.formats import Model
from edgesmith.formats.nnl.writing import write
from edgesmith.ir import Builder, Port, ops
from edgesmith.ir.interpreter import Interpreter
from edgesmith.ir.seeded import seeded_array
from edgesmith.passes import prepare
from edgesmith.passes.pipeline import simplify_for_export
from tests.support import tflite_cases
from tests.support.oracles import assert_matches, litert


def ports(graph):
    return [(p.name, p.source.shape, p.source.dtype, p.source.quant) for p in graph.inputs + graph.outputs]


def assert_round_trip(graph, folder, inputs=None, form=simplify_for_export):
    write(graph, "model", folder / "model.nnl")
    again = edgesmith.load(folder / "model.nnl").graph
    assert ports(again) == ports(graph)
    assert not [note for note in again.notes if "No layer uses" in note]
    first, second = Interpreter(form(graph)), Interpreter(form(again))
    generator = np.random.default_rng(0)
    for _ in range(2 if graph.states else 1):
        given = inputs or {port.name: seeded_array(port.tensor, generator) for port in first.graph.inputs}
        assert_matches(second.run(given), first.run(given), tolerance=1e-5)


@pytest.mark.long
def test_the_corpus_compiles_back_to_the_same_answers(corpus, tmp_path):
    models = corpus / "models"
    paths = [*models.rglob("*.tflite"), *models.rglob("*.onnx"), *models.glob("nnef/*/graph.nnef")]
    assert len(paths) >= 29
    for path in sorted(paths):
        print(path)
        assert_round_trip(edgesmith.load(path).graph, tmp_path, form=prepare)


def test_state_is_kept(corpus, tmp_path):
    path = corpus / "models/onnx/dtln_lstm.onnx"
    carried = edgesmith.load(path).graph.outputs[1].name
    assert_round_trip(edgesmith.load(path, state={"input_3": carried}).graph, tmp_path)


def test_a_converted_int8_model_matches_litert(corpus, tmp_path):
    path = corpus / "models/tflite/kws_int8.tflite"
    edgesmith.convert(path, tmp_path / "kws.nnl")
    inputs = {"input_1": np.load(corpus / "data/kws_500.npz")["x"][:20, None]}
    assert_matches(edgesmith.compile(tmp_path / "kws.nnl").run(inputs), litert(path, inputs))


@pytest.mark.long
def test_every_tflite_operator(tmp_path):
    for name in tflite_cases.CASES:
        print(name)
        net = tflite_cases.build(name, 0)
        assert_round_trip(edgesmith.load(net.save(tmp_path)).graph, tmp_path, net.feeds)


def test_operators_that_only_onnx_has(load, tmp_path):
    source = """
        input x: float32[1, 4, 4, 2]
        input at: int64[2]
        output a = x |> upsample(2, mode="linear") |> layer_norm(affine=false) |> cumsum(1)
        output b = scatter(x[0, ::-1, :, 1], at, x[0, :2, :, 0], combine="max") |> arg_sort(2)
        output c = x |> avg_pool(3, stride=1, pad=1, count_pad=true) |> pad(1, value=-inf)
        output d = gather_elements(x[0, 0, :, 0], at) |> broadcast([3, 2]) |> arg_min(last=true)
        output e = conv(x, 1, 4, weight=transpose(x, [0, 3, 1, 2]), bias=false)
    """
    assert_round_trip(load(source).graph, tmp_path)


def test_labels_and_coupling_are_kept(load, tmp_path):
    graph = load('input q: float32[1, 2, 2]\noutput y = q |> couple |> arg_max labels ["cat", "dog"]').graph
    assert_round_trip(graph, tmp_path)
    assert edgesmith.load(tmp_path / "model.nnl").graph.outputs[0].labels == ("cat", "dog")


@pytest.mark.parametrize("name", ["input", "for", "", "9", 'a"b\\c\n#', "größe \u2028", "true", "conv1"])
def test_odd_port_names(name, tmp_path):
    builder = Builder()
    x = builder.input(name, (2, 3), np.float16)
    y = builder.add(ops.Unary("exp"), x, name=name)
    graph = builder.finish([Port.of(name, y, np.dtype(np.float64)), Port.of(f"{name}!", x)])
    edgesmith.convert(Model("odd\nname", "onnx", graph), tmp_path / "odd.nnl")
    assert ports(edgesmith.load(tmp_path / "odd.nnl").graph) == ports(graph)
