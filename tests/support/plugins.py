"""Makes a package's targets visible as pip would, without installing anything."""

import os
import tomllib
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "systolic"


def installed(folder, targets, *paths):
    """The variables under which a process finds these entry points, with modules in `folder` or `paths`."""
    info = Path(folder) / "plugin-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    lines = "".join(f"{name} = {path}\n" for name, path in targets.items())
    (info / "entry_points.txt").write_text(f"[edgesmith.targets]\n{lines}")
    return {"PYTHONPATH": os.pathsep.join(map(str, (folder, *paths)))}


def with_example(folder):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    return installed(folder, project["entry-points"]["edgesmith.targets"], EXAMPLE)


def sparse_model(path):
    """Dense layers of 20 to 12, 12 to 9 and, after a tanh, 9 to 3. The first has two 8x8 tiles of zeros."""
    generator = np.random.default_rng(0)
    shapes = {"w1": (12, 20), "b1": 12, "w2": (9, 12), "b2": 9, "w3": (3, 9), "b3": 3}
    values = {name: generator.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    values["w1"][:8, :16] = 0
    nodes = [
        helper.make_node("Gemm", ["x", "w1", "b1"], ["first"], name="first", transB=1),
        helper.make_node("Gemm", ["first", "w2", "b2"], ["second"], name="second", transB=1),
        helper.make_node("Tanh", ["second"], ["bent"], name="bent"),
        helper.make_node("Gemm", ["bent", "w3", "b3"], ["y"], name="third", transB=1),
    ]
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [5, size])
        for name, size in (("x", 20), ("y", 3))
    )
    graph = helper.make_graph(
        nodes, "sparse", [x], [y], [numpy_helper.from_array(v, n) for n, v in values.items()]
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path
