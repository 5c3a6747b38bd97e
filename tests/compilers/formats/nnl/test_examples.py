import re
from pathlib import Path

import numpy as np
import pytest

import edgesmith
from edgesmith.formats.nnl.builtins import BUILTINS
from edgesmith.formats.nnl.syntax import parse
from edgesmith.formats.nnl.top_level import TopLevel
from edgesmith.formats.nnl.values import DTYPES
from edgesmith.ir.interpreter import interpret
from edgesmith.options import ImportOptions
from tests.support.oracles import assert_matches, onnx_runtime

ROOT = Path(__file__).parents[4]
REFERENCE = (ROOT / "docs/reference/nnl.md").read_text(encoding="utf-8")

# Trainable parameters, and billions of multiply-accumulates as rounded by the source: torchvision's table,
# and for MobileNet V1, Keras's count and the paper's.
PUBLISHED = {
    "alexnet": (61_100_840, "0.71"),
    "mobilenet_v1": (4_231_976, "0.569"),
    "mobilenet_v2": (3_504_872, "0.30"),
    "resnet18": (11_689_512, "1.81"),
    "vgg16": (138_357_544, "15.47"),
    "vgg19": (143_667_240, "19.63"),
    "lenet": (61_706, "0.0004"),
}


def inputs_for(model):
    generator = np.random.default_rng(0)
    return {port.name: generator.normal(size=port.source.shape).astype("f") for port in model.graph.inputs}


@pytest.mark.parametrize("name", PUBLISHED)
def test_sizes_are_the_published_ones(name):
    syntax = parse((ROOT / f"examples/{name}.nnl").read_text())
    graph = TopLevel(0, ROOT, ImportOptions(), trial=True).run(syntax)
    parameters, macs = PUBLISHED[name]
    assert sum(x.size for x in graph.constants() if x.name.endswith((".weight", ".bias"))) == parameters
    assert f"{graph.macs / 1e9:.{len(macs.split('.')[1])}f}" == macs


@pytest.mark.parametrize("name", ["lenet", "mobilenet_v1", "mobilenet_v2", "resnet18"])
def test_answers_match_onnx_runtime(name, tmp_path):
    model = edgesmith.load(ROOT / f"examples/{name}.nnl")
    edgesmith.convert(model, tmp_path / "model.onnx")
    inputs = inputs_for(model)
    expected = onnx_runtime(tmp_path / "model.onnx", inputs)
    assert 0.05 < expected["scores"].std() < 20
    assert_matches(interpret(model.graph, inputs), expected)


def test_the_custom_example_compiles():
    model = edgesmith.load(ROOT / "examples/edges.nnl")
    inputs = inputs_for(model)
    assert_matches(edgesmith.compile(model).run(inputs), interpret(model.graph, inputs))


@pytest.mark.parametrize("source", re.findall(r"```nnl\n(.*?)```", REFERENCE, re.DOTALL), ids=len)
def test_the_reference_compiles(source, load):
    model = load(source)
    inputs = inputs_for(model)
    assert_matches(edgesmith.compile(model).run(inputs), interpret(model.graph, inputs))


def test_the_reference_names_every_builtin():
    assert not [name for name in {*BUILTINS, *DTYPES} if not re.search(rf"`{name}[`(]", REFERENCE)]
