"""A file's own graph, against what the formats' own tools say of the same file."""

import math
from pathlib import Path

import nnef
import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import TensorProto, helper, numpy_helper

import edgesmith
from edgesmith.errors import EdgesmithError
from tests.support.tflite_builder import Net

EXAMPLES = Path(__file__).parents[3] / "examples"


def by_name(graph):
    return {tensor.name: tensor for tensor in graph.tensors}


def refusals(file):
    return {node.name: node.refusal for graph in file.graphs for node in graph.nodes if node.refusal}


def floats(name, shape=(1, 4)):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def save(path, nodes, inputs, functions=(), **more):
    graph = helper.make_graph(nodes, "net", inputs, [floats("y")], **more)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, functions=functions), path)
    return path


@pytest.mark.parametrize("name", ["ultraface_rfb_320.onnx", "cifar10_cnn_external/model.onnx"])
def test_an_onnx_graph_is_the_files(corpus, name):
    path = corpus / "models" / "onnx" / name
    stated = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    file = edgesmith.file_graph(path)
    (graph,) = file.graphs
    tensors = by_name(graph)
    for node, own in zip(graph.nodes, stated.node, strict=True):
        assert (node.op, [graph.tensors[at].name for at in node.inputs]) == (own.op_type, own.input)
        assert node.op == "Constant" or list(node.attributes or ()) == [each.name for each in own.attribute]
    assert file.parameters == sum(math.prod(weight.dims) for weight in stated.initializer)
    for weight in stated.initializer:
        first = float(tensors[weight.name].values.split(",")[0])
        assert tensors[weight.name].shape == weight.dims
        assert first == pytest.approx(numpy_helper.to_array(weight).flat[0], rel=1e-6)
    for value in stated.value_info:
        if (sizes := [size.dim_value for size in value.type.tensor_type.shape.dim]) and all(sizes):
            assert tensors[value.name].shape == sizes
    assert refusals(file) == {}


def test_missing_external_data_hides_only_the_values(corpus, tmp_path):
    whole = corpus / "models" / "onnx" / "cifar10_cnn_external" / "model.onnx"
    (tmp_path / "model.onnx").write_bytes(whole.read_bytes())
    file = edgesmith.file_graph(tmp_path / "model.onnx")
    assert file.parameters == edgesmith.file_graph(whole).parameters
    largest = max(file.graphs[0].tensors, key=lambda tensor: tensor.size_bytes or 0)
    assert (
        "model.onnx.data" in largest.properties["Stored in"] and "missing" in largest.properties["No values"]
    )


@pytest.mark.parametrize("width", [4, "width"])
def test_onnx_refusals_are_marked_in_subgraphs_and_functions(tmp_path, width):
    node = helper.make_node
    inner = [node("Mystery", ["a"], ["b"], "deep", domain="own")]
    function = helper.make_function("own", "Block", ["a"], ["b"], inner, [helper.make_opsetid("own", 1)])
    branches = {
        f"{side}_branch": helper.make_graph([node(op, ["late"], [side], side)], side, [], [floats(side)])
        for side, op in (("then", "Relu"), ("else", "Unheard"))
    }
    nodes = [
        node("Add", ["late", "late"], ["unsorted"], "unsorted"),
        node("Block", ["x"], ["late"], "call", domain="own"),
        node("Cast", ["late"], ["complex"], "narrow", to=TensorProto.COMPLEX128),
        node("If", ["flag"], ["chosen"], "choice", **branches),
        node("Sum", ["chosen", "complex", "unsorted"], ["y"], "last"),
    ]
    inputs = [floats("x", (1, width)), helper.make_tensor_value_info("flag", TensorProto.BOOL, ())]
    file = edgesmith.file_graph(
        save(tmp_path / "m.onnx", nodes, inputs, [function], value_info=[floats("late")])
    )
    # Only a translation finds a refused type, and that needs pinned sizes.
    assert refusals(file).keys() == {"deep", "call", "else", "choice", *(["narrow"] if width == 4 else [])}
    main = file.graphs[0]
    assert main.nodes[0].name == "call" and by_name(main)["x"].shape == [1, width]
    choice = next(node for node in main.nodes if node.op == "If")
    assert [main.tensors[at].name for at in choice.inputs] == ["flag", "late"]
    called = {call.role: file.graphs[call.graph].nodes[0].op for call in choice.calls}
    assert called == {"then_branch": "Relu", "else_branch": "Unheard"}


