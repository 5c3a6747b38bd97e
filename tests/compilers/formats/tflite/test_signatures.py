"""Which subgraph is imported, against LiteRT's signature runners."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import edgesmith
from edgesmith.errors import ModelError, OptionError
from edgesmith.ir.interpreter import interpret
from tests.support.tflite_builder import Net

X = np.float32([[-2, -1, 1, 3]])


def signed(*names):
    """A subgraph for each name, which multiplies by its number plus 2."""
    root = Net()
    root.model.signatureDefs = []
    for at, name in enumerate(names):
        net = Net(parent=root) if at else root
        x = net.input([1, 4], name=f"{name}_x:0")
        y = net.op("MUL", x, net.constant([at + 2], "float32"))
        net.finish(y)
        maps = [[schema.TensorMapT(key, tensor.index)] for key, tensor in (("x", x), ("y", y))]
        root.model.signatureDefs.append(schema.SignatureDefT(*maps, name, at))
    return root


@pytest.mark.parametrize(
    ("names", "wanted", "chosen"),
    [
        (["reset", "serving_default", "train"], None, "serving_default"),
        (["reset", "serving_default", "train"], "reset", "reset"),
        (["encode", "decode"], "decode", "decode"),
        (["infer"], None, "infer"),
    ],
)
def test_the_signature_that_is_imported(imported, names, wanted, chosen):
    net = signed(*names)
    (actual,) = interpret(imported(net, signature=wanted), {f"{chosen}_x:0": X}).values()
    runner = Interpreter(model_content=net.to_bytes()).get_signature_runner(chosen)
    np.testing.assert_array_equal(actual, runner(x=X)["y"])


@pytest.mark.parametrize(("wanted", "words"), [(None, "--signature encode"), ("decod", "no such signature")])
def test_it_asks_where_none_is_the_default(imported, wanted, words):
    with pytest.raises(OptionError, match=words) as caught:
        imported(signed("encode", "decode"), signature=wanted)
    assert caught.value.details["signatures"] == ["encode", "decode"]


def test_a_model_without_signatures_refuses_the_option(imported, tmp_path):
    net = signed("main")
    net.model.signatureDefs = None
    with pytest.raises(OptionError, match="It has none"):
        imported(net, signature="main")
    (tmp_path / "model.nnl").write_text("input x: float32[3]\noutput y = relu(x)\n")
    with pytest.raises(OptionError, match="--signature is for TFLite"):
        edgesmith.load(tmp_path / "model.nnl", signature="main")


def test_a_signature_of_a_missing_subgraph_is_damage(imported):
    net = signed("main")
    net.model.signatureDefs[0].subgraphIndex = 4
    with pytest.raises(ModelError, match="damaged"):
        imported(net)


def test_serving_default_of_a_file(cases):
    graph = edgesmith.load(cases / "faults/two_signatures.tflite").graph
    assert [port.name for port in graph.inputs] == ["serving_default_x:0"]
