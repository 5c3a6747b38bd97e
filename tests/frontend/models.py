"""Small models with the shapes and names that the UI must cope with."""

import onnx
from onnx import TensorProto, helper

from tests.workers import pictures

FREE_WIDTH = "nnl 1\ninput x: float32[1, width]\noutput y = relu(x)\n"


def save(path, nodes, inputs):
    """`inputs` has shapes by name. The output is the last node's, and has the first input's shape."""
    shape = next(iter(inputs.values()))
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes) for name, sizes in inputs.items()],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, shape)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def classifier(path, text):
    """The classifier of `tests.workers.pictures`, in which every name starts with `text`."""
    model = onnx.load(pictures.save_classifier(path))
    graph = model.graph
    for named in (*graph.node, *graph.input, *graph.output, *graph.initializer):
        named.name = f"{text} {named.name}"
    for node in graph.node:
        node.input[:] = [f"{text} {name}" for name in node.input]
        node.output[:] = [f"{text} {name}" for name in node.output]
    onnx.save(model, path)
    return path


def slow_to_compile(path):
    """300 convolutions, no two of which share a kernel. A build takes far longer than a click on Cancel."""
    layers = "for i in 0..300 { x = conv(x, 8 + i % 23 + i // 23, 1) }"
    path.write_text(f"weights seed 1\ninput image: float32[1, 4, 4, 8]\nx = image\n{layers}\noutput x")
    return path


def tiny(path):
    return save(path, [helper.make_node("Tanh", ["x"], ["y"], "only")], {"x": (1, 8)})


def with_an_unknown_end(path, cut):
    nodes = [
        helper.make_node("Tanh", ["x"], [cut], "known"),
        helper.make_node("Unheard", [cut], ["y"], "end"),
    ]
    return save(path, nodes, {"x": (1, 8)})


def with_free_dimensions(path):
    inputs = {"named": (1, 3, "height", "width"), "unnamed": (1, 3, None, None)}
    return save(path, [helper.make_node("Add", list(inputs), ["y"], "add")], inputs)