def test_a_tflite_graph_is_the_files(corpus):
    path = corpus / "models" / "tflite" / "kws_int8.tflite"
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_op_resolver_type=plain)
    stated = {each["name"]: each for each in interpreter.get_tensor_details()}
    (graph,) = edgesmith.file_graph(path).graphs
    assert [node.op for node in graph.nodes] == [op["op_name"] for op in interpreter._get_ops_details()]
    for tensor in graph.tensors:
        own = stated[tensor.name]
        assert [1 if size == "?" else size for size in tensor.shape] == own["shape"].tolist()
        assert tensor.dtype == np.dtype(own["dtype"]).name
        assert (tensor.scale or []) == own["quantization_parameters"]["scales"].tolist()
    assert graph.nodes[0].attributes.items() >= {("padding", "SAME"), ("fused_activation_function", "RELU")}


def test_tflite_subgraphs_are_kept_and_every_refusal_is_marked(cases, tmp_path):
    file = edgesmith.file_graph(cases / "modern" / "rnn_200.tflite")
    (loop,) = (node for node in file.graphs[0].nodes if node.op == "WHILE")
    assert {call.role for call in loop.calls} == {"cond_subgraph", "body_subgraph"}
    assert all(file.graphs[call.graph].nodes for call in loop.calls)

    net = Net()
    (odd,) = net.call("Mystery", [net.input([1, 4])], [net.tensor([1, 4], name="odd")], strength=3)
    ends = [net.call("CAST", [odd], [net.tensor([1, 4], "complex128", name=name)])[0] for name in "ab"]
    file = edgesmith.file_graph(net.finish(*ends, net.op("TANH", odd)).save(tmp_path))
    assert refusals(file).keys() == {"odd", "a", "b"} and "COMPLEX128" in refusals(file)["b"]
    assert file.graphs[0].nodes[0].attributes == {"strength": "3"}


@pytest.mark.parametrize("name", ["mnist", "text_only/alexnet"])
def test_an_nnef_graph_is_the_files(corpus, name):
    folder = corpus / "models" / "nnef" / name
    stated = nnef.parse_file(str(folder / "graph.nnef"))
    nnef.infer_shapes(stated)
    file = edgesmith.file_graph(folder)
    (graph,) = file.graphs
    declared = ("external", "variable")
    assert [node.op for node in graph.nodes] == [
        op.name for op in stated.operations if op.name not in declared
    ]
    assert {x.name: x.shape for x in graph.tensors} == {x.name: x.shape for x in stated.tensors.values()}
    variables = (op for op in stated.operations if op.name == "variable")
    assert file.parameters == sum(math.prod(op.attribs["shape"]) for op in variables)


def test_an_nnef_graph_keeps_its_fragments_and_marks_undefined_operations(tmp_path):
    (tmp_path / "graph.nnef").write_text("""version 1.0;
        extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;
        fragment twice(a: tensor<scalar>, k: scalar) -> (b: tensor<scalar>) { b = mul(a, k); }
        graph net(x) -> (y) {
            x = external<scalar>(shape = [1, 4]);  # a comment; with (brackets
            t = twice(x, k = 2.0);
            u = mystery(t, mode = 'a, b');
            y = relu(u) + tanh(t);
        }""")
    file = edgesmith.file_graph(tmp_path)
    twice, mystery, last = file.graphs[0].nodes
    assert [node.op for node in file.graphs[twice.calls[0].graph].nodes] == ["mul"]
    assert refusals(file).keys() == {"u"} and mystery.attributes == {"mode": "'a, b'"}
    assert (last.op, last.inputs) == ("expression", mystery.outputs + twice.outputs)


def test_an_nnl_graph_has_the_layers_as_written(tmp_path):
    lenet = edgesmith.file_graph(EXAMPLES / "lenet.nnl")
    assert lenet.parameters == 61_706  # as torchinfo counts LeNet-5
    assert [node.op for node in lenet.graphs[0].nodes[:3]] == ["conv", "tanh", "avg_pool"]

    path, start = tmp_path / "net.nnl", "weights seed 1\ninput x: float32[1, height, 8, 3]\n"
    path.write_text(f"{start}output y = x |> conv(4, 3) |> batch_norm |> leaky_relu")
    waiting = edgesmith.file_graph(path)
    assert len(waiting.graphs[0].nodes) == 3 and "height=224" in waiting.notes[0]
    path.write_text(f"{start}output y = x |> relu |> conv(4, 30)")
    assert refusals(edgesmith.file_graph(path, dims={"height": 8})).keys() == {"conv1"}


def test_a_file_that_is_no_model_has_no_graph(tmp_path):
    (tmp_path / "empty.onnx").touch()
    with pytest.raises(EdgesmithError, match=r"empty\.onnx: the file is empty"):
        edgesmith.file_graph(tmp_path / "empty.onnx")
